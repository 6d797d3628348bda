from typing import Annotated

import typer

from activemem import Memory
from activemem_cli.formatting import TIME_HELP, spell_briefly, spell_labels
from activemem_cli.terminal import JsonOption, print_json, print_table, say, with_memory
from activemem_schemas.answers import AnchorState, Change
from activemem_schemas.times import spell_duration

app = typer.Typer()


@app.command()
def changes(
    since: Annotated[str, typer.Option(help=f"A day means its start. {TIME_HELP}")] = "today",
    place: Annotated[str | None, typer.Option(help="Only what came to, or left, this sub-scene.")] = None,
    json: JsonOption = False,
) -> None:
    """Say what has changed since a time: a line for each object."""

    async def ask(memory: Memory) -> None:
        found = await memory.changes(since, place=place)
        if json:
            print_json({"changes": [change.model_dump(mode="json") for change in found]})
        elif found:
            print_table(("object", "what", "ago", "was", "is", "next to"), map(_row, found))
        else:
            say(f"No change has been seen since {since}.")

    with_memory(ask)


def _row(change: Change) -> tuple[str, ...]:
    beside = spell_labels(change.after.neighbours) if change.after.state == "present" else ""
    return change.label, change.type, spell_duration(change.age_s), _state(change.before), _state(change.after), beside


def _state(anchor: AnchorState | None) -> str:
    if anchor is None:
        return "not yet seen"
    return "gone" if anchor.state == "removed" else spell_briefly(anchor)
