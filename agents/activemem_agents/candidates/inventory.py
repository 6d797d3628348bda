"""Tells, keyframe by keyframe, which proposals are things that are known, which are new, and what has gone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from activemem_agents.candidates import adjusting, matching
from activemem_agents.candidates.crops import PAINT_COST, Cutting, blur_of, covered_share, crop_box, quality_of
from activemem_agents.candidates.dormant import DormantThings
from activemem_agents.candidates.former_framings import FormerFramings
from activemem_agents.candidates.matching import SAME_VIEW_RAD, Pair, Sighted
from activemem_agents.candidates.selection import Selection, coincide, is_distinct, lies_in
from activemem_agents.candidates.settings import CandidateSettings
from activemem_agents.candidates.things import Thing
from activemem_schemas.kinds.candidates import Missed
from activemem_schemas.kinds.detections import Region
from activemem_schemas.warps import Warp
from activemem_vision.arrays import Array
from activemem_vision.geometry import Box, area, overlap, relative, shared_area
from activemem_vision.places.absence import Verdict, judge
from activemem_vision.places.camera_motion import Background
from activemem_vision.places.image_place import ExpectedView
from activemem_vision.places.measurements import Detection, SearchedFrame, Viewpoint, measure
from activemem_vision.places.surfaces import SupportPlane
from activemem_vision.recognition.proposal_table import RatedProposal

_AWAKE_S = 10
"""How long after it was last in view a thing keeps the frames by which its place is found in new ones."""
_SCRAP_S = 3600
"""The same for what a camera that stands has found too doubtful, so that it does not start afresh."""
_MISS_COST = 0.4
_BETTER_CROP = 0.5
_MOST_PAINTED = 0.3
"""The share of a thing's box that people's boxes may cover. What they wear or hold is covered more."""
_PERSON_LINGERS_S = 2
"""Where somebody was in the keyframe before, they may be still, though the network has missed them."""
_SURE_THING = -1
_TAUGHT_BOX = 0.4


@dataclass
class Changes:
    seen: set[Thing] = field(default_factory=set)
    missed: set[Thing] = field(default_factory=set)
    """Those that have gone, or of which there is a new doubt."""
    void: set[Thing] = field(default_factory=set)
    """Those that should never have been kept: a double, or a stop on a carried thing's way."""


