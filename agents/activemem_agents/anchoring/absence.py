"""Why a search did not find an object. Not looking is not absence, and neither is a recogniser's lapse."""

from collections.abc import Iterable
from enum import Enum, auto

import numpy as np

from activemem_agents.anchoring.appearance import Appearance
from activemem_agents.anchoring.backdrop import STILL
from activemem_agents.anchoring.glimpses import Look
from activemem_agents.anchoring.settings import Settings
from activemem_agents.anchoring.spots import Expectation, Spot
from activemem_agents.vision.geometry import Box, shared_area

_IN_VIEW = 0.9
_ZOOM = 0.55, 1.8
"""Outside this range of apparent sizes, the recogniser has not shown that it can find the object."""
_SAME_VIEW_RAD = 0.05
_UNTOUCHED = 0.75


class Verdict(Enum):
    UNSEEN = auto()
    """The place is out of view, or seen too poorly to say."""
    UNCHANGED = auto()
    HIDDEN = auto()
    EMPTY = auto()


def judge(
    spot: Spot, expected: Expectation, look: Look, others: Iterable[Box], namesakes: Iterable[Box], settings: Settings
) -> Verdict:
    """`namesakes` are the boxes found for its label that belong to no anchor, and `others` all the rest."""
    box, then = expected.box, expected.appearance
    area = box[2] * box[3]
    whole_frame = 0, 0, look.viewpoint.width, look.viewpoint.height
    needed = _IN_VIEW * (0.6 if spot.latest.cut_off else 1)
    if shared_area(box, whole_frame) < needed * area or (then and look.image is None):
        return Verdict.UNSEEN

    by_depth = _by_depth(spot, expected, look)
    if by_depth is Verdict.HIDDEN:
        return by_depth
    now = Appearance.of(look.image, box) if then and look.image is not None else None
    taken = any(shared_area(box, other) > area / 2 for other in others)
    if then and now and then.stands_out:
        # An object that was slid along still covers part of its place, often with the same colours.
        if expected.turn_rad <= _SAME_VIEW_RAD and any(shared_area(box, each) > area / 10 for each in namesakes):
            return Verdict.UNCHANGED if then.remains(now) >= _UNTOUCHED and not _has_slid(spot, look) else Verdict.EMPTY
        by_colour = expected.turn_rad > _SAME_VIEW_RAD and not taken
        if then.remains(now) >= settings.remains or (by_colour and then.colours_remain(now)):
            return Verdict.UNCHANGED
    if by_depth is Verdict.EMPTY:
        return by_depth
    if expected.turn_rad > settings.familiar_rad or not _ZOOM[0] < expected.zoom < _ZOOM[1]:
        return Verdict.UNSEEN
    if taken or (then and now and (then.surroundings_remain(now) < settings.surroundings or then.is_covered(now))):
        return Verdict.HIDDEN
    return Verdict.EMPTY


def _has_slid(spot: Spot, look: Look) -> bool:
    """A slow slide looks unchanged from each search to the next, but not from where it began."""
    rest = spot.at_rest
    if rest is spot.latest or rest.appearance is None or look.image is None or spot.motion(look.viewpoint) is not STILL:
        return False
    return rest.appearance.remains(Appearance.of(look.image, rest.detection.box)) < _UNTOUCHED


def _by_depth(spot: Spot, expected: Expectation, look: Look) -> Verdict | None:
    """Depth decides if it ends well before the object, or well behind it; a flat object is left to its picture."""
    depths = look.depths_in(expected.box)
    if depths is None or spot.fix is None or expected.depth_m is None:
        return None
    reach_m = spot.fix.size_m / 2 + spot.fix.uncertainty_m + 0.02 * expected.depth_m
    if np.mean(depths < expected.depth_m - reach_m) > 1 / 3:
        return Verdict.HIDDEN
    return Verdict.EMPTY if np.mean(depths > expected.depth_m + reach_m) > 0.9 else None
