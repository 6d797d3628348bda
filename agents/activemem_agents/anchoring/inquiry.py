"""Gathers the evidence on whether a camera's frame has moved, for as long as that is in doubt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from activemem_agents.anchoring.beliefs import Belief
from activemem_agents.anchoring.settings import AnchoringSettings
from activemem_vision.geometry import Array, invert
from activemem_vision.places.constellation import Constellation, Displacement, find_constellation, following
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
        self._group_since_s: float | None = None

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
        if self._step_for(shift.new_from_old, by_picture=True):
            self._shifts = [*self._shifts, shift][-_MOST_SHIFTS:]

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
        # Two objects leave a turn open, which a leap does not.
        if group and not (leap and len(leap[0].members) == len(group.members) == 2):
            step = self._step_for(group.new_from_old)
            if step and self._is_telling(group, step):
                sure = final or self._is_enough(group, step, len(witnesses), viewpoint.time_s)
                return (Finding(group.new_from_old, step) if sure else None), True
        twice = {place.fix for place in self._strays if place.hits > 1}
        if leap and (final or any(each.new in twice for each in leap[0].members)):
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
            if proved and (step := self._step_for(motion, by_picture=True)):
                return Finding(motion if exact else group.centred, step)
        return None

    def _best_leap(self, displacements: Sequence[Displacement]) -> tuple[Constellation, Step] | None:
        """The objects that have gone along with a leap of the pose. A picture with features would show that itself."""
        steps = (step for step in self.steps if step.is_break and step.surprise_m() > LEAST_STEP_M)
        # What a robot holds also keeps its place in the picture, but it does not stay where one step took it.
        by_time = sorted(self._strays, key=lambda place: place.latest.time_s)
        newest = {place.latest.detection.label: place.fix for place in by_time}.values()
        resting = [each for each in displacements if each.new in newest]
        groups = [(following(motion, resting, _LOOSELY), step) for step in steps for motion in step.motions]
        best = max(groups, key=lambda each: (len(each[0].members), -each[0].miss_m), default=None)
        return best if self.is_featureless and best and best[0].members else None

    def _is_enough(self, group: Constellation, step: Step, witnesses: int, time_s: float) -> bool:
        """Or else an object that has stayed may yet come into view."""
        if step.shows(group.new_from_old) or witnesses <= sum(place.fix is not None for place in self._strays):
            return True
        if len(group.members) == 2:
            return False
        self._group_since_s = self._group_since_s or time_s
        return group.span_m > self._settings.tray_m or time_s - self._group_since_s >= self._settings.carry_s

    def _is_telling(self, group: Constellation, step: Step) -> bool:
        """Whether a restart explains it better than a tray, or two objects that have changed places."""
        if step.shows(group.new_from_old):
            return self.is_featureless or len(group.members) > 2
        if len(group.members) == 2:
            alone = sum(place.fix is not None and place.hits > 1 for place in self._strays) <= 2
            return self.is_featureless and alone and step.surprise_m() > LEAST_STEP_M
        return self.is_featureless or group.span_m > self._settings.tray_m

    def _step_for(self, new_from_old: Array, *, by_picture: bool = False) -> Step | None:
        """The step at which the frame can have moved so. Of equals the latest, which leaves the past whole."""

        def rank(step: Step) -> int:
            if step.is_leap and step.shows(new_from_old):
                return 3
            if step.is_gap:
                return 2
            return int(step.shows(new_from_old) or (by_picture and step.may_hide(new_from_old)))

        best = max(reversed(self.steps), key=rank)
        return best if rank(best) else None

    def _displacements(self, witnesses: Sequence[Belief], viewpoint: Viewpoint) -> list[Displacement]:
        found = []
        for belief in witnesses:
            namesakes = [each for each in self._strays if each.latest.detection.label == belief.label]
            link = viewpoint.link_to(belief.place.world)
            if namesakes and belief.place.fix and link is not None:
                old = belief.place.fix.moved(invert(link))
                found += [Displacement(old, each.fix) for each in namesakes if each.fix]
        return found
