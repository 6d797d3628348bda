"""Decides what a candidate is, given the anchors that have its label: new, one of them, a twin, or a look-alike."""

import math
from collections.abc import Sequence
from enum import Enum, auto

from activemem_agents.anchoring.beliefs import Belief
from activemem_agents.anchoring.settings import AnchoringSettings
from activemem_vision.geometry import area, shared_area
from activemem_vision.places.absence import Verdict

_REPEATED = 2
"""One frame can be wrong in any way; what two show is taken to be so."""
_ELSEWHERE_HITS = 4
_SAME_MOMENT_S = 0.5
"""Cameras are searched in turn."""


class Identity(Enum):
    UNDECIDED = auto()
    NEW = auto()
    MOVED = auto()
    """It is the anchor, which has left its place."""
    SAME = auto()
    """It is the anchor, at its place as far as anyone can tell."""
    MAYBE = auto()
    """It is as good as the anchor, whose place is out of view."""
    LOOK_ALIKE = auto()
    ORIGINAL = auto()
    """It is the real object, and the anchor was its look-alike."""


def identify(
    candidate: Belief, anchors: Sequence[Belief], settings: AnchoringSettings, *, last: bool
) -> tuple[Identity, Belief]:
    """The decision and the anchor that it refers to, or else the candidate itself.

    `last` says that the footage ends with the candidate in view, so that a move need not wait for it to rest.
    """
    place, undecided = candidate.place, (Identity.UNDECIDED, candidate)
    if _may_be_passing(candidate, anchors, settings):
        return undecided
    credible = candidate.evidence * candidate.context >= settings.evidence and len(candidate.scores) > 1
    sure = candidate.strength >= settings.sure_score and not place.latest.cut_off
    if not anchors:
        return (Identity.NEW, candidate) if credible or sure else undecided
    if (credible or sure) and not place.latest.held and all(_is_elsewhere(candidate, e, settings) for e in anchors):
        return Identity.NEW, candidate
    if not (credible or (sure and last)):
        return undecided

    rest_s = settings.held_rest_s if place.latest.held else settings.rest_s
    rested = place.hits >= _REPEATED and candidate.found_s - place.first_s >= rest_s
    local = [anchor for anchor in anchors if _is_within_reach(anchor, candidate)]
    doubtful = next((anchor for anchor in anchors if _was_a_guess(anchor, candidate, settings)), None)
    if doubtful := doubtful or next((anchor for anchor in local if _gives_way(anchor, candidate, settings)), None):
        return (Identity.ORIGINAL, doubtful) if rested else undecided
    if lifted := next((anchor for anchor in local if _was_bared(candidate, anchor, settings)), None):
        return Identity.LOOK_ALIKE, lifted
    possible = [anchor for anchor in anchors if _may_be(candidate, anchor, settings)]
    possible.sort(key=lambda anchor: _unlikeliness(candidate, anchor))
    if left := next((anchor for anchor in possible if _has_left(candidate, anchor, settings)), None):
        return (Identity.MOVED, left) if rested or last or _carried(candidate, settings) else undecided
    possible = [anchor for anchor in possible if anchor in local]
    for anchor in (anchor for anchor in possible if anchor.present):
        distance = anchor.place.distance(place.latest)
        near = distance is not None and distance < settings.vicinity
        adrift = anchor.place.is_adrift(place.latest.viewpoint)
        if adrift and distance is None and candidate.strength < settings.sure_strength <= anchor.strength:
            return Identity.LOOK_ALIKE, anchor
        if near or (adrift and _as_strong(candidate, anchor, settings)):
            # Without a pose, a place that looks covered may as well have been looked for a little off.
            unjudged = adrift and anchor.verdict is Verdict.HIDDEN and not anchor.place.in_image.touched
            stayed = unjudged or anchor.verdict in (None, Verdict.UNCHANGED)
            stayed = stayed and anchor not in candidate.distinct_from
            plain = not (near or anchor.place.in_image.touched)
            return (Identity.SAME, anchor) if stayed and (rested or plain) else undecided
    if any(anchor.verdict in (Verdict.EMPTY, Verdict.HIDDEN) for anchor in possible):
        return undecided

    strongest = max(anchors, key=lambda anchor: anchor.strength)
    if not _as_strong(candidate, strongest, settings):
        return Identity.LOOK_ALIKE, strongest
    if possible:
        decision = (Identity.MAYBE, possible[0]) if settings.tentative else (Identity.NEW, candidate)
        return decision if rested and place.hits >= _ELSEWHERE_HITS else undecided
    if strongest in local and strongest.history == "appeared" and not _as_strong(strongest, candidate, settings):
        return Identity.ORIGINAL, strongest
    return (Identity.NEW, candidate) if rested else undecided


def _is_within_reach(anchor: Belief, candidate: Belief) -> bool:
    """Whether a view of the anchor's place can be hoped for. If not, the two keep an anchor and a past each."""
    mine, theirs = anchor.place, candidate.place
    if mine.world and theirs.world:
        return not mine.is_foreign(theirs.latest.viewpoint)
    return anchor.watched or mine.latest.viewpoint.camera == theirs.latest.viewpoint.camera


