"""Poses over time."""

import hashlib
from collections.abc import Mapping

import numpy as np

from activemem_vision.geometry import Array, align, from_tum, quaternions_of, transform

LONGEST_GAP_S = 0.5
"""Poses further apart than this say nothing of the frames between them."""


class Trajectory:
    def __init__(self, rows: Array) -> None:
        """From at least one row of `t x y z qx qy qz qw`, in any order."""
        self._rows = rows[np.argsort(rows[:, 0], kind="stable")]
        self.times_s = np.ascontiguousarray(self._rows[:, 0])

    def world_name(self, salt: bytes = b"") -> str:
        """One for each recording, wherever it is copied. `salt` tells apart those that have the same poses."""
        return "recording-" + hashlib.sha256(self._rows.tobytes() + salt).hexdigest()[:10]

    def at(self, time_s: float, frame_s: float) -> Array | None:
        """A 4x4 pose: interpolated between close ones; otherwise one within half a frame, if there is one."""
        after = int(np.searchsorted(self.times_s, time_s))
        first, second = self._rows[max(after - 1, 0)], self._rows[min(after, len(self._rows) - 1)]
        if 0 < second[0] - first[0] <= LONGEST_GAP_S:
            share = (time_s - first[0]) / (second[0] - first[0])
            same_side = np.r_[second[:4], second[4:] * np.copysign(1, first[4:] @ second[4:])]
            row = first + share * (same_side - first)
        else:
            row = min(first, second, key=lambda each: abs(each[0] - time_s))
            if abs(row[0] - time_s) > frame_s / 2:
                return None
        return from_tum(row[1:])


def tum_line(time_s: float, pose: Array) -> str:
    return " ".join(f"{value:.6f}" for value in (time_s, *pose[:3, 3], *quaternions_of(pose[:3, :3])))


def distances_m(found: Mapping[float, Array], truth: Mapping[float, Array | None], *, fit_scale: bool = False) -> Array:
    """How far poses by time lie from the true ones, after the best rigid fit, or the best similarity.

    A fit takes three poses in common: with fewer there are no distances.
    """
    pairs = [(pose[:3, 3], true[:3, 3]) for time_s, pose in found.items() if (true := truth.get(time_s)) is not None]
    if len(pairs) < 3:
        return np.empty(0)
    estimated, true = np.array(pairs).transpose(1, 0, 2)
    return np.asarray(np.linalg.norm(transform(align(estimated, true, fit_scale=fit_scale), estimated) - true, axis=1))


def error_m(
    found: Mapping[float, Array], truth: Mapping[float, Array | None], *, fit_scale: bool = False
) -> float | None:
    """The absolute trajectory error: the RMS of `distances_m`."""
    distances = distances_m(found, truth, fit_scale=fit_scale)
    return float(np.sqrt((distances**2).mean())) if len(distances) else None