class Inventory:
    """A thing is awake while it is in view, and then has a `place`. Only a confirmed one goes dormant."""

    def __init__(self, settings: CandidateSettings, networks: str) -> None:
        self._settings, self._networks = settings, networks
        self.surfaces: list[SupportPlane] = []
        self._awake: dict[str, Thing] = {}
        self._dormant = DormantThings()
        self._framings = FormerFramings(settings.alike)
        self._people: dict[str, tuple[float, list[Box]]] = {}

    def add(self, thing: Thing) -> None:
        self.discard(thing.id)
        self._dormant.add(thing)

    def discard(self, id: str) -> None:
        self._awake.pop(id, None)
        self._dormant.discard(id)

    def pass_over(self, thing: Thing) -> None:
        thing.passed_over = True
        self._dormant.discard(thing.id)

    def drop_unconfirmed(self) -> None:
        self._awake = {id: each for id, each in self._awake.items() if each.confirmed}
        for thing in self._awake.values():
            thing.cutting = None

    def adjust(self, warp: Warp) -> Changes:
        """`missed` has those whose documents need more than the move that the server gives them."""
        things = [*self._awake.values(), *self._dormant]
        changes = Changes(missed=set(adjusting.misjudged(things, warp)))
        for thing in changes.missed:
            thing.gone_s = None
            thing.forget_misses()
        moves = adjusting.move([each for each in things if each.world == warp.world], warp)
        for older, newer in adjusting.doubles(things, moves, warp, self._settings):
            older.continue_as(newer)
            self.discard(newer.id)
            changes.missed.add(older)
            changes.void.add(newer)
        self._dormant.reshelve()
        return changes

    def see(
        self,
        viewpoint: Viewpoint,
        image: Array,
        depth: Array | None,
        selection: Selection,
        taught: Sequence[Box],
        *,
        last: bool = False,
    ) -> Changes:
        """`last` if the footage ends with this keyframe."""
        unposed = (each for each in self._awake.values() if each.camera == viewpoint.camera and not each.world)
        if not viewpoint.world or any(unposed):  # registering frames costs as much as all the rest
            viewpoint = replace(viewpoint, background=Background(image, selection.people))
        viewpoint = self._framings.mark(viewpoint, selection.things, self._unplaced(viewpoint))
        regions = [Region(shows="person", box=box) for box in selection.people]
        regions += [Region(shows="object", box=each.box) for each in selection.things if each not in selection.within]
        searched = SearchedFrame(viewpoint, image, depth, tuple(regions))
        sighted = [
            Sighted(each, measure(searched, Detection("", each.box, 1), self.surfaces)) for each in selection.things
        ]

        changes = Changes()
        self._wake(viewpoint, selection.things)
        expected = {each: each.place.expect(viewpoint) for each in self._comparable(viewpoint) if each.place}
        owners = matching.assign(pairs := matching.by_place(expected, sighted, self._settings))
        self._merge_doubles(pairs, owners, changes)
        views = {thing: view for thing, view in expected.items() if view and thing.id in self._awake}
        wholes = [each for each in sighted if each.proposal not in selection.within]
        self._find_lost(viewpoint, views, wholes, owners, changes)
        standing = self._judge_missed(searched, views, owners, sighted, changes)
        hidden = self._people_lately(viewpoint, selection.people)
        self._finish_crops(viewpoint, hidden)

        hosts = {each.proposal: thing for each, thing in owners.items()}
        for each in sighted:
            box, host = each.proposal.box, selection.within.get(each.proposal)
            whole = host is None or _was_put_on(hosts.get(host), relative(box, host.box), searched)
            if each not in owners and not (whole and each.proposal.thing > self._settings.least_thing):
                continue
            thing = owners.get(each) or self._begin(each)
            thing.take_in(each.measurement, each.proposal.descriptors, self.surfaces, self._settings.places)
            thing.vote(taught=any(overlap(box, other) > _TAUGHT_BOX or lies_in(box, other) for other in taught))
            self._weigh(
                thing,
                each,
                image,
                hidden,
                selection.reach,
                counts=whole and not any(coincide(box, other) for other in standing),
            )
            changes.seen.add(thing)
            thing.distinct = thing.evidence > 0 and (is_distinct(each.proposal) or each.proposal in selection.arrivals)
        if last:  # there is no time left for them to rest in, and no keyframe for their crops to wait for
            self._finish_crops(viewpoint, hidden)
            for thing in changes.seen:
                thing.confirmed |= thing.will_do and thing.stay_s > 0
        self._keep_glimpsed(viewpoint, expected, changes)
        self._put_to_sleep(viewpoint)
        return changes

    def _unplaced(self, viewpoint: Viewpoint) -> Iterator[Thing]:
        return chain(self._awake.values(), self._dormant.unplaced(viewpoint))

    def _wake(self, viewpoint: Viewpoint, proposals: Sequence[RatedProposal]) -> None:
        woken = self._dormant.in_view(viewpoint)
        embeddings = np.array([each.descriptors.embedding for each in proposals])
        for thing in self._dormant.unplaced(viewpoint):
            if thing.world:
                if proposals and thing.likeness(embeddings).max() > self._settings.alike:
                    woken.append(thing)
            elif thing.site and viewpoint.framing and thing.site[0].framing == viewpoint.framing:
                woken.append(thing)
        for thing in woken:
            self._dormant.discard(thing.id)
            thing.wake(viewpoint.time_s, self._settings.places)
            self._awake[thing.id] = thing

    def _comparable(self, viewpoint: Viewpoint) -> Iterator[Thing]:
        for thing in self._awake.values():
            assert thing.place
            then = thing.place.latest.viewpoint
            pictured = (then.background and viewpoint.background) or (
                then.framing and then.framing == viewpoint.framing
            )
            in_image = then.camera == viewpoint.camera and pictured
            if thing.world == viewpoint.world if thing.world and viewpoint.world else in_image:
                yield thing

    def _merge_doubles(self, pairs: Sequence[Pair], owners: dict[Sighted, Thing], changes: Changes) -> None:
        """Two things that fit one proposal, and have never been seen side by side, are one."""
        for thing, each, likeness, distance in pairs:
            owner = owners.get(each)
            if not owner or owner is thing or thing.id not in self._awake:
                continue
            if thing in owners.values():
                thing.beside.add(owner.id)
                continue
            gate = self._settings.places.gate
            if distance <= (gate if likeness > self._settings.same else gate / 4) and owner.absorb(thing):
                self.discard(thing.id)
                changes.void.add(thing)

    def _find_lost(
        self,
        viewpoint: Viewpoint,
        views: dict[Thing, ExpectedView],
        sighted: Sequence[Sighted],
        owners: dict[Sighted, Thing],
        changes: Changes,
    ) -> None:
        """Where a camera without a pose has lost its way, what looks just like a thing that it saw is that thing."""
        placed = {*owners.values(), *(each for each, view in views.items() if viewpoint.clip(view.box))}
        lost = (
            thing
            for thing in self._unplaced(viewpoint)
            if thing.confirmed and thing.camera == viewpoint.camera and thing.gone_s is None
            if thing not in placed and not (thing.world and viewpoint.world)
        )
        # One that was first seen after the other was lost may have been taken for new from a strange angle.
        pairs = matching.by_looks(lost, sighted, self._settings)
        pairs = [p for p in pairs if p.sighted not in owners or owners[p.sighted].first_s > p.thing.seen_s]
        for each, thing in matching.assign(pairs).items():
            if double := owners.get(each):
                thing.absorb(double)
                self.discard(double.id)
                changes.void.add(double)
            self._dormant.discard(thing.id)
            self._awake[thing.id] = owners[each] = thing
            if not thing.world:
                thing.place = None

    def _judge_missed(
        self,
        searched: SearchedFrame,
        views: dict[Thing, ExpectedView],
        owners: dict[Sighted, Thing],
        sighted: Sequence[Sighted],
        changes: Changes,
    ) -> list[Box]:
        """Gives the places of the candidates that seem to be there still, but under a box of another shape."""
        settings, now_s, standing = self._settings, searched.viewpoint.time_s, []
        for thing, view in views.items():
            if thing in owners.values() or not thing.place or not searched.viewpoint.clip(view.box):
                continue
            if not thing.confirmed:
                thing.weigh(-_MISS_COST)
                continue
            thing.in_view_s = now_s
            if thing.gone_s is not None or not thing.is_due_a_look(now_s):
                continue
            near = [each.proposal for each in sighted if shared_area(each.proposal.box, view.box)]
            alike = [each.box for each in near if thing.likeness(each.descriptors.embedding) > settings.same]
            verdict = judge(thing.place, view, searched, (), alike, settings.places)
            same_view = view.turn_rad <= SAME_VIEW_RAD
            if verdict is Verdict.UNCHANGED or (alike and verdict is not Verdict.EMPTY):
                standing.append(view.box)
                thing.forget_misses()
            elif verdict is Verdict.HIDDEN:  # what shows of it beside the cover is no new thing
                parts = (each for each in near if lies_in(each.box, view.box) and area(each.box) < 0.6 * area(view.box))
                standing += [each.box for each in parts if thing.likeness(each.descriptors.embedding) > settings.alike]
            # Without a picture of the place, only the other things say that the light is on.
            missed = now_s > thing.seen_s and bool(view.known.appearance or owners)
            empty = missed and verdict is Verdict.EMPTY
            covered = missed and verdict is Verdict.HIDDEN and same_view and not alike
            doubt: Missed = "missing" if empty else "hidden"
            if ((empty and same_view) or covered) and thing.doubt != doubt:
                thing.doubt = doubt
                changes.missed.add(thing)
            if verdict is Verdict.UNCHANGED and same_view:
                thing.seen_at(now_s)
                changes.seen.add(thing)
            elif empty or (covered and len(thing.empty_s) > 1):  # what covers an empty place does not fill it again
                if not thing.found_empty(now_s, settings.places):
                    continue
                if thing.passed_over or (same_view and thing.empty_s[0] - thing.first_s < settings.carry_s):
                    self.discard(thing.id)
                    changes.void.add(thing)
                else:
                    changes.missed.add(thing)
        return standing

    def _people_lately(self, viewpoint: Viewpoint, now: list[Box]) -> list[Box]:
        then_s, then = self._people.get(viewpoint.camera, (viewpoint.time_s, []))
        self._people[viewpoint.camera] = viewpoint.time_s, now
        return now + then if abs(viewpoint.time_s - then_s) < _PERSON_LINGERS_S else now

    def _finish_crops(self, viewpoint: Viewpoint, hidden: Sequence[Box]) -> None:
        """Those of the keyframe before, in which the network may have missed somebody whom it finds now."""
        for thing in self._awake.values():
            if (cutting := thing.cutting) and cutting.viewpoint.camera == viewpoint.camera:
                thing.cutting, painted = None, covered_share(crop_box(cutting.box, viewpoint.size), hidden)
                if covered_share(cutting.box, hidden) <= _MOST_PAINTED:
                    cutting.paint_out(hidden)
                    cutting = replace(cutting, quality=cutting.quality - PAINT_COST * painted)
                    if thing.crop is None or cutting.quality > thing.crop.quality + _BETTER_CROP:
                        thing.crop = cutting.encoded(self._settings.crop_px)

    def _begin(self, sighted: Sighted) -> Thing:
        seen = sighted.measurement.viewpoint
        thing = Thing(seen.camera, self._networks, sighted.proposal.descriptors, seen.time_s, seen.time_s)
        self._awake[thing.id] = thing
        return thing

    def _weigh(
        self, thing: Thing, sighted: Sighted, image: Array, hidden: Sequence[Box], reach: Sequence[Box], *, counts: bool
    ) -> None:
        """A clear sighting improves the descriptors and the crop, and makes a candidate of what has come to rest."""
        settings, proposal, measurement = self._settings, sighted.proposal, sighted.measurement
        if covered_share(proposal.box, hidden) > _MOST_PAINTED:
            if not thing.confirmed:
                thing.begin_again()
            return
        # What the frame's edge cuts off changes its box as the camera moves, and would be counted again.
        if measurement.cut_off and not thing.camera_stood and proposal.thing < _SURE_THING and not thing.crop:
            return
        thing.describe(proposal.descriptors)
        quality = quality_of(proposal.box, proposal.thing, cut_off=measurement.cut_off) - blur_of(image, proposal.box)
        quality -= measurement.held or any(shared_area(proposal.box, each) for each in reach)
        better = thing.crop is None or quality > thing.crop.quality + _BETTER_CROP
        if better and thing.world == measurement.viewpoint.world:  # the crop's pose may be all that places it
            thing.cutting = Cutting.of(image, measurement.viewpoint, proposal.box, quality)
            thing.cutting.paint_out(hidden)
            thing.cutting.paint_out(reach, only_margin=True)
        if not thing.confirmed:
            thing.weigh(min(proposal.thing - settings.least_thing - measurement.cut_off / 2, 1) if counts else -1)
            rested = thing.stay_s >= (settings.held_rest_s if measurement.held else settings.rest_s)
            thing.confirmed = (
                rested and thing.crop is not None and thing.evidence >= settings.evidence and not thing.taught
            )

    def _keep_glimpsed(
        self, viewpoint: Viewpoint, expected: dict[Thing, ExpectedView | None], changes: Changes
    ) -> None:
        """A fast camera, or a busy machine, may give a thing one keyframe. That will do if it gave a position."""
        for thing, view in expected.items():
            if thing.confirmed or not thing.will_do or thing in changes.seen or thing.id not in self._awake:
                continue
            passed = thing.camera == viewpoint.camera and (view is None or viewpoint.cuts_off(view.box))
            if not (passed and (fix := thing.fix) and thing.place) or thing.place.latest.held:
                continue
            kept = (each.fix.position for each in expected if each.confirmed and each.fix and each.gone_s is None)
            apart = all(math.dist(fix.position, each) > fix.size_m / 2 for each in kept)
            if apart and not thing.place.in_image.camera_stood(viewpoint):
                thing.confirmed = True
                changes.seen.add(thing)

    def _put_to_sleep(self, viewpoint: Viewpoint) -> None:
        for thing in list(self._awake.values()):
            its_view = thing.camera == viewpoint.camera or (thing.world and thing.world == viewpoint.world)
            scrap = not thing.confirmed and thing.evidence < 0 and thing.sightings > 2 and thing.camera_stood
            awake_s = _SCRAP_S if scrap and thing.place and thing.place.in_image.camera_stood(viewpoint) else _AWAKE_S
            if its_view and abs(viewpoint.time_s - thing.in_view_s) > awake_s:
                self.discard(thing.id)
                if thing.confirmed and not thing.passed_over:
                    thing.sleep()
                    self._dormant.add(thing)


def _was_put_on(host: Thing | None, part: Box, searched: SearchedFrame) -> bool:
    """What lies within another thing is a part of it, unless that one was seen without it."""
    pair = host.place.in_image.then_and_now(searched) if host and host.place else None
    return pair is not None and pair[0].has_changed_only_in(pair[1], part)
