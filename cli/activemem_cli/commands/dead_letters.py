import asyncio
from typing import Annotated

import typer

from activemem import ActiveMemError, DeadLetter, InputError, Memory
from activemem_cli.terminal import JsonOption, note, print_json, print_table, say, with_memory
from activemem_schemas.wire import agent_title

app = typer.Typer(help="List, replay or discard the events that agents could not deal with.")

Ids = Annotated[list[str] | None, typer.Argument(metavar="ID", help="As `activemem dead-letters` gives it.")]
AllOption = Annotated[bool, typer.Option("--all", help="All of them, oldest first.")]


async def _chosen(memory: Memory, ids: list[str] | None, everything: bool) -> list[DeadLetter]:
    if bool(ids) == everything:
        raise InputError("give either ids or --all; `activemem dead-letters` lists them")
    return [await memory.get(id, DeadLetter) for id in ids] if ids else await memory.find(DeadLetter)


@app.callback(invoke_without_command=True)
def show(context: typer.Context, json: JsonOption = False) -> None:
    if context.invoked_subcommand:
        if json:
            raise InputError("--json is for the list alone")
        return
    letters = with_memory(lambda memory: memory.find(DeadLetter))
    if json:
        print_json([letter.model_dump(mode="json") for letter in letters])
    elif letters:
        print_table(("ID", "AGENT", "EVENT", "ATTEMPTS", "ERROR"), map(_row, letters))
    else:
        say("There is no dead letter.")


def _row(letter: DeadLetter) -> tuple[object, ...]:
    event = f"{letter.event.action} {letter.event.kind} {letter.event.id}" if letter.event else "gap"
    return letter.id, agent_title(letter.agent, letter.variant), event, letter.attempts, letter.error


@app.command()
def replay(ids: Ids = None, everything: AllOption = False) -> None:
    """Have the agent handle each event again. One that succeeds is removed."""

    async def work(memory: Memory) -> None:
        letters = [letter for letter in await _chosen(memory, ids, everything) if letter.event or ids]
        failed = 0
        for letter in letters:
            try:
                error = again.error if (again := await memory.replay(letter.id)) else None
            except ActiveMemError as refusal:
                error = str(refusal)
            if error is None:
                say(f"Replayed {letter.id}")
            else:
                note(f"{letter.id}: {error}")
                failed += 1
        if failed:
            raise ActiveMemError(f"{failed} of {len(letters)} could not be replayed, and are kept")
        if not letters:
            say("There is no event to replay.")

    with_memory(work)


@app.command()
def discard(ids: Ids = None, everything: AllOption = False) -> None:
    """Remove dead letters without handling them."""

    async def work(memory: Memory) -> None:
        letters = await _chosen(memory, ids, everything)
        await asyncio.gather(*(memory.remove(letter.id) for letter in letters))
        say(f"Discarded {len(letters):,}.")

    with_memory(work)