def _is_elsewhere(candidate: Belief, anchor: Belief, settings: AnchoringSettings) -> bool:
    """Whether it is a twin that another world shows at this very time, so that there is no move to wait for."""
    now = anchor.present and anchor.verdict is None and abs(anchor.found_s - candidate.found_s) < _SAME_MOMENT_S
    return now and not _is_within_reach(anchor, candidate) and _as_strong(candidate, anchor, settings)


def _may_be_passing(candidate: Belief, anchors: Sequence[Belief], settings: AnchoringSettings) -> bool:
    """People's shoes and shadows give doubtful detections as they pass. Some objects never give better ones."""
    usual = any(candidate.strength >= settings.twin_ratio * anchor.strength for anchor in anchors)
    brief = candidate.found_s - candidate.first_s < settings.held_rest_s
    return candidate.among_people and brief and candidate.strength < settings.sure_strength and not usual


def _was_a_guess(anchor: Belief, candidate: Belief, settings: AnchoringSettings) -> bool:
    """Whether it is only the best of many doubtful crops, and a camera is sure of the object at another place."""
    if not (anchor.recalled and anchor.strength < settings.sure_strength <= candidate.strength):
        return False
    then, now = anchor.place.latest, candidate.place.latest
    if (distance := anchor.place.distance(now)) is not None:
        return distance > settings.vicinity
    return then.viewpoint.camera != now.viewpoint.camera or not shared_area(then.detection.box, now.detection.box)


def _gives_way(anchor: Belief, candidate: Belief, settings: AnchoringSettings) -> bool:
    """Whether a doubtful anchor was a look-alike: a sure one in other colours has come, in a view unrelated to its."""
    doubtful = anchor.strength < settings.sure_strength <= candidate.strength
    if not doubtful or anchor.history != "appeared" or anchor.empty_times or _as_strong(anchor, candidate, settings):
        return False
    latest = candidate.place.latest
    unrelated = anchor.place.distance(latest) is None and anchor.place.is_adrift(latest.viewpoint)
    followed = candidate.track is not None and candidate.track == anchor.track
    return unrelated and not followed and (latest.similarity(anchor.place.latest) or 1) < settings.same_colours


def _was_bared(candidate: Belief, anchor: Belief, settings: AnchoringSettings) -> bool:
    """Whether it is a weaker and far smaller detection at a sure anchor's place, as a stain or a stand is."""
    latest = candidate.place.latest
    if anchor.strength < settings.sure_strength or _as_strong(candidate, anchor, settings):
        return False
    expected, box = anchor.place.expect(latest.viewpoint), latest.detection.box
    return bool(expected and shared_area(box, expected.box) > area(box) / 3 and area(box) < area(expected.box) / 2.5)


def _may_be(candidate: Belief, anchor: Belief, settings: AnchoringSettings) -> bool:
    distinct = candidate.distinct_from.get(anchor, 0) >= _REPEATED
    return not distinct and candidate.strength >= settings.move_ratio * anchor.strength


def _has_left(candidate: Belief, anchor: Belief, settings: AnchoringSettings) -> bool:
    if candidate.found_s <= max(anchor.found_s, anchor.since_s):
        return False
    if anchor.history == "removed" or len(anchor.empty_times) >= _REPEATED:
        return True
    if anchor.verdict is Verdict.UNCHANGED:
        return False
    distance = anchor.place.distance(candidate.place.latest)
    handled = anchor.place.in_image.touched and candidate.first_s > anchor.found_s
    if distance is None or (distance < settings.vicinity and anchor.verdict is None and not handled):
        return False
    followed = candidate.track is not None and candidate.track == anchor.track
    covered = anchor.hidden_searches >= settings.gone_searches and candidate.first_s > anchor.found_s
    if anchor.place.is_adrift(candidate.place.latest.viewpoint) and not handled:
        return False  # parallax is the likelier cause
    return (handled or followed or covered) and _as_strong(candidate, anchor, settings)


def _carried(candidate: Belief, settings: AnchoringSettings) -> bool:
    return candidate.place.first_s - candidate.first_s >= settings.carry_s


def _as_strong(belief: Belief, other: Belief, settings: AnchoringSettings) -> bool:
    """A twin that is farther off scores lower, so the same colours make up for some of that."""
    similarity = belief.place.latest.similarity(other.place.latest)
    ratio = settings.twin_ratio
    if similarity is not None and similarity >= settings.same_colours:
        ratio = (settings.twin_ratio + settings.move_ratio) / 2
    return belief.strength >= ratio * other.strength


def _unlikeliness(candidate: Belief, anchor: Belief) -> tuple[bool, float]:
    distance = anchor.place.distance(candidate.place.latest)
    similarity = candidate.place.latest.similarity(anchor.place.latest) or 0
    followed = candidate.track is not None and candidate.track == anchor.track
    return not followed, math.log1p(1e3 if distance is None else distance) - 20 * similarity
