from typing import Annotated

import typer

from activemem import Memory
from activemem_cli.formatting import TIME_HELP, spell_labels
from activemem_cli.terminal import JsonOption, print_json, print_table, say, with_memory
from activemem_schemas.answers import AnchorState
from activemem_schemas.times import spell_duration

app = typer.Typer()


@app.command()
def objects(
    place: Annotated[str | None, typer.Option("--place", "--on", help="Only what is on this sub-scene.")] = None,
    at: Annotated[str | None, typer.Option(help=f"As things were then; a day means its end. {TIME_HELP}")] = None,
    json: JsonOption = False,
) -> None:
    """List the known objects and where they are, or what is on a sub-scene."""

    async def ask(memory: Memory) -> None:
        anchors = await memory.anchors(at=at, place=place)
        unseen = [] if place or at else [each.label for each in await memory.objects() if not each.anchors]
        if json:
            print_json({"anchors": [anchor.model_dump(mode="json") for anchor in anchors], "unseen": unseen})
        elif anchors or unseen:
            rows = [*map(_row, anchors), *((label, "not seen yet", "", "", "") for label in unseen)]
            print_table(("object", "state", "where", "last seen", "next to"), rows)
        else:
            say("Nothing was seen there." if place or at else "No objects yet: `activemem teach` adds one.")

    with_memory(ask)


def _row(anchor: AnchorState) -> tuple[str, ...]:
    seen = "before and after" if anchor.seen_again else f"{spell_duration(anchor.age_s)} earlier"
    state = f"{anchor.state}, unsure" if anchor.doubt else anchor.state
    return anchor.label, state, anchor.detail, seen, spell_labels(anchor.neighbours)
