from typing import Annotated

import typer

from activemem import Memory
from activemem_cli.formatting import TIME_HELP
from activemem_cli.terminal import JsonOption, print_json, print_table, say, with_memory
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
            rows = ((each.label, each.type, spell_duration(each.age_s), each.detail) for each in found)
            print_table(("object", "what", "ago", "where"), rows)
        else:
            say(f"No change has been seen since {since}.")

    with_memory(ask)
