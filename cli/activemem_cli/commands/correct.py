from typing import Annotated

import typer

from activemem import InputError
from activemem_cli.formatting import TIME_HELP, spell_time
from activemem_cli.terminal import note_log, say, with_memory
from activemem_schemas.names import parse_box

app = typer.Typer()


@app.command()
def correct(
    label: Annotated[str, typer.Argument(help="The name that was wrong.")],
    image: Annotated[str | None, typer.Argument(help="A picture of the mistaken thing; else its anchor's.")] = None,
    box: Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="Where it is in that picture.")] = None,
    anchor: Annotated[str | None, typer.Option(metavar="ID", help="Which anchor, if there are several.")] = None,
    at: Annotated[str | None, typer.Option(help=f"The mistake is what `where --at` shows. {TIME_HELP}")] = None,
    actual: Annotated[str | None, typer.Option("--is", metavar="LABEL", help="What it really is.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back this object's latest correction.")] = False,
) -> None:
    """Say "that is not my cup", so that the mistake stops."""
    note_log()
    if undo:
        if image or box or anchor or at or actual:
            raise InputError("--undo takes only the label; `activemem views --drop` takes back an earlier correction")
        undone = with_memory(lambda memory: memory.undo_correction(label)).dropped[0]
        taught = f", and the view of {undone.actual} that it taught" if undone.actual else ""
        say(f"Took back the correction of {spell_time(undone.time)}{taught}.")
    else:
        inside = None if box is None else parse_box(box)
        said = with_memory(lambda memory: memory.correct(label, image, box=inside, anchor=anchor, at=at, actual=actual))
        say(f"Noted: that is not {said.label}" + (f", but {said.actual}." if said.actual else "."))
