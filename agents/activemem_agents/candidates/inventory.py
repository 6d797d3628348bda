"""Tells, keyframe by keyframe, which proposals are things that are known, which are new, and what has gone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from activemem_agents.candidates.dormant import DormantThings
from activemem_agents.candidates.selection import Selection, coincide, crop_box, lies_in
from activemem_agents.candidates.settings import CandidateSettings
from activemem_agents.candidates.things import Crop, Thing, quality_of
from activemem_schemas.kinds.detections import Region
from activemem_vision.arrays import Array
from activemem_vision.geometry import Box, overlap, padded, shared_area
from activemem_vision.places.absence import Verdict, judge
from activemem_vision.places.camera_motion import Background
from activemem_vision.places.framings import FramingRegistry
from activemem_vision.places.image_place import ExpectedView
from activemem_vision.places.measurements import Detection, Measurement, SearchedFrame, Viewpoint, measure
from activemem_vision.places.resting_place import RestingPlace
from activemem_vision.places.surfaces import SupportPlane
from activemem_vision.recognition.proposal_table import RatedProposal

_AWAKE_S = 10
"""How long after it was last in view a thing keeps the frames by which its place is found in new ones."""
_LIKENESS_COST = 60
"""What a similarity of 1 is worth in squared Mahalanobis distance, where several pairings are possible."""
_MISS_COST = 0.3
_BETTER_CROP = 0.5
_UNMOVED = 0.7
"""The overlap of two boxes on a thing that has stayed before a camera that has stayed."""
_SAME_VIEW_RAD = 0.05
_PERSON_LINGERS_S = 2
"""Where somebody was in the keyframe before, they may be still, though the network has missed them."""
_RECOGNISED = 5
"""The sightings without recognition that one with it outweighs."""
_MOST_BESIDE = 32


@dataclass
class Changes:
    seen: set[Thing] = field(default_factory=set)
    gone: set[Thing] = field(default_factory=set)
    void: set[Thing] = field(default_factory=set)
    """Those that should never have been kept: a double, or a stop on a carried thing's way."""


@dataclass(frozen=True, eq=False)
class _Sighted:
    proposal: RatedProposal
    measurement: Measurement
    private: bool
    recognised: bool


