"""The state of all objects, advanced one searched frame at a time. It does no I/O and reads no clock."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from activemem_agents.anchoring.absence import Verdict, judge
from activemem_agents.anchoring.framings import Framings
from activemem_agents.anchoring.glimpses import Detection, Glimpse, Look, measure
from activemem_agents.anchoring.identity import Identity, identify
from activemem_agents.anchoring.settings import Settings
from activemem_agents.anchoring.spots import Spot
from activemem_agents.anchoring.surfaces import Surface
from activemem_agents.anchoring.things import Change, Thing
from activemem_agents.anchoring.tracks import Tracks
from activemem_agents.vision.geometry import Box, overlap, shared_area

_NO_MATCH = 1e6
_CANDIDATE_LIFE_S = 60
_MOST_CANDIDATES = 256
_SAME_BOX = 0.6
_NEAR_HAND = 2


class World:
    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.things: list[Thing] = []
        self.surfaces: list[Surface] = []
        self.tracks = Tracks()
        self.framings = Framings()
        self._with_regions: set[str] = set()
        """The cameras whose detector lists people, so that listing none means that nobody is in view."""
        self.contexts: dict[str, Callable[[str, float], float]] = {}
        """For a plane's id, or else a camera's name: what a label's score is worth there."""

    @property
    def anchors(self) -> list[Thing]:
        return [thing for thing in self.things if thing.told]

    def see(self, look: Look, detections: Sequence[Detection], sought: Collection[str] = ()) -> list[Change]:
        """Take in what was found in a frame. Only the labels `sought` can be missed in it."""
        look = replace(look, viewpoint=self.framings.mark(look.viewpoint))
        if look.regions:
            self._with_regions.add(look.viewpoint.camera)
        within = [replace(each, box=box) for each in detections if (box := look.viewpoint.clip(each.box))]
        glimpses = [measure(look, self._tracked(look, each), self.surfaces) for each in _distinct(within)]
        found = self._associate(look, glimpses)
        for thing, glimpse in found.items():
            thing.spot.add(glimpse)
            thing.credit(glimpse)
        empty = self._miss(look, sought, found, glimpses)
        for glimpse in glimpses:
            if glimpse not in found.values() and not self._is_history(glimpse):
                found[self._start_or_follow(glimpse, found)] = glimpse
        self._note_company(found)

        changes = []
        for thing in found:
            thing.label = max(thing.votes, key=lambda label: thing.votes[label])
            thing.among_people |= bool(look.hands)
        for thing in sorted(self.things, key=lambda thing: -thing.strength):
            if thing.history is None and (change := self._settle(thing, found, last=look.last)):
                changes.append(change)
        for thing, box in empty.items():
            if thing in self.things and (change := self._remove_if_gone(thing, look, box)):
                changes.append(change)
        for change in changes:
            change.thing.spot.settle()
        self._prune(look.viewpoint.time_s)
        if look.last:
            self.stop_watching(look.viewpoint.camera)
        return changes

    def stop_watching(self, camera: str | None = None) -> None:
        """That camera has stopped, or all have. What its next frames would have decided is now in doubt."""
        for thing in self.things:
            if thing.present and camera in (None, thing.spot.latest.viewpoint.camera):
                thing.watched = False
                thing.missing |= thing.verdict is Verdict.EMPTY
                thing.hidden = not thing.missing and (thing.hidden or thing.verdict is Verdict.HIDDEN)

    def drop(self, thing: Thing) -> None:
        self.things.remove(thing)
        for other in self.things:
            other.distinct_from.pop(thing, None)
            other.maybe = None if other.maybe is thing else other.maybe
            other.cover = None if other.cover is thing else other.cover
            other.look_alike_of = None if other.look_alike_of is thing else other.look_alike_of

    def _tracked(self, look: Look, detection: Detection) -> Detection:
        camera, time_s = look.viewpoint.camera, look.viewpoint.time_s
        track = detection.track or self.tracks.at(camera, detection.label, time_s, detection.box)
        return replace(detection, track=track and f"{camera}/{track}")

    # Association

    def _associate(self, look: Look, glimpses: Sequence[Glimpse]) -> dict[Thing, Glimpse]:
        things = [thing for thing in self.things if thing.history != "removed"]
        things = [
            thing for thing in things if not (thing.present and glimpses and thing.spot.in_image.has_shifted(look))
        ]
        costs = np.array([[self._cost(thing, glimpse) for glimpse in glimpses] for thing in things])
        if not costs.size:
            return {}
        pairs = zip(*linear_sum_assignment(costs), strict=True)
        return {things[row]: glimpses[column] for row, column in pairs if costs[row, column] < _NO_MATCH}

    def _cost(self, thing: Thing, glimpse: Glimpse) -> float:
        latest, detection, gate = thing.spot.latest, glimpse.detection, self.settings.gate
        cost = 0.0 if thing.told else gate / 2
        if detection.label != thing.label:
            # The same colours at the same place, with no absence in between, are one object under two names.
            if thing.empty_times or (latest.similarity(glimpse) or 0) < self.settings.same_colours:
                return _NO_MATCH
            cost, gate = cost + 2 * gate, gate / 3
        same_frame = (latest.viewpoint.camera, latest.time_s) == (glimpse.viewpoint.camera, glimpse.time_s)
        if same_frame and overlap(latest.detection.box, detection.box) < _SAME_BOX / 2:
            return _NO_MATCH
        distance = thing.spot.distance(glimpse)
        if distance is None or distance > gate:
            return _NO_MATCH
        followed = detection.track is not None and detection.track == thing.track
        return cost + distance + gate * (1 - (latest.similarity(glimpse) or 0)) - (gate / 2 if followed else 0)

    def _is_history(self, glimpse: Glimpse) -> bool:
        """Whether it arrived late, and shows an object where it is known to have been before."""
        for thing in self.things:
            spot = thing.spot if thing.history == "removed" else thing.former
            if spot and thing.label == glimpse.detection.label and glimpse.time_s <= thing.since_s:
                distance = spot.distance(glimpse)
                if spot.latest.time_s < glimpse.time_s or (distance is not None and distance <= self.settings.gate):
                    return True
        return False

    def _start_or_follow(self, glimpse: Glimpse, found: Collection[Thing]) -> Thing:
        """A candidate that has just vanished from its spot is being carried, and keeps its evidence."""
        for thing in self.things:
            if thing.told or thing.look_alike_of or thing in found or thing.label != glimpse.detection.label:
                continue
            followed = thing.track is not None and thing.track == glimpse.detection.track
            vanished = thing.verdict in (Verdict.EMPTY, Verdict.HIDDEN) or (followed and thing.verdict is None)
            if vanished and 0 < glimpse.time_s - thing.found_s < self.settings.carry_s:
                thing.spot, thing.since_s = Spot(glimpse, self.settings), glimpse.time_s
                thing.credit(glimpse)
                return thing
        self.things.append(Thing.at(glimpse, self.settings))
        return self.things[-1]

    def _note_company(self, found: Collection[Thing]) -> None:
        """Two things are distinct if they show together, or if a candidate is found again after the anchor was."""
        for thing in found:
            for other in self.things:
                if other is not thing and other.label == thing.label and other.history != "removed":
                    distance = other.spot.distance(thing.spot.latest)
                    apart = distance is None or distance > self.settings.vicinity
                    apart = apart and not other.spot.is_adrift(thing.spot.latest.viewpoint)
                    still_there = other.verdict is None and thing.spot.first_s < other.found_s
                    if other in found or (apart and (still_there or other.verdict is Verdict.UNCHANGED)):
                        thing.distinct_from[other] = thing.distinct_from.get(other, 0) + 1

    # Absence

    def _miss(
        self, look: Look, sought: Collection[str], found: dict[Thing, Glimpse], glimpses: Sequence[Glimpse]
    ) -> dict[Thing, Box]:
        """Judge what was not found, and return the places that are empty."""
        camera, time_s, empty = look.viewpoint.camera, look.viewpoint.time_s, {}
        anchored = [glimpse for thing, glimpse in found.items() if thing.told]
        for thing in self.things:
            if thing in found or thing.label not in sought or thing.history == "removed" or time_s <= thing.found_s:
                continue
            # A camera that has moved cannot say exactly where an object vanished from, so a hand near there counts.
            fresh = look.hands and time_s - thing.found_s < self.settings.carry_s
            if fresh and thing.spot.is_adrift(look.viewpoint):
                thing.spot.in_image.touched |= look.is_touched(thing.spot.latest.detection.box, _NEAR_HAND)
            if expected := thing.spot.expect(look.viewpoint):
                loose = [each for each in glimpses if each.detection.label == thing.label and each not in anchored]
                others = [each.detection.box for each in glimpses if each not in loose]
                namesakes = [each.detection.box for each in loose]
                verdict = judge(thing.spot, expected, look, others, namesakes, self.settings)
                thing.miss(verdict, time_s, self.settings)
                thing.spot.in_image.touched |= verdict is not Verdict.UNCHANGED and look.is_touched(expected.box)
                if verdict is Verdict.HIDDEN or (verdict is Verdict.EMPTY and not thing.told):
                    thing.cover = _cover_of(expected.box, found)
                if verdict is Verdict.EMPTY:
                    empty[thing] = expected.box
                elif verdict is Verdict.UNCHANGED and self.tracks.at(camera, thing.label, time_s, expected.box):
                    thing.seen_s = max(thing.seen_s, time_s)
        return empty

    def _remove_if_gone(self, thing: Thing, look: Look, box: Box) -> Change | None:
        settings, time_s = self.settings, look.viewpoint.time_s
        unwatched = look.hands or look.image is None or look.viewpoint.camera not in self._with_regions
        if not thing.is_gone(settings.held_gone_s if unwatched else settings.gone_s, settings):
            return None
        if thing.history is None:
            self.drop(thing)
            return None
        namesakes = (other for other in self.things if other.label == thing.label and other.first_s > thing.found_s)
        carried = [other for other in namesakes if other.history is None and not other.look_alike_of]
        last = max(carried, key=lambda other: other.found_s, default=None)
        if last and time_s - last.found_s < (settings.carry_s / 2 if unwatched else settings.rest_s):
            return None
        thing.cover = last.cover if last and last.spot.latest.held and not last.spot.latest.cut_off else None
        thing.history, thing.since_s, thing.hidden = "removed", thing.empty_times[0], thing.cover is not None
        after = Glimpse(look.viewpoint, Detection(thing.label, box, 0))
        return Change("removed", thing, thing.since_s, after, thing.spot)

    # Identity

    def _settle(self, candidate: Thing, found: Collection[Thing], *, last: bool) -> Change | None:
        if candidate not in self.things or candidate.empty_times:
            return None
        anchors = [thing for thing in self.things if thing.history and thing.label == candidate.label]
        place = candidate.spot.surface(self.surfaces) or candidate.spot.latest.viewpoint.camera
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
            anchor.spot.absorb(candidate.spot)
            anchor.credit(candidate.spot.latest)
            self.drop(candidate)
        if identity is Identity.ORIGINAL:
            anchor.history, anchor.look_alike_of = None, candidate
            anchor.distinct_from[candidate] = max(candidate.distinct_from.get(anchor, 0), 2)
        if identity in (Identity.NEW, Identity.ORIGINAL):
            candidate.history, candidate.since_s = "appeared", candidate.spot.first_s
            return Change("appeared", candidate, candidate.since_s, candidate.spot.latest)
        return None

    def _move(self, anchor: Thing, candidate: Thing) -> Change:
        origin, glimpse, carry_s = anchor.spot, candidate.spot.latest, self.settings.carry_s
        paused = anchor.found_s - anchor.since_s < carry_s and candidate.first_s - anchor.found_s < carry_s
        continues = paused and not anchor.rested and anchor.history in ("moved", "returned")
        if not continues:
            distance = origin.distance(glimpse)
            back = anchor.history == "removed" and distance is not None and distance < self.settings.vicinity
            anchor.history = "returned" if back else "moved"
        former, earliest_s = anchor.former, max(anchor.found_s, anchor.since_s) + 1e-3
        anchor.take_over(candidate)
        anchor.since_s = max(anchor.since_s, earliest_s)
        anchor.former = former if continues else origin
        self.drop(candidate)
        return Change(
            "returned" if anchor.history == "returned" else "moved", anchor, anchor.since_s, glimpse, origin, continues
        )

    def _prune(self, time_s: float) -> None:
        candidates = sorted((thing for thing in self.things if not thing.told), key=lambda thing: -thing.found_s)
        for rank, thing in enumerate(candidates):
            vanished = thing.verdict in (Verdict.EMPTY, Verdict.HIDDEN)
            life_s = 2 * self.settings.carry_s if vanished else _CANDIDATE_LIFE_S
            faded = thing.evidence <= 0 or time_s - thing.found_s > life_s
            if rank >= _MOST_CANDIDATES or (faded and not thing.look_alike_of):
                self.drop(thing)


def _cover_of(place: Box, found: dict[Thing, Glimpse]) -> Thing | None:
    """The anchor that takes up most of a place, if that is a good part of it."""
    shares = {thing: shared_area(glimpse.detection.box, place) for thing, glimpse in found.items() if thing.told}
    cover = max(shares, key=lambda thing: shares[thing], default=None)
    return cover if cover and shares[cover] > place[2] * place[3] / 3 else None


def _distinct(detections: Sequence[Detection]) -> list[Detection]:
    """Best first, without the boxes that lie mostly within a better one of their label."""
    kept: list[Detection] = []
    for detection in sorted(detections, key=lambda each: (-each.score, each.label, each.box)):
        box = detection.box
        rivals = (each.box for each in kept if each.label == detection.label)
        if all(shared_area(box, each) < _SAME_BOX * min(box[2] * box[3], each[2] * each[3]) for each in rivals):
            kept.append(detection)
    return kept
