"""Finds objects that have all shifted by one rigid motion."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.spatial.distance import pdist

from activemem_vision.geometry import Array, align, rigid, transform
from activemem_vision.places.locating import PositionFix

_MOST_PAIRS = 8
_LEAST_TOLERANCE_M = 0.03
_LEVEL_AXES = [0, 1], [0, 2]
"""Of a world in which z is up, as in ROS, and of one in which y is, as in AR."""


@dataclass(frozen=True, eq=False)
class Displacement:
    """An object may have gone from `old` to `new`. With twins, several share an `old` or a `new`."""

    old: PositionFix
    new: PositionFix

    def fits(self, new_from_old: Array, slack: float = 1) -> bool:
        tolerance_m = max(float(np.hypot(self.old.uncertainty_m, self.new.uncertainty_m)), _LEAST_TOLERANCE_M)
        miss_m = np.linalg.norm(transform(new_from_old, self.old.position) - self.new.position)
        # Any slack is for a motion that explains most of the way.
        way_m = float(np.linalg.norm(self.new.position - self.old.position))
        return bool(miss_m < np.clip(way_m / 3, tolerance_m, slack * tolerance_m))


@dataclass(frozen=True, eq=False)
class Constellation:
    new_from_old: Array
    members: list[Displacement]

    @property
    def _mean_miss(self) -> Array:
        misses = [each.new.position - transform(self.new_from_old, each.old.position) for each in self.members]
        return np.asarray(np.mean(misses, axis=0)) if misses else np.zeros(3)

    @property
    def miss_m(self) -> float:
        return float(np.linalg.norm(self._mean_miss))

    @property
    def centred(self) -> Array:
        """The motion, with the shift that fits the members best."""
        return rigid(np.eye(3), self._mean_miss) @ self.new_from_old

    @property
    def span_m(self) -> float:
        return float(pdist([each.old.position for each in self.members]).max(initial=0))


def find_constellation(displacements: Sequence[Displacement]) -> Constellation | None:
    """The largest, of two or more."""
    seeds = (seed for count in (2, 3) for seed in combinations(displacements[:_MOST_PAIRS], count))
    found = (following(_motion_of(seed), displacements) for seed in seeds if _one_to_one(seed) == list(seed))
    best = max(found, key=lambda each: len(each.members), default=None)
    return Constellation(_motion_of(best.members), best.members) if best and len(best.members) > 1 else None


def following(new_from_old: Array, displacements: Sequence[Displacement], slack: float = 1) -> Constellation:
    return Constellation(new_from_old, _one_to_one([each for each in displacements if each.fits(new_from_old, slack)]))


def _one_to_one(displacements: Sequence[Displacement]) -> list[Displacement]:
    kept: list[Displacement] = []
    for each in displacements:
        if all(each.old is not other.old and each.new is not other.new for other in kept):
            kept.append(each)
    return kept


def _motion_of(members: Sequence[Displacement]) -> Array:
    """Objects on a table often lie near a line, and leave the turn about it open. Odometry mostly keeps an axis up."""
    old, new = np.array([each.old.position for each in members]), np.array([each.new.position for each in members])
    for level in _LEVEL_AXES:
        motion = rigid(np.eye(3), new.mean(axis=0) - old.mean(axis=0))
        motion[np.ix_([*level, 3], [*level, 3])] = align(old[:, level], new[:, level])
        if all(each.fits(motion) for each in members):
            return motion
    return align(old, new)
