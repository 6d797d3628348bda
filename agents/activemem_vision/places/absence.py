"""Why a search did not find an object. Not looking is not absence, and neither is a recogniser's lapse."""

from collections.abc import Iterable
from enum import Enum, auto

import numpy as np

from activemem_vision.geometry import Box, area, overlap, relative, shared_area
from activemem_vision.places.appearance import PlaceAppearance
from activemem_vision.places.image_place import ExpectedView
from activemem_vision.places.measurements import SearchedFrame
from activemem_vision.places.resting_place import RestingPlace
from activemem_vision.places.settings import PlaceSettings

_IN_VIEW = 0.9
_ZOOM = 0.55, 1.8
"""Outside this range of apparent sizes, the recogniser has not shown that it can find the object."""
_SAME_VIEW_RAD = 0.05
_UNTOUCHED = 0.75
_COVERED, _LARGEST_COVER = 0.35, 2.6
"""In the place's area, and in its width and height."""
_SAME_THING = 0.55


class Verdict(Enum):
    UNSEEN = auto()
    """The place is out of view, or seen too poorly to say."""
    UNCHANGED = auto()
    HIDDEN = auto()
    EMPTY = auto()


def judge(
    place: RestingPlace,
    expected: ExpectedView,
    searched: SearchedFrame,
    others: Iterable[Box],
    namesakes: list[Box],
    settings: PlaceSettings,
) -> Verdict:
    """`namesakes` are the boxes found for its label that belong to no anchor, and `others` all the rest."""
    box, then = expected.box, expected.known.appearance
    whole_frame = 0, 0, searched.viewpoint.width, searched.viewpoint.height
    needed = _IN_VIEW * (0.6 if place.latest.cut_off else 1)
    if shared_area(box, whole_frame) < needed * area(box) or (then and searched.image is None):
        return Verdict.UNSEEN

    by_depth = _by_depth(place, expected, searched)
    if by_depth is Verdict.HIDDEN:
        return by_depth
    now = PlaceAppearance.of(searched.image, box) if then and searched.image is not None else None
    taken = _is_taken(expected, [*others, *(each.box for each in searched.regions)], namesakes)
    if then and now and then.stands_out:
        # An object that was slid along still covers part of its place, often with the same colours.
        if expected.turn_rad <= _SAME_VIEW_RAD and any(shared_area(box, each) > area(box) / 10 for each in namesakes):
            since_rest = place.in_image.then_and_now(searched) or (then, now)
            stayed = all(a.remains(b) >= _UNTOUCHED for a, b in ((then, now), since_rest))
            return Verdict.UNCHANGED if stayed and not place.in_image.has_shifted(searched) else Verdict.EMPTY
        by_colour = expected.turn_rad > _SAME_VIEW_RAD and not taken
        # After a hand has been there and left nothing over it, half the pixels may be alike only by chance.
        bared = expected.turn_rad == 0 and place.in_image.touched and not taken
        if then.remains(now) >= (_UNTOUCHED if bared else settings.remains) or (by_colour and then.colours_remain(now)):
            return Verdict.UNCHANGED
    if by_depth is Verdict.EMPTY:
        return by_depth
    if expected.turn_rad > settings.familiar_rad or not _ZOOM[0] < expected.zoom < _ZOOM[1]:
        return Verdict.UNSEEN
    if taken or (then and now and (then.surroundings_remain(now) < settings.surroundings or then.is_covered(now))):
        return Verdict.HIDDEN
    return Verdict.EMPTY


def _is_taken(expected: ExpectedView, others: Iterable[Box], namesakes: Iterable[Box]) -> bool:
    """Whether something that was not there before lies over the place. One much larger shows in the surroundings."""
    unit = 0, 0, 1, 1
    own = [relative(each, expected.box) for each in namesakes]
    for box in (relative(each, expected.box) for each in others):
        over = shared_area(box, unit) > _COVERED and max(box[2:]) < _LARGEST_COVER
        if over and all(overlap(box, each) < _SAME_THING for each in (*expected.known.overlapping, *own)):
            return True
    return False


def _by_depth(place: RestingPlace, expected: ExpectedView, searched: SearchedFrame) -> Verdict | None:
    """Depth decides if it ends well before the object, or well behind it; a flat object is left to its picture."""
    depths = searched.depths_in(expected.box)
    if depths is None or place.fix is None or expected.depth_m is None:
        return None
    reach_m = place.fix.size_m / 2 + place.fix.uncertainty_m + 0.02 * expected.depth_m
    if np.mean(depths < expected.depth_m - reach_m) > 1 / 3:
        return Verdict.HIDDEN
    return Verdict.EMPTY if np.mean(depths > expected.depth_m + reach_m) > 0.9 else None
