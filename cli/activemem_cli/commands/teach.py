from typing import Annotated

import typer

from activemem.picture_files import in_sequence
from activemem_cli.terminal import JsonOption, note_log, print_json, say, with_memory
from activemem_schemas.names import parse_box

app = typer.Typer()


@app.command()
def teach(
    label: Annotated[str, typer.Argument(help="The object's name; quote one of several words.")],
    sources: Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Pictures, folders of them, or one video.")],
    box: Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="Where the object is, in pixels.")] = None,
    frame: Annotated[int | None, typer.Option(min=0, help="The video's frame that shows it, counted from 0.")] = None,
    turntable: Annotated[
        float | None,
        typer.Option(
            metavar="ELEVATION",
            min=-90,
            max=90,
            help="The pictures go once round the object, the camera moving right, this many degrees above it.",
        ),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Teach an object from pictures or a video. Returns when it can be recognised."""
    inside, ordered = None if box is None else parse_box(box), in_sequence(sources)
    note_log()
    taught = with_memory(lambda memory: memory.teach(label, ordered, box=inside, frame=frame, turntable=turntable))
    if json:
        print_json(taught.model_dump())
    else:
        say(f"Learned {taught.label} from {len(taught.views)} view{'s' * (len(taught.views) != 1)}.")
