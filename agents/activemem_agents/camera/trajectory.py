"""Poses over time."""

import hashlib

import numpy as np

from activemem_vision.geometry import Array, from_tum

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
