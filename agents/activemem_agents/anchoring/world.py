"""The state of all objects, advanced one searched frame at a time. It does no I/O and reads no clock."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from activemem_agents.anchoring.beliefs import Belief, BeliefChange
from activemem_agents.anchoring.identity import Identity, identify
from activemem_agents.anchoring.settings import AnchoringSettings
from activemem_agents.anchoring.tracks import RecentTracks
from activemem_schemas.kinds.anchors import EpisodeType
from activemem_schemas.warps import Warp
from activemem_vision.geometry import Box, area, overlap, shared_area
from activemem_vision.places.absence import Verdict, judge
from activemem_vision.places.framings import FramingRegistry
from activemem_vision.places.links import LinkedWorlds
from activemem_vision.places.measurements import Detection, Measurement, SearchedFrame, Viewpoint, measure
from activemem_vision.places.resting_place import RestingPlace
from activemem_vision.places.surfaces import SupportPlane

_NO_MATCH = 1e6
_CANDIDATE_LIFE_S = 60
_MOST_CANDIDATES = 256
_SAME_BOX = 0.6
_NEAR_HAND = 2


class World:
    def __init__(self, settings: AnchoringSettings | None = None) -> None:
        self.settings = settings or AnchoringSettings()
        self.beliefs: list[Belief] = []
        self.surfaces: list[SupportPlane] = []
        self.tracks = RecentTracks()
        self.framings = FramingRegistry()
        self.links = LinkedWorlds()
        self._with_regions: set[str] = set()
        """The cameras whose detector lists people, so that listing none means that nobody is in view."""
        self.contexts: dict[str, Callable[[str, float], float]] = {}
        """For a plane's id, or else a camera's name: what a label's score is worth there."""

    @property
    def anchors(self) -> list[Belief]:
        return [belief for belief in self.beliefs if belief.is_anchor]

    def see(
        self, searched: SearchedFrame, detections: Sequence[Detection], sought: Collection[str] = ()
    ) -> list[BeliefChange]:
        """Take in what was found in a frame. Only the labels `sought` can be missed in it."""
        searched = replace(searched, viewpoint=self.framings.mark(replace(searched.viewpoint, links=self.links)))
        if searched.regions:
            self._with_regions.add(searched.viewpoint.camera)
        within = [replace(each, box=box) for each in detections if (box := searched.viewpoint.clip(each.box))]
        measurements = [measure(searched, self._tracked(searched, each), self.surfaces) for each in _distinct(within)]
        found = self._associate(searched, measurements)
        for belief, measurement in found.items():
            belief.place.add(measurement)
            belief.credit(measurement)
        empty = self._miss(searched, sought, found, measurements)
        for measurement in measurements:
            if measurement not in found.values() and not self._is_history(measurement):
                found[self._start_or_follow(measurement, found)] = measurement
        self._note_company(found)

        changes = []
        for belief in found:
            belief.label = max(belief.votes, key=lambda label: belief.votes[label])
            belief.among_people |= bool(searched.hands)
        for belief in sorted(self.beliefs, key=lambda belief: -belief.strength):
            if belief.history is None and (change := self._settle(belief, found, last=searched.last)):
                changes.append(change)
        for belief, box in empty.items():
            if belief in self.beliefs and (change := self._remove_if_gone(belief, searched, box)):
                changes.append(change)
        for change in changes:
            change.belief.place.settle()
        self._prune(searched.viewpoint.time_s)
        if searched.last:
            self.stop_watching(searched.viewpoint.camera)
        return changes

    def stop_watching(self, camera: str | None = None) -> None:
        """That camera has stopped, or all have. What its next frames would have decided is now in doubt."""
        for belief in self.beliefs:
            if belief.present and camera in (None, belief.place.latest.viewpoint.camera):
                belief.watched = False
                belief.missing |= belief.verdict is Verdict.EMPTY
                belief.hidden = not belief.missing and (belief.hidden or belief.verdict is Verdict.HIDDEN)

    def move(self, warp: Warp) -> None:
        """Through an adjustment. A place that was looked for in vain while the map was off has yet to be looked at."""
        for belief in self.beliefs:
            place, missed_s = belief.place, belief.missed_s
            if place.world == warp.world and place.fix and missed_s is not None:
                then, since = (warp.point(place.fix.position, time_s) for time_s in (place.first_s, missed_s))
                if np.linalg.norm(then - since) > place.fix.size_m / 4:
                    belief.forget_misses()
        for place in {each for belief in self.beliefs for each in (belief.place, belief.former) if each}:
            place.move(warp)

    def forget_misses(self, viewpoint: Viewpoint, since_s: float) -> None:
        """That camera's poses have been wrong since then."""
        for belief in self.beliefs:
            if (belief.missed_s or -np.inf) >= since_s and viewpoint.link_to(belief.place.world) is not None:
                belief.forget_misses()

    def drop(self, belief: Belief) -> None:
        self.beliefs.remove(belief)
        for other in self.beliefs:
            other.distinct_from.pop(belief, None)
            other.maybe = None if other.maybe is belief else other.maybe
            other.cover = None if other.cover is belief else other.cover
            other.look_alike_of = None if other.look_alike_of is belief else other.look_alike_of

    def _tracked(self, searched: SearchedFrame, detection: Detection) -> Detection:
        camera, time_s = searched.viewpoint.camera, searched.viewpoint.time_s
        track = detection.track or self.tracks.at(camera, detection.label, time_s, detection.box)
        return replace(detection, track=track and f"{camera}/{track}")

    # Association

    def _associate(self, searched: SearchedFrame, measurements: Sequence[Measurement]) -> dict[Belief, Measurement]:
        beliefs = [belief for belief in self.beliefs if belief.history != "removed"]
        beliefs = [b for b in beliefs if not (b.present and measurements and b.place.in_image.has_shifted(searched))]
        costs = np.array([[self._cost(belief, measurement) for measurement in measurements] for belief in beliefs])
        if not costs.size:
            return {}
        pairs = zip(*linear_sum_assignment(costs), strict=True)
        return {beliefs[row]: measurements[column] for row, column in pairs if costs[row, column] < _NO_MATCH}

    def _cost(self, belief: Belief, measurement: Measurement) -> float:
        latest, detection, gate = belief.place.latest, measurement.detection, self.settings.gate
        cost = 0.0 if belief.is_anchor else gate / 2
        if detection.label != belief.label:
            # The same colours at the same place, with no absence in between, are one object under two names.
            if belief.empty_times or (latest.similarity(measurement) or 0) < self.settings.same_colours:
                return _NO_MATCH
            cost, gate = cost + 2 * gate, gate / 3
        same_frame = (latest.viewpoint.camera, latest.time_s) == (measurement.viewpoint.camera, measurement.time_s)
        if same_frame and overlap(latest.detection.box, detection.box) < _SAME_BOX / 2:
            return _NO_MATCH
        distance = belief.place.distance(measurement)
        if distance is None or distance > gate:
            return _NO_MATCH
        followed = detection.track is not None and detection.track == belief.track
        return cost + distance + gate * (1 - (latest.similarity(measurement) or 0)) - (gate / 2 if followed else 0)

    def _is_history(self, measurement: Measurement) -> bool:
        """Whether it arrived late, and shows an object where it is known to have been before."""
        for belief in self.beliefs:
            place = belief.place if belief.history == "removed" else belief.former
            if place and belief.label == measurement.detection.label and measurement.time_s <= belief.since_s:
                distance = place.distance(measurement)
                near = distance is not None and distance <= self.settings.gate
                if near or place.latest.time_s < measurement.time_s:
                    return True
        return False

    def _start_or_follow(self, measurement: Measurement, found: Collection[Belief]) -> Belief:
        """A candidate that has just vanished from its place is being carried, and keeps its evidence."""
        for belief in self.beliefs:
            taken = belief.is_anchor or belief.look_alike_of or belief in found
            if taken or belief.label != measurement.detection.label:
                continue
            followed = belief.track is not None and belief.track == measurement.detection.track
            vanished = belief.verdict in (Verdict.EMPTY, Verdict.HIDDEN) or (followed and belief.verdict is None)
            if vanished and 0 < measurement.time_s - belief.found_s < self.settings.carry_s:
                belief.place, belief.since_s = RestingPlace(measurement, self.settings), measurement.time_s
                belief.credit(measurement)
                return belief
        self.beliefs.append(Belief.at(measurement, self.settings))
        return self.beliefs[-1]

    def _note_company(self, found: Collection[Belief]) -> None:
        """Two objects are distinct if they show together, or if a candidate is found again after the anchor was."""
        for belief in found:
            for other in self.beliefs:
                if other is not belief and other.label == belief.label and other.history != "removed":
                    distance = other.place.distance(belief.place.latest)
                    apart = distance is None or distance > self.settings.vicinity
                    apart = apart and not other.place.is_adrift(belief.place.latest.viewpoint)
                    still_there = other.verdict is None and belief.place.first_s < other.found_s
                    if other in found or (apart and (still_there or other.verdict is Verdict.UNCHANGED)):
                        belief.distinct_from[other] = belief.distinct_from.get(other, 0) + 1

    # Absence

    def _miss(
        self,
        searched: SearchedFrame,
        sought: Collection[str],
        found: dict[Belief, Measurement],
        measurements: Sequence[Measurement],
    ) -> dict[Belief, Box]:
        """Judge what was not found, and return the places that are empty."""
        camera, time_s, empty = searched.viewpoint.camera, searched.viewpoint.time_s, {}
        anchored = [measurement for belief, measurement in found.items() if belief.is_anchor]
        for belief in self.beliefs:
            if belief in found or belief.label not in sought or belief.history == "removed" or time_s <= belief.found_s:
                continue
            # A camera that has moved cannot say exactly where an object vanished from, so a hand near there counts.
            fresh = searched.hands and time_s - belief.found_s < self.settings.carry_s
            if fresh and belief.place.is_adrift(searched.viewpoint):
                belief.place.in_image.touched |= searched.is_touched(belief.place.latest.detection.box, _NEAR_HAND)
            if expected := belief.place.expect(searched.viewpoint):
                loose = [each for each in measurements if each.detection.label == belief.label and each not in anchored]
                others = [each.detection.box for each in measurements if each not in loose]
                namesakes = [each.detection.box for each in loose]
                verdict = judge(belief.place, expected, searched, others, namesakes, self.settings)
                belief.miss(verdict, time_s, self.settings)
                belief.place.in_image.touched |= verdict is not Verdict.UNCHANGED and searched.is_touched(expected.box)
                if verdict is Verdict.HIDDEN or (verdict is Verdict.EMPTY and not belief.is_anchor):
                    belief.cover = _cover_of(expected.box, found)
                if verdict is Verdict.EMPTY:
                    empty[belief] = expected.box
                elif verdict is Verdict.UNCHANGED and self.tracks.at(camera, belief.label, time_s, expected.box):
                    belief.seen_s = max(belief.seen_s, time_s)
        return empty

    def _remove_if_gone(self, belief: Belief, searched: SearchedFrame, box: Box) -> BeliefChange | None:
        settings, time_s = self.settings, searched.viewpoint.time_s
        unwatched = searched.hands or searched.image is None or searched.viewpoint.camera not in self._with_regions
        if not belief.is_gone(settings.held_gone_s if unwatched else settings.gone_s, settings):
            return None
        if belief.history is None:
            self.drop(belief)
            return None
        namesakes = (other for other in self.beliefs if other.label == belief.label and other.first_s > belief.found_s)
        carried = [other for other in namesakes if other.history is None and not other.look_alike_of]
        last = max(carried, key=lambda other: other.found_s, default=None)
        if last and time_s - last.found_s < (settings.carry_s / 2 if unwatched else settings.rest_s):
            return None
        belief.cover = last.cover if last and last.place.latest.held and not last.place.latest.cut_off else None
        belief.history, belief.since_s, belief.hidden = "removed", belief.empty_times[0], belief.cover is not None
        after = Measurement(searched.viewpoint, Detection(belief.label, box, 0))
        return BeliefChange("removed", belief, belief.since_s, after, belief.place)

    # Identity

    def _settle(self, candidate: Belief, found: Collection[Belief], *, last: bool) -> BeliefChange | None:
        if candidate not in self.beliefs or candidate.empty_times:
            return None
        anchors = [belief for belief in self.beliefs if belief.history and belief.label == candidate.label]
        place = candidate.place.surface(self.surfaces) or candidate.place.latest.viewpoint.camera
        if (rerate := self.contexts.get(place)) and candidate.strength:
            candidate.context = rerate(candidate.label, candidate.strength) / candidate.strength
        identity, anchor = identify(candidate, anchors, self.settings, last=last and candidate in found)
        if identity is Identity.MOVED:
            return self._move(anchor, candidate)
        if candidate not in found or identity is Identity.UNDECIDED:
            return None
        candidate.look_alike_of = anchor if identity is Identity.LOOK_ALIKE else None
        candidate.maybe = anchor if identity is Identity.MAYBE else None
        if identity is Identity.SAME:
            anchor.place.absorb(candidate.place)
            anchor.credit(candidate.place.latest)
            self.drop(candidate)
        if identity is Identity.ORIGINAL:
            anchor.history, anchor.look_alike_of = None, candidate
            anchor.distinct_from[candidate] = max(candidate.distinct_from.get(anchor, 0), 2)
        if identity in (Identity.NEW, Identity.ORIGINAL):
            candidate.history, candidate.since_s = "appeared", candidate.place.first_s
            return BeliefChange("appeared", candidate, candidate.since_s, candidate.place.latest)
        return None

    def _move(self, anchor: Belief, candidate: Belief) -> BeliefChange:
        origin, measurement, carry_s = anchor.place, candidate.place.latest, self.settings.carry_s
        paused = anchor.found_s - anchor.since_s < carry_s and candidate.first_s - anchor.found_s < carry_s
        continues = paused and not anchor.rested and anchor.history in ("moved", "returned")
        if not continues:
            distance = origin.distance(measurement)
            back = anchor.history == "removed" and distance is not None and distance < self.settings.vicinity
            anchor.history = "returned" if back else "moved"
        former, earliest_s = anchor.former, max(anchor.found_s, anchor.since_s) + 1e-3
        anchor.take_over(candidate)
        anchor.since_s = max(anchor.since_s, earliest_s)
        anchor.former = former if continues else origin
        self.drop(candidate)
        type: EpisodeType = "returned" if anchor.history == "returned" else "moved"
        return BeliefChange(type, anchor, anchor.since_s, measurement, origin, continues)

    def _prune(self, time_s: float) -> None:
        candidates = sorted((each for each in self.beliefs if not each.is_anchor), key=lambda each: -each.found_s)
        for rank, belief in enumerate(candidates):
            vanished = belief.verdict in (Verdict.EMPTY, Verdict.HIDDEN)
            life_s = 2 * self.settings.carry_s if vanished else _CANDIDATE_LIFE_S
            faded = belief.evidence <= 0 or time_s - belief.found_s > life_s
            if rank >= _MOST_CANDIDATES or (faded and not belief.look_alike_of):
                self.drop(belief)


def _cover_of(place: Box, found: dict[Belief, Measurement]) -> Belief | None:
    """The anchor that takes up most of a place, if that is a good part of it."""
    shares = {belief: shared_area(each.detection.box, place) for belief, each in found.items() if belief.is_anchor}
    cover = max(shares, key=lambda belief: shares[belief], default=None)
    return cover if cover and shares[cover] > area(place) / 3 else None


def _distinct(detections: Sequence[Detection]) -> list[Detection]:
    """Best first, without the boxes that lie mostly within a better one of their label."""
    kept: list[Detection] = []
    for detection in sorted(detections, key=lambda each: (-each.score, each.label, each.box)):
        box = detection.box
        rivals = (each.box for each in kept if each.label == detection.label)
        if all(shared_area(box, each) < _SAME_BOX * min(area(box), area(each)) for each in rivals):
            kept.append(detection)
    return kept
