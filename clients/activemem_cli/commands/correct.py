from typing import Annotated

import typer

from activemem import Anchor, InputError, Memory, Sighting, literal, stable_id
from activemem_cli.pictures import learned, stored, views_of
from activemem_cli.terminal import parse_box, say, with_memory
from activemem_schemas.kinds.objects import Correction
from activemem_schemas.names import normal_label

app = typer.Typer()


@app.command()
def correct(
    label: Annotated[str, typer.Argument(help="The name that was wrong.")],
    image: Annotated[str | None, typer.Argument(help="A picture of the mistaken thing; else its anchor's.")] = None,
    box: Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="Where it is in that picture.")] = None,
    anchor: Annotated[str | None, typer.Option(metavar="ID", help="Which anchor, if there are several.")] = None,
    actual: Annotated[str | None, typer.Option("--is", metavar="LABEL", help="What it really is.")] = None,
) -> None:
    """Say "that is not my cup", so that the mistake stops."""
    label, actual = normal_label(label), None if actual is None else normal_label(actual)
    if actual == label:
        raise InputError(f"it cannot both be and not be {label!r}; to add a view, use `activemem teach`")
    if (box and not image) or (anchor and image):
        raise InputError("name either a picture, with --box if need be, or an --anchor")

    async def work(memory: Memory) -> None:
        await views_of(memory, label)
        if image:
            from activemem_agents.vision.images import read_image

            blob, inside = stored(read_image(image), parse_box(box) if box else None, image)
            correction = Correction(label=label, image=blob, box=inside)
        else:
            correction = await _of_anchor(memory, label, anchor)
        written = await memory.insert(correction.changed(actual=actual))
        await learned(memory, label, lambda model: bool(model and written.id in model.derived_from))
        if actual:
            view = stable_id("view", written.id)
            await learned(memory, actual, lambda model: bool(model and view in model.derived_from))

    with_memory(work)
    say(f"Noted: that is not {label}" + (f", but {actual}." if actual else "."))


async def _of_anchor(memory: Memory, label: str, id: str | None) -> Correction:
    anchors = [each for each in await memory.find(Anchor, f"@label={literal(label)}") if id in (None, each.id)]
    if not anchors:
        raise InputError(f"{label!r} has no anchor{f' {id}' if id else ''}; give a picture of the mistaken thing")
    if len(anchors) > 1:
        choices = (f"{a.id} ({a.state}, at {a.box[0]:.0f},{a.box[1]:.0f} in {a.camera})" for a in anchors)
        raise InputError(f"{label!r} has several anchors; choose with --anchor: {', '.join(choices)}")
    sightings = await memory.find(Sighting, f"@anchor={literal(anchors[0].id)} and image", order="newest")
    for sighting in sightings:
        if sighting.image and not sighting.empty:
            return Correction(label=label, anchor=anchors[0].id, image=sighting.image, box=sighting.box)
    raise InputError(f"no picture of that {label!r} was kept; give one of the mistaken thing")
