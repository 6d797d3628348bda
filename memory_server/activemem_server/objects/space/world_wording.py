"""Worlds and links in words."""

from collections.abc import Iterator

import numpy as np

from activemem_schemas.kinds.worlds import Link
from activemem_schemas.links import matrix_of
from activemem_schemas.worlds import LinkRecord, WorldRecord, WorldsAnswer
from activemem_server.objects import sentences
from activemem_vision.geometry import angle_deg

_BASES = {
    "merge": "as they were merged",
    "user": "given by a user",
    "board": "found from the board",
    "view": "found from a shared view",
}
_SCALES = {
    "depth": "depth",
    "board": "the board",
    "inertial": "an inertial sensor",
    "user": "a given length",
    "poses": "given poses",
}
_MOST_NAMED = 8


def link_record(link: Link) -> LinkRecord:
    matrix = matrix_of(link)
    margin = f" \u00b1 {link.error_m:.2f}" if round(link.error_m or 0, 2) else ""
    lies = f"at {sentences.point(matrix[:3, 3].tolist())}{margin} m in {link.world!r}"
    text = f"{link.other!r} lies {lies}, turned by {angle_deg(matrix, np.eye(4)):.0f} degrees, {_BASES[link.basis]}"
    return LinkRecord(**link.model_dump(include=set(LinkRecord.model_fields)), text=text)


def listing(found: WorldsAnswer) -> str:
    lines = ["\n  ".join(_world(each)) for each in found.worlds]
    lines += [f"Link: {each.text}." for each in found.links if each.basis != "merge"]
    lines += [f"Kept apart: {world!r} and {other!r}." for world, other in found.separated]
    return "\n".join(lines) or "There is no world yet: that takes a camera with a calibration and a pose."


def _world(world: WorldRecord) -> Iterator[str]:
    metres = f"metres from {_SCALES[world.scale]}" if world.scale else "metres" if world.metres else "no metres yet"
    up = (
        "up is unknown" if not world.up else "z is up" if world.up[2] > 0.9998 else f"up is {sentences.point(world.up)}"
    )
    yield f"{world.name}: {metres}, {up}"
    things = world.objects[:_MOST_NAMED]
    things += [f"{more} more taught"] if (more := len(world.objects) - len(things)) else []
    things += [f"{world.untaught} untaught"] if world.untaught else []
    lists = {"formerly": world.former_names, "cameras": world.cameras, "things": things, "linked to": world.linked}
    yield from (f"{title}: {', '.join(names)}" for title, names in lists.items() if names)
