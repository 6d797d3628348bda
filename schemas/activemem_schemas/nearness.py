"""What an anchor is next to."""

import math
from collections.abc import Iterable

from activemem_schemas.kinds.anchors import Anchor

_GAP_M = 0.3
"""The widest gap between two objects that are next to each other."""
_GAP_SIZES = 2.5
"""The same in an image, between their centres and in units of their size."""
_MOST = 4


def next_to(anchor: Anchor, others: Iterable[Anchor]) -> list[tuple[Anchor, float | None]]:
    """The nearest present anchors, with their distances in metres where both have a position."""
    near: list[tuple[float, Anchor, float | None]] = []
    for other in others:
        if other.id == anchor.id or other.state != "present" or other.id == anchor.maybe:
            continue
        if anchor.position and other.position and anchor.world == other.world:
            distance_m = math.dist(anchor.position, other.position)
            reach_m = _GAP_M + ((anchor.size_m or 0) + (other.size_m or 0)) / 2
            near.append((distance_m / reach_m, other, round(distance_m, 3)))
        elif anchor.camera == other.camera and not (anchor.world or other.world):
            (x, y, w, h), (other_x, other_y, other_w, other_h) = anchor.box, other.box
            apart = math.hypot(x + w / 2 - other_x - other_w / 2, y + h / 2 - other_y - other_h / 2)
            near.append((apart / (_GAP_SIZES * (w + h + other_w + other_h) / 4), other, None))
    near.sort(key=lambda each: (each[0], each[1].label))
    return [(other, distance_m) for share, other, distance_m in near[:_MOST] if share <= 1]
