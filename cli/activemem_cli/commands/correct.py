from typing import Annotated

import typer

from activemem import Blob, InputError, Memory, literal
from activemem_cli.formatting import TIME_HELP, spell_location, spell_time
from activemem_cli.pictures import learned, stored, views_of
from activemem_cli.terminal import parse_box, say, with_memory
from activemem_schemas.answers import AnchorState
from activemem_schemas.kinds.objects import Correction
from activemem_schemas.names import normal_label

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
    from activemem_schemas.dependence import taught_by

    label, actual = normal_label(label), None if actual is None else normal_label(actual)
    if actual == label:
        raise InputError(f"it cannot both be and not be {label!r}; to add a view, use `activemem teach`")
    if (box and not image) or ((anchor or at) and image):
        raise InputError("name either a picture, with --box if need be, or an --anchor and a time")
    if undo and (image or anchor or at or actual):
        raise InputError("--undo takes only the label; `activemem views --drop` takes back an earlier correction")

    async def work(memory: Memory) -> None:
        await views_of(memory, label)
        if image:
            from activemem_vision.media.images import read_image

            blob, inside = stored(read_image(image), parse_box(box) if box else None, image)
            correction = Correction(label=label, image=blob, box=inside)
        else:
            correction = _of_stay(await _stay(memory, label, anchor, at))
        written = await memory.insert(correction.changed(actual=actual))
        await learned(memory, label, lambda model: bool(model and written.id in model.derived_from))
        if actual:
            view = taught_by(written.id)
            await learned(memory, actual, lambda model: bool(model and view in model.derived_from))
        say(f"Noted: that is not {label}" + (f", but {actual}." if actual else "."))

    with_memory((lambda memory: _undo(memory, label)) if undo else work)


async def _undo(memory: Memory, label: str) -> None:
    latest = await memory.find(Correction, f"@label={literal(label)}", order="newest", limit=1)
    if not latest:
        raise InputError(f"{label!r} has no correction to undo")
    (correction,) = latest
    await memory.remove(correction.id)
    await learned(memory, label, lambda model: not (model and correction.id in model.derived_from))
    taught = f", and the view of {correction.actual} that it taught" if correction.actual else ""
    say(f"Took back the correction of {spell_time(correction.time or memory.now())}{taught}.")


async def _stay(memory: Memory, label: str, id: str | None, at: str | None) -> AnchorState:
    answer = await memory.where(label, at=at)
    anchors = [each for each in answer.anchors if id in (None, each.id)]
    if not anchors:
        which = (f" {id}" if id else "") + (" at that time" if at else "")
        raise InputError(f"{label!r} has no anchor{which}; give a picture of the mistaken thing")
    if len(anchors) > 1:
        choices = (f"{each.id} ({each.state}, {spell_location(each)})" for each in anchors)
        raise InputError(f"{label!r} has several anchors; choose with --anchor: {', '.join(choices)}")
    return anchors[0]


def _of_stay(stay: AnchorState) -> Correction:
    if stay.picture is None:
        raise InputError(f"no picture of that {stay.label!r} was kept; give one of the mistaken thing")
    image = Blob(sha256=stay.picture.sha256)
    return Correction(label=stay.label, anchor=stay.id, at=stay.since, image=image, box=stay.picture.box)
