"""Gathers the evidence on whether a camera's frame has moved, for as long as that is in doubt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from activemem_agents.anchoring.beliefs import Belief
from activemem_agents.anchoring.settings import AnchoringSettings
from activemem_vision.geometry import Array, invert, transform
from activemem_vision.places.constellation import Constellation, Displacement, find_constellation, following
from activemem_vision.places.locating import PositionFix
from activemem_vision.places.measurements import Measurement, Viewpoint
from activemem_vision.places.odometry import LEAST_STEP_M, Step
from activemem_vision.places.resting_place import RestingPlace
from activemem_vision.places.view_shift import Basis, ViewShift

_MOST_STRAYS, _MOST_SHIFTS = 32, 8
_LOOSELY = 2.5
"""Times an object's uncertainty, for a motion that was not fitted to it."""


@dataclass(frozen=True, eq=False)
class Finding:
    """The frame has moved so at that step."""

    new_from_old: Array
    step: Step


class Inquiry:
    def __init__(self, steps: Sequence[Step], settings: AnchoringSettings) -> None:
        self.steps, self._settings = list(steps), settings
        self.has_features: bool | None = None
        """Whether the pictures could show a restart. Two frames may be needed to tell."""
        self._shifts: list[ViewShift] = []
        self._strays: list[RestingPlace] = []
        self._in_line: dict[Belief, Measurement] = {}

    @property
    def is_featureless(self) -> bool:
        return self.has_features is False

    @property
    def has_shifts(self) -> bool:
        return bool(self._shifts)

    @property
    def has_strays(self) -> bool:
        return bool(self._strays)

    def add_shift(self, shift: ViewShift) -> None:
        """One that has outgrown the step is of a thing that is being pushed, and so were those before it."""
        fits = self._step_for(shift.new_from_old, shift)
        self._shifts = [*self._shifts, shift][-_MOST_SHIFTS:] if fits else []

    def add_in_line(self, belief: Belief, measurement: Measurement) -> None:
        """An object from before the steps is still seen in the direction of its place."""
        self._in_line[belief] = measurement

    def add_stray(self, measurement: Measurement) -> None:
        for place in self._strays:
            distance = place.distance(measurement)
            same_label = place.latest.detection.label == measurement.detection.label
            if same_label and distance is not None and distance <= self._settings.gate:
                place.add(measurement)
                return
        self._strays = [*self._strays, RestingPlace(measurement, self._settings)][-_MOST_STRAYS:]

    def weigh(self, witnesses: Sequence[Belief], viewpoint: Viewpoint, *, final: bool) -> tuple[Finding | None, bool]:
        """What is proved, and whether something points to a restart. `final` says that no more evidence will come."""
        displacements = self._displacements(witnesses, viewpoint)
        if finding := self._by_pictures(displacements, final):
            return finding, True
        leap, group = self._best_leap(displacements), find_constellation(displacements)
        # A restart is over at once, while what is pushed goes on.
        rests = {place.fix for place in self._strays if place.hits > 1} | (self._newest() if final else set())
        # Two objects leave a turn open, which a leap does not.
        if group and not (leap and len(leap[0].members) == len(group.members) == 2):
            step = self._step_for(group.new_from_old)
            if step and self._is_telling(group, step):
                # Or else an object that has stayed may yet come into view.
                all_seen = len(witnesses) <= sum(place.fix is not None for place in self._strays)
                is_enough = final or all_seen or step.shows(group.new_from_old)
                sure = is_enough and (step.is_gap or any(each.new in rests for each in group.members))
                return (Finding(group.new_from_old, step) if sure else None), True
        if leap and any(each.new in rests for each in leap[0].members):
            return Finding(leap[0].centred, leap[1]), True
        return None, bool(self._shifts or leap)

    def _by_pictures(self, displacements: Sequence[Displacement], final: bool) -> Finding | None:
        """One picture needs a second, or an object, to bear it out. A shift within the poses' errors needs both."""
        for shift in sorted(self._shifts, key=lambda each: (get_args(Basis).index(each.basis), -len(each.points))):
            exact, motion = shift.basis == "still", shift.new_from_old
            tolerance_m = min(LEAST_STEP_M if exact else self._settings.restart_m, shift.size_m / 2)
            again = any(each is not shift and each.distance_m(motion) < tolerance_m for each in self._shifts)
            group = following(motion, displacements, _LOOSELY)
            if exact or shift.size_m >= self._settings.restart_m:
                alone = shift.basis != "parallax" and (final or bool(group.members))
                proved = again or alone or len(group.members) > 1
            else:
                proved = again and bool(group.members)
            if proved and (step := self._step_for(motion, shift)) and (not step.is_leap or again or final):
                return Finding(motion if exact else group.centred, step)
        return None

    def _best_leap(self, displacements: Sequence[Displacement]) -> tuple[Constellation, Step] | None:
        """The objects that have gone along with a leap of the pose. A picture with features would show that itself."""
        # What a robot holds also keeps its place in the picture, but it does not stay where one step took it.
        newest = self._newest()
        resting = [each for each in displacements if each.new in newest]
        breaks = (step for step in self.steps if step.is_break)
        leaps = ((motion, step) for step in breaks for motion in step.motions if self._allows(step, motion))
        groups = [(following(motion, resting, _LOOSELY), step) for motion, step in leaps]
        best = max(groups, key=lambda each: (len(each[0].members), -each[0].miss_m), default=None)
        return best if self.is_featureless and best and best[0].members else None

    def _newest(self) -> set[PositionFix | None]:
        """Where each label's strays were last seen."""
        by_time = sorted(self._strays, key=lambda place: place.latest.time_s)
        return {*{place.latest.detection.label: place.fix for place in by_time}.values()}

    def _is_telling(self, group: Constellation, step: Step) -> bool:
        """Whether a restart explains it better than a tray, or two objects that have changed places."""
        if step.shows(group.new_from_old):
            return self.is_featureless or len(group.members) > 2
        if len(group.members) == 2:
            alone = sum(place.fix is not None and place.hits > 1 for place in self._strays) <= 2
            return self.is_featureless and alone
        return self.is_featureless or group.span_m > self._settings.tray_m

    def _step_for(self, new_from_old: Array, shift: ViewShift | None = None) -> Step | None:
        """The step at which the frame can have moved so. Of equals the latest, which leaves the past whole."""

        is_room = shift is not None and shift.span_m > self._settings.table_m

        def rank(step: Step) -> int:
            if step.is_leap:
                return 3 if step.shows(new_from_old) else int(shift is not None)
            return 2 if step.is_gap else int(is_room)

        possible = (step for step in reversed(self.steps) if rank(step) and self._allows(step, new_from_old))
        return max(possible, key=rank, default=None)

    def _allows(self, step: Step, new_from_old: Array) -> bool:
        since = (each for each in self._in_line.items() if each[1].time_s >= step.time_s)
        return step.may_hide(new_from_old) and not any(self._has_stayed(*each, new_from_old) for each in since)

    def _has_stayed(self, belief: Belief, measurement: Measurement, new_from_old: Array) -> bool:
        """Whether that motion would have taken it clearly off the ray on which it was seen."""
        ray, old = measurement.bearing_in(measurement.viewpoint.world), _fix_of(belief, measurement.viewpoint)
        if ray is None or old is None:
            return False
        offsets = np.array([old.position, transform(new_from_old, old.position)]) - ray.origin
        stayed_m, moved_m = np.linalg.norm(np.cross(offsets, ray.direction), axis=1)
        return bool(moved_m > max(self._settings.in_place_m, _LOOSELY * stayed_m))

    def _displacements(self, witnesses: Sequence[Belief], viewpoint: Viewpoint) -> list[Displacement]:
        found = []
        for belief in witnesses:
            namesakes = [each for each in self._strays if each.latest.detection.label == belief.label]
            if namesakes and (old := _fix_of(belief, viewpoint)):
                found += [Displacement(old, each.fix) for each in namesakes if each.fix]
        return found


def _fix_of(belief: Belief, viewpoint: Viewpoint) -> PositionFix | None:
    """In that viewpoint's world."""
    link = viewpoint.link_to(belief.place.world)
    return None if link is None or belief.place.fix is None else belief.place.fix.moved(invert(link))
