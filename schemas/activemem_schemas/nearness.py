"""What an anchor is next to. Where that cannot be told, it is next to nothing."""

import math
from collections.abc import Iterable

from activemem_schemas.fields import Box
from activemem_schemas.kinds.anchors import Anchor

_GAP_M = 0.15, 0.3
"""The widest gap between two objects that are next to each other is the larger one's size, within these bounds."""
_LARGEST_M = 0.4
"""A size counts up to this: a larger one is as often a loose box, and says little about where the object ends."""
_UNSIZED_M = 0.15
_FOOT_SIZES = 0.75
"""In an image, how far the boxes' lower edges may differ, in sizes of the smaller. A higher one is farther off."""
_MOST = 4


def next_to(anchor: Anchor, others: Iterable[Anchor]) -> list[tuple[Anchor, float | None]]:
    """The nearest present anchors, with the distances between the centres where those are known in metres."""
    near: list[tuple[float, Anchor, float | None]] = []
    for other in others:
        if other.id != anchor.id and other.state == "present" and other.id != anchor.maybe:
            share, distance_m = _remoteness(anchor, other)
            if share <= 1:
                near.append((share, other, None if distance_m is None else round(distance_m, 3)))
    near.sort(key=lambda each: (each[0], each[1].label))
    return [(other, distance_m) for _, other, distance_m in near[:_MOST]]


def _remoteness(anchor: Anchor, other: Anchor) -> tuple[float, float | None]:
    """As a share of the most that is still next to each other, and in metres."""
    if anchor.position and other.position and anchor.world == other.world:
        if anchor.plane and other.plane and anchor.plane != other.plane:
            return math.inf, None
        distance_m = math.dist(anchor.position, other.position)
        doubt_m = math.hypot(anchor.uncertainty_m or 0, other.uncertainty_m or 0)
        return max(distance_m, doubt_m) / _reach_m(anchor, other), distance_m
    reframed = anchor.framing and other.framing and anchor.framing != other.framing
    if anchor.world or other.world or anchor.camera != other.camera or reframed:
        return math.inf, None
    if anchor.position_in_camera and other.position_in_camera:
        distance_m = math.dist(anchor.position_in_camera, other.position_in_camera)
        return distance_m / _reach_m(anchor, other), distance_m
    return _in_image(anchor.box, other.box), None


def _reach_m(anchor: Anchor, other: Anchor) -> float:
    sizes_m = [min(max(each.size_m or _UNSIZED_M, 0), _LARGEST_M) for each in (anchor, other)]
    return sum(sizes_m) / 2 + min(max(*sizes_m, _GAP_M[0]), _GAP_M[1])


def _in_image(box: Box, other: Box) -> float:
    """The smaller box is the measure, as a large one may only be close to the camera."""
    (x, y, width, height), (other_x, other_y, other_width, other_height) = box, other
    size = max(min(max(width, height), max(other_width, other_height)), 1)
    gap = max(x - other_x - other_width, other_x - x - width, 0)
    return max(gap / size, abs(y + height - other_y - other_height) / (_FOOT_SIZES * size))
