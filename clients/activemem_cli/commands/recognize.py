from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from activemem import ActiveMemError, InputError, Memory, ObjectModel
from activemem_cli.pictures import pictures_in, wait_for_learning
from activemem_cli.terminal import JsonOption, note, print_json, say, with_memory

if TYPE_CHECKING:
    from activemem_agents.vision.gallery import Gallery
    from activemem_agents.vision.geometry import Array, Box
    from activemem_agents.vision.networks import Networks

app = typer.Typer()

_RANKED = 5


@app.command()
def recognize(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Pictures, or folders of them.")],
    whole: Annotated[bool, typer.Option("--whole", help="Each picture shows one object: rank the labels.")] = False,
    json: JsonOption = False,
) -> None:
    """Find the taught objects in pictures."""
    from activemem_agents.vision.images import read_image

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
    from activemem_agents.vision.known import KnownObjects

    async def consolidated() -> bool:
        return not await memory.find(ObjectModel, "@stage='quick'", limit=1)

    with suppress(ActiveMemError):  # quick models will do, but the answer should not depend on the moment
        await wait_for_learning(memory, consolidated)
    known = KnownObjects(memory)
    for document in await memory.find(ObjectModel):
        await known.add(document)
    if not known:
        raise InputError("nothing has been taught yet: start with `activemem teach LABEL IMAGE`")
    networks, gallery = await known.ready()
    if not gallery.models:
        raise InputError(
            "the objects were learned with other weights: use the learning agent's ACTIVEMEM_MODEL and "
            "ACTIVEMEM_PROPOSAL_MODEL"
        )
    return networks, gallery


def _objects(networks: "Networks", gallery: "Gallery", image: "Array", whole: bool) -> "list[tuple[str, float, Box]]":
    from activemem_agents.vision.search import rank_box, search
    from activemem_agents.vision.subject import subject_box

    if not whole:
        return [(find.label, find.score, find.box) for find in search(networks, gallery, image)]
    box = subject_box(networks.proposer, image)
    return [(match.label, match.score, box) for match in rank_box(networks.embedding, gallery, image, box)[:_RANKED]]
