"""The recent samples of an inertial sensor, as signals that can be read at any time."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from activemem_schemas.kinds.inertial import ImuNoise
from activemem_vision.geometry import Array

GRAVITY_M_S2 = 9.81
_MOST_SAMPLES = 30_000
_LATEST_S = 5.0
"""A batch that comes later than this is from a clock that has jumped back, as when a recording is played again."""


@dataclass(frozen=True)
class Signal:
    """A gyroscope's or an accelerometer's. It is linear between samples, and holds its first and last values."""

    rows: Array = field(default_factory=lambda: np.empty((0, 4)))
    """`t x y z`, in order."""

    def __bool__(self) -> bool:
        return len(self.rows) > 0

    def extended(self, rows: Array, since_s: float) -> "Signal":
        """With these rows, in any order, and without what is older than `since_s`. Those with NaN are left out."""
        if not len(rows := rows[np.isfinite(rows).all(axis=1)]):
            return self
        times_s, newest_s = self.rows[:, 0], rows[:, 0].max()
        kept = (times_s >= (since_s if newest_s > since_s else -np.inf)) & (times_s < newest_s + _LATEST_S)
        joined = np.vstack([rows, self.rows[kept]])
        return Signal(joined[np.unique(joined[:, 0], return_index=True)[1][-_MOST_SAMPLES:]])

    def covers(self, starts_s: ArrayLike, ends_s: ArrayLike, longest_gap_s: float) -> Array:
        """For each span, whether no longer gap between samples reaches into it."""
        times_s = self.rows[:, 0]
        if not self:
            return np.zeros(np.shape(starts_s), bool)
        gaps = np.flatnonzero(np.diff(times_s) > longest_gap_s)
        opens_s = np.r_[-np.inf, times_s[gaps], times_s[-1] + longest_gap_s]
        closes_s = np.r_[times_s[0] - longest_gap_s, times_s[gaps + 1], np.inf]
        return np.asarray(~(np.less.outer(starts_s, closes_s) & np.greater.outer(ends_s, opens_s)).any(axis=-1))

    def means(self, times_s: Array) -> Array:
        """Between each time and the next along the last axis: (..., n) gives (..., n - 1, 3)."""
        knots_s, sums = self._integral
        at = np.stack([np.interp(times_s, knots_s, each) for each in sums], axis=-1)
        return np.asarray(np.diff(at, axis=-2) / np.diff(times_s)[..., None])

    @cached_property
    def _integral(self) -> tuple[Array, Array]:
        held = np.vstack([self.rows[0] - (60, 0, 0, 0), self.rows, self.rows[-1] + (60, 0, 0, 0)])
        areas = (held[1:, 1:] + held[:-1, 1:]) / 2 * np.diff(held[:, :1], axis=0)
        return held[:, 0].copy(), np.vstack([np.zeros(3), np.cumsum(areas, axis=0)]).T.copy()


@dataclass(frozen=True)
class Readings:
    """All that a sensor has sent."""

    turns: Signal = field(default_factory=Signal)
    forces: Signal = field(default_factory=Signal)
    camera_from_imu: Array | None = None
    noise: ImuNoise = field(default_factory=ImuNoise)