class Inventory:
    def __init__(self, settings: CandidateSettings, networks: str) -> None:
        self._settings, self._networks = settings, networks
        self.surfaces: list[SupportPlane] = []
        self._awake: dict[str, Thing] = {}
        self._dormant = DormantThings()
        self._in_view_s: dict[str, float] = {}
        self._framings = FramingRegistry()
        self._former_framings: dict[str, dict[str | None, str | None]] = {}
        self._private: dict[str, tuple[float, list[Box]]] = {}

    def add(self, thing: Thing) -> None:
        self.discard(thing.id)
        self._dormant.add(thing)

    def discard(self, id: str) -> None:
        self._awake.pop(id, None)
        self._in_view_s.pop(id, None)
        self._dormant.discard(id)

    def pass_over(self, thing: Thing) -> None:
        thing.passed_over = True
        self._dormant.discard(thing.id)

    def see(
        self, viewpoint: Viewpoint, image: Array, depth: Array | None, selection: Selection, recognised: Sequence[Box]
    ) -> Changes:
        viewpoint = self._framings.mark(replace(viewpoint, background=Background(image, selection.private)))
        viewpoint = self._in_former_framing(viewpoint, selection.things)
        regions = [Region(shows="person", box=box) for box in selection.private]
        regions += [Region(shows="object", box=each.box) for each in selection.things]
        searched = SearchedFrame(viewpoint, image, depth, tuple(regions))
        private = self._private_places(viewpoint, selection.private)
        sighted = [
            _Sighted(
                each,
                measure(searched, Detection("", each.box, 1), self.surfaces),
                private=any(shared_area(crop_box(each.box, viewpoint.size), box) for box in private),
                recognised=any(overlap(each.box, box) > 0.4 or lies_in(each.box, box) for box in recognised),
            )
            for each in selection.things
        ]
        changes = Changes()
        self._take_offered_crops(viewpoint, selection.private)
        self._wake(viewpoint, selection.things)
        expected = {each: each.place.expect(viewpoint) for each in self._comparable(viewpoint) if each.place}
        matched = self._match(expected, sighted, changes)
        matched |= self._match_by_looks(viewpoint, expected, [each for each in sighted if each not in matched.values()])
        standing = self._judge_missed(searched, expected, matched, sighted, changes)
        for each in sighted:
            if each not in matched.values() and each.proposal.thing > self._settings.least_thing:
                descriptors, now_s = each.proposal.descriptors, viewpoint.time_s
                thing = Thing(viewpoint.camera, self._networks, descriptors, now_s, now_s)
                self._awake[thing.id], matched[thing] = thing, each
        for thing, each in matched.items():
            doubled = any(coincide(each.proposal.box, box) for box in standing)
            self._update(thing, each, image, counts=not doubled)
            self._in_view_s[thing.id] = viewpoint.time_s
            changes.seen.add(thing)
        self._put_to_sleep(viewpoint)
        return changes

    def _private_places(self, viewpoint: Viewpoint, now: list[Box]) -> list[Box]:
        then_s, then = self._private.get(viewpoint.camera, (viewpoint.time_s, []))
        self._private[viewpoint.camera] = viewpoint.time_s, now
        return now + then if abs(viewpoint.time_s - then_s) < _PERSON_LINGERS_S else now

    def _take_offered_crops(self, viewpoint: Viewpoint, private: Sequence[Box]) -> None:
        for thing in self._awake.values():
            if thing.offered and thing.offered.viewpoint.camera == viewpoint.camera:
                if not any(shared_area(thing.offered.covers, box) for box in private):
                    thing.crop = thing.offered
                thing.offered = None

    def _in_former_framing(self, viewpoint: Viewpoint, proposals: Sequence[RatedProposal]) -> Viewpoint:
        """No frame is kept, so after a restart or a night a view is known again by the things that lie as they did."""
        if viewpoint.framing is None:
            return viewpoint
        former = self._former_framings.setdefault(viewpoint.camera, {})
        if viewpoint.framing not in former and proposals:
            embeddings = np.stack([each.descriptors.embedding for each in proposals])
            known, unmoved = Counter[str | None](), Counter[str | None]()
            for thing in (*self._dormant.unplaced(viewpoint), *self._awake.values()):
                then = thing.crop.viewpoint if thing.crop and thing.confirmed else None
                if (
                    thing.crop
                    and then
                    and then.framing
                    and (then.camera, then.size) == (viewpoint.camera, viewpoint.size)
                ):
                    alike = np.flatnonzero(thing.likeness(embeddings) > self._settings.alike)
                    known[then.framing] += thing.gone_s is None
                    unmoved[then.framing] += any(overlap(proposals[i].box, thing.crop.box) > 0.8 for i in alike)
            for framing, count in unmoved.most_common(1):
                if count >= max(1, min(known[framing] / 2, 3)) and not self._has_moved_from(framing, viewpoint):
                    former = self._former_framings[viewpoint.camera] = {viewpoint.framing: framing}
        return replace(viewpoint, framing=former.get(viewpoint.framing, viewpoint.framing))

    def _has_moved_from(self, framing: str | None, viewpoint: Viewpoint) -> bool:
        """Whether the pixels show a motion of the camera that is too small for the boxes to."""
        seen = (each.place.latest.viewpoint for each in self._awake.values() if each.place)
        then = next((each.background for each in seen if each.framing == framing and each.background), None)
        motion = then and viewpoint.background and viewpoint.background.motion_since(then)
        return bool(motion and not motion.stood)

    def _wake(self, viewpoint: Viewpoint, proposals: Sequence[RatedProposal]) -> None:
        woken = self._dormant.in_view(viewpoint)
        embeddings = np.array([each.descriptors.embedding for each in proposals])
        for thing in self._dormant.unplaced(viewpoint):
            if thing.world:
                if proposals and thing.likeness(embeddings).max() > self._settings.alike:
                    woken.append(thing)
            elif thing.crop and viewpoint.framing and thing.crop.viewpoint.framing == viewpoint.framing:
                woken.append(thing)
        for thing in woken:
            self._dormant.discard(thing.id)
            thing.wake(self._settings.places)
            self._awake[thing.id], self._in_view_s[thing.id] = thing, viewpoint.time_s

    def _comparable(self, viewpoint: Viewpoint) -> Iterable[Thing]:
        for thing in self._awake.values():
            assert thing.place
            then = thing.place.latest.viewpoint
            in_image = then.camera == viewpoint.camera and (then.background or then.framing == viewpoint.framing)
            if thing.world == viewpoint.world if thing.world and viewpoint.world else in_image:
                yield thing

    def _match(
        self, expected: dict[Thing, ExpectedView | None], sighted: Sequence[_Sighted], changes: Changes
    ) -> dict[Thing, _Sighted]:
        """By place and looks, the best pairs first, and candidates before what is not yet one."""
        if not sighted:
            return {}
        settings, pairs = self._settings, []
        embeddings = np.stack([each.proposal.descriptors.embedding for each in sighted])
        for thing, view in expected.items():
            assert thing.place
            reach = view and padded(view.box, max(view.box[2:]) / 2)
            for each, likeness in zip(sighted, thing.likeness(embeddings).tolist(), strict=True):
                if likeness < settings.alike or (reach and not shared_area(reach, each.proposal.box)):
                    continue
                moved_on = likeness > settings.same and not (view and view.turn_rad <= _SAME_VIEW_RAD)
                distance = thing.place.distance(each.measurement)
                if distance is not None and distance <= (
                    settings.places.vicinity if moved_on else settings.places.gate
                ):
                    pairs.append((not thing.confirmed, distance - _LIKENESS_COST * likeness, thing, each))
        matched: dict[Thing, _Sighted] = {}
        owners: dict[_Sighted, Thing] = {}
        pairs.sort(key=lambda pair: pair[:2])
        for *_, thing, each in pairs:
            if thing not in matched and each not in owners:
                matched[thing], owners[each] = each, thing
        for *_, thing, each in pairs:
            if (owner := owners.get(each)) and owner is not thing and thing.id in self._awake:
                if thing in matched:
                    if len(thing.beside) < _MOST_BESIDE:
                        thing.beside.add(owner.id)
                elif self._is_double(thing, owner):
                    self._merge(thing, owner, changes)
                    del expected[thing]
        return matched

    def _is_double(self, thing: Thing, of: Thing) -> bool:
        apart = thing.id in of.beside or of.id in thing.beside or thing.gone_s is not None
        same = thing.likeness(of.descriptors.embedding) > self._settings.same
        return bool(not apart and same and (of.confirmed or not thing.confirmed))

    def _merge(self, double: Thing, into: Thing, changes: Changes) -> None:
        if double.confirmed:
            into.first_s, into.sightings = min(into.first_s, double.first_s), into.sightings + double.sightings
            changes.void.add(double)
        self.discard(double.id)

    def _match_by_looks(
        self, viewpoint: Viewpoint, expected: dict[Thing, ExpectedView | None], sighted: Sequence[_Sighted]
    ) -> dict[Thing, _Sighted]:
        """Where a camera without a pose has lost its way, what looks just like a thing that it saw is that thing."""
        if not sighted:
            return {}
        embeddings = np.stack([each.proposal.descriptors.embedding for each in sighted])
        lost = (
            thing
            for thing in (*self._awake.values(), *self._dormant.unplaced(viewpoint))
            if thing.confirmed and thing.camera == viewpoint.camera and thing.gone_s is None
            if not expected.get(thing) and not (thing.world and viewpoint.world)
        )
        pairs = [
            (likeness, thing, each)
            for thing in lost
            for each, likeness in zip(sighted, thing.likeness(embeddings), strict=True)
        ]
        matched: dict[Thing, _Sighted] = {}
        for _, thing, each in sorted((p for p in pairs if p[0] > self._settings.same), key=lambda pair: -pair[0]):
            if thing not in matched and each not in matched.values():
                self._dormant.discard(thing.id)
                self._awake[thing.id], matched[thing] = thing, each
                if not thing.world:
                    thing.place = None
        return matched

    def _judge_missed(
        self,
        searched: SearchedFrame,
        expected: dict[Thing, ExpectedView | None],
        matched: dict[Thing, _Sighted],
        sighted: Sequence[_Sighted],
        changes: Changes,
    ) -> list[Box]:
        """Gives the places of the candidates that seem to be there still, but under a box of another shape."""
        settings, now_s, standing = self._settings, searched.viewpoint.time_s, []
        for thing, view in expected.items():
            if thing in matched or not view or not thing.place or not searched.viewpoint.clip(view.box):
                continue
            if not thing.confirmed:
                thing.evidence -= _MISS_COST
                if thing.evidence < -_MISS_COST and not thing.recognised:
                    self.discard(thing.id)
                continue
            self._in_view_s[thing.id] = now_s
            if thing.gone_s is not None:
                continue
            near = (each.proposal for each in sighted if shared_area(each.proposal.box, view.box))
            alike = [each.box for each in near if thing.likeness(each.descriptors.embedding) > settings.same]
            verdict = judge(thing.place, view, searched, (), alike, settings.places)
            same_view = view.turn_rad <= _SAME_VIEW_RAD
            if verdict is Verdict.UNCHANGED or (alike and verdict is not Verdict.EMPTY):
                standing.append(view.box)
                thing.empty_s.clear()
            if verdict is Verdict.UNCHANGED and same_view:
                thing.seen_at(now_s)
                changes.seen.add(thing)
            elif verdict is Verdict.EMPTY and now_s > thing.seen_s and (view.known.appearance or matched):
                self._found_empty(thing, now_s, changes, watched=same_view)
        return standing

    def _found_empty(self, thing: Thing, now_s: float, changes: Changes, *, watched: bool) -> None:
        settings = self._settings
        thing.empty_s.append(now_s)
        if len(thing.empty_s) >= settings.places.gone_searches and now_s - thing.empty_s[0] >= settings.places.gone_s:
            thing.gone_s = thing.empty_s[0]
            if watched and thing.gone_s - thing.first_s < settings.carry_s:
                self.discard(thing.id)
                changes.void.add(thing)
            else:
                changes.gone.add(thing)

    def _update(self, thing: Thing, sighted: _Sighted, image: Array, *, counts: bool) -> None:
        settings, proposal, measurement = self._settings, sighted.proposal, sighted.measurement
        viewpoint, before = measurement.viewpoint, thing.place and thing.place.latest
        stood = thing.place is not None and thing.place.in_image.camera_stood(viewpoint)
        if not thing.confirmed and before and stood and overlap(before.detection.box, proposal.box) < _UNMOVED:
            thing.place, thing.crop, thing.evidence, thing.first_s = None, None, 0, viewpoint.time_s
        if thing.place is None:
            thing.place = RestingPlace(measurement, settings.places)
        elif viewpoint.world or not thing.world:
            thing.place.add(measurement)
        thing.world, thing.fix = thing.place.world or thing.world, thing.place.fix or thing.fix
        thing.plane = thing.place.surface(self.surfaces)
        thing.camera, thing.sightings = viewpoint.camera, thing.sightings + 1
        thing.seen_at(viewpoint.time_s)
        thing.recognised = (
            min(thing.recognised + _RECOGNISED, 10 * _RECOGNISED)
            if sighted.recognised
            else max(thing.recognised - 1, 0)
        )
        thing.latest = proposal.descriptors
        if sighted.private:
            if not thing.confirmed:
                thing.crop, thing.evidence, thing.first_s = None, 0, viewpoint.time_s
            return
        # What the frame's edge cuts off changes its box as the camera moves, and would be counted again.
        if measurement.cut_off and not stood:
            return
        thing.describe(proposal.descriptors)
        quality = quality_of(proposal.box, proposal.thing, cut_off=measurement.cut_off)
        if thing.crop is None or quality > thing.crop.quality + _BETTER_CROP:
            thing.offered = Crop.of(image, measurement, quality, settings.crop_px)
        if counts and not thing.confirmed:
            thing.evidence += min(proposal.thing - settings.least_thing - measurement.cut_off / 2, 1)
            rested = thing.stay_s >= settings.rest_s and thing.crop is not None
            thing.confirmed = rested and thing.evidence >= settings.evidence and not thing.recognised

    def _put_to_sleep(self, viewpoint: Viewpoint) -> None:
        for thing in list(self._awake.values()):
            if thing.camera == viewpoint.camera and abs(viewpoint.time_s - self._in_view_s[thing.id]) > _AWAKE_S:
                self.discard(thing.id)
                if thing.confirmed and not thing.passed_over:
                    thing.place = thing.offered = thing.latest = None
                    self._dormant.add(thing)
