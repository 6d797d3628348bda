from typing import Annotated

import typer

from activemem import ActiveMemError, BlockingMemory, DeadLetter, InputError
from activemem_cli.terminal import JsonOption, connect, note, print_json, print_table, say
from activemem_schemas.wire import agent_title

app = typer.Typer(help="List, replay or discard the events that agents could not deal with.")

Ids = Annotated[list[str] | None, typer.Argument(metavar="ID", help="As `activemem dead-letters` gives it.")]
AllOption = Annotated[bool, typer.Option("--all", help="All of them, oldest first.")]


def _chosen(memory: BlockingMemory, ids: list[str] | None, everything: bool) -> list[DeadLetter]:
    if bool(ids) == everything:
        raise InputError("give either ids or --all; `activemem dead-letters` lists them")
    return [memory.get(id, DeadLetter) for id in ids] if ids else memory.find(DeadLetter)


@app.callback(invoke_without_command=True)
def show(context: typer.Context, json: JsonOption = False) -> None:
    if context.invoked_subcommand:
        if json:
            raise InputError("--json is for the list alone")
        return
    letters = connect().find(DeadLetter)
    if json:
        print_json([letter.model_dump(mode="json") for letter in letters])
    else:
        print_table(("ID", "AGENT", "EVENT", "ATTEMPTS", "ERROR"), map(_row, letters), "There is no dead letter.")


def _row(letter: DeadLetter) -> tuple[object, ...]:
    event = f"{letter.event.action} {letter.event.kind} {letter.event.id}" if letter.event else "gap"
    return letter.id, agent_title(letter.agent, letter.variant), event, letter.attempts, letter.error


@app.command()
def replay(ids: Ids = None, everything: AllOption = False) -> None:
    """Have the agent handle each event again. One that succeeds is removed."""
    memory = connect()
    letters = [letter for letter in _chosen(memory, ids, everything) if letter.event or ids]
    failed = 0
    for letter in letters:
        try:
            error = again.error if (again := memory.replay(letter.id)) else None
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


@app.command()
def discard(ids: Ids = None, everything: AllOption = False) -> None:
    """Remove dead letters without handling them."""
    memory = connect()
    letters = _chosen(memory, ids, everything)
    for letter in letters:
        memory.remove(letter.id)
    say(f"Discarded {len(letters):,}.")
