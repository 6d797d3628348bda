"""Searching by words or by a picture."""

from pathlib import Path
from typing import Annotated

import typer

from activemem_cli.formatting import TIME_HELP, save_pictures, spell_time
from activemem_cli.terminal import JsonOption, WorldOption, connect, note, print_json, print_table
from activemem_schemas.names import parse_box
from activemem_schemas.searching import MOST_RESULTS, RESULTS, SearchResult

app = typer.Typer()


@app.command()
def search(
    query: Annotated[list[str], typer.Argument(metavar="WORDS|PICTURE", help="As in `red mug`, or `photo.jpg`.")],
    box: Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="Where the thing is in that picture.")] = None,
    since: Annotated[str | None, typer.Option(help=f"A day means its start. {TIME_HELP}")] = None,
    until: Annotated[str | None, typer.Option(help="A day means its end.")] = None,
    place: Annotated[str | None, typer.Option("--place", "--on", help="Only what was on this sub-scene.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=MOST_RESULTS, help="The most results.")] = RESULTS,
    picture: Annotated[Path | None, typer.Option(help="Save the results' pictures, side by side, here.")] = None,
    world: WorldOption = None,
    json: JsonOption = False,
) -> None:
    """Find things, taught or not, by words or by an example picture."""
    memory, inside = connect(), None if box is None else parse_box(box)
    found = memory.search(" ".join(query), box=inside, since=since, until=until, place=place, limit=limit, world=world)
    if json:
        print_json(found.model_dump(mode="json"))
    else:
        rows = map(_row, found.results)
        print_table(("score", "object", "last seen", "where", "id"), rows, "Nothing like that has been seen.")
    if picture and found.results:
        save_pictures(memory, [each.picture for each in found.results], picture)
        note(f"Saved {picture}")


def _row(result: SearchResult) -> tuple[str, ...]:
    where = result.detail
    if result.place and result.position:  # the detail has only the place's name
        where += f", at ({', '.join(f'{each:.2f}' for each in result.position)})"
        where += "" if result.not_linked_to else f" in world {result.world!r}"
    if result.gone or result.doubt:
        where += f", since {'gone' if result.gone else result.doubt}"
    return f"{result.score:.2f}", result.label or "untaught", spell_time(result.time), where, result.id
