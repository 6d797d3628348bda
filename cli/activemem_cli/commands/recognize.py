from typing import TYPE_CHECKING, Annotated

import typer

from activemem import InputError, Memory
from activemem_cli.pictures import pictures_in
from activemem_cli.readiness import models_at_hand
from activemem_cli.terminal import JsonOption, note, print_json, say, with_memory

if TYPE_CHECKING:
    from activemem_vision.features.networks import Networks
    from activemem_vision.geometry import Array, Box
    from activemem_vision.recognition.gallery import Gallery

app = typer.Typer()

_RANKED = 5


@app.command()
def recognize(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Pictures, or folders of them.")],
    whole: Annotated[bool, typer.Option("--whole", help="Each picture shows one object: rank the labels.")] = False,
    json: JsonOption = False,
) -> None:
    """Find the taught objects in pictures."""
    from activemem_vision.media.images import read_image

    paths = pictures_in(images)
    networks, gallery = with_memory(_taught)
    unread = False
    for path in paths:
        try:
            found = _objects(networks, gallery, read_image(path), whole)
        except InputError as error:
            note(f"activemem: {error}")
            unread = True
            continue
        objects = [(label, round(score, 4), [round(value) for value in box]) for label, score, box in found]
        if json:
            print_json({"image": path, "objects": [{"label": a, "score": b, "box": c} for a, b, c in objects]})
        else:
            spelled = (f"{a} {b:.2f}" + ("" if whole else f" at {','.join(map(str, c))}") for a, b, c in objects)
            say(f"{path}: {'; '.join(spelled) or 'nothing that was taught'}")
    if unread:
        raise typer.Exit(1)


async def _taught(memory: Memory) -> "tuple[Networks, Gallery]":
    from activemem_vision.recognition.known import KnownObjects

    known = KnownObjects()
    for document in await models_at_hand(memory):
        known.add(document, await memory.read(document.features))
    networks, gallery = await known.ready()
    if not gallery.models:
        raise InputError(
            "the objects were learned with other weights. After an upgrade the learning agent rebuilds them: wait with "
            "`activemem status --wait 600`. Otherwise use its ACTIVEMEM_MODEL and ACTIVEMEM_PROPOSAL_MODEL"
        )
    return networks, gallery


def _objects(networks: "Networks", gallery: "Gallery", image: "Array", whole: bool) -> "list[tuple[str, float, Box]]":
    from activemem_vision.recognition.search import rank_box, search
    from activemem_vision.recognition.subject import subject_box

    if not whole:
        return [(detection.label, detection.score, detection.box) for detection in search(networks, gallery, image)]
    box = subject_box(networks.proposer, image)
    return [(match.label, match.score, box) for match in rank_box(networks.embedding, gallery, image, box)[:_RANKED]]
