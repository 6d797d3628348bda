"""Puts a source's tables on the clock of its pictures."""

from pathlib import Path

import numpy as np

from activemem_agents.camera.footage.stamps import Stamps
from activemem_agents.camera.trajectory import LONGEST_GAP_S
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array


class Timeline:
    def __init__(self, frame_times_s: Array, fps: float, offset_s: float | None, *, has_clock: bool) -> None:
        """Pictures that have no clock of their own count from 0, and can take that of a table."""
        self._times_s, self._has_clock = frame_times_s, has_clock
        self.fps, self._has_aligned = fps, False
        self.frame_s = min(1 / fps, 2 * LONGEST_GAP_S)
        self.frame_count = len(frame_times_s)
        self.duration_s = float(np.ptp(frame_times_s)) + self.frame_s if self.frame_count else 0
        self.offset_s = offset_s
        self.warnings: list[str] = []

    @property
    def shift_s(self) -> float:
        """What dates the pictures, if they take a table's clock."""
        return 0 if self._has_clock else -(self.offset_s or 0)

    def time_of(self, number: int) -> float:
        """The time that `align` gives to a frame's number."""
        within = min(number, self.frame_count - 1)
        return float(self._times_s[within] + (number - within) / self.fps)

    def align(self, stamps: Stamps, path: Path) -> Array:
        """The offset is for the first table. Later ones share it, unless they are on the pictures' own clock."""
        is_first, self._has_aligned = not self._has_aligned, True
        if stamps.count_frames:
            if is_first and self.offset_s:
                raise InputError(f"--time-offset does not apply to {path}, which counts frames")
            return np.array([self.time_of(int(number)) for number in stamps.values])
        times_s = stamps.values
        known_s = self.offset_s or 0
        for offset_s in [known_s] if is_first else [0, known_s] if self._has_clock else [known_s, 0]:
            if self._meets(times_s + offset_s):
                return times_s + offset_s
        offset_s = float(self._times_s[0] - times_s.min())
        slack_s = 2 * self.frame_s + 0.01 * self.duration_s
        if self.offset_s is None and not self._has_clock and abs(np.ptp(times_s) - self.duration_s) <= slack_s:
            self.offset_s = offset_s
            self.warnings.append(
                f"{path} is on another clock than the pictures, but lasts as long, so both are taken to begin "
                "together; if they do not, give --time-offset"
            )
            return times_s + offset_s
        raise InputError(
            f"the times in {path} run from {times_s.min():.3f} to {times_s.max():.3f} s, and those of the pictures "
            f"from {self._times_s[0]:.3f} to {self._times_s[-1]:.3f} s: give the seconds to add to the former, as in "
            f"--time-offset={offset_s:.6f} if both begin together"
        )

    def share_covered(self, times_s: Array) -> float:
        """Of the frames: those between the first and the last of these times."""
        margin_s = self.frame_s / 2
        inside = (self._times_s >= times_s.min() - margin_s) & (self._times_s <= times_s.max() + margin_s)
        return float(inside.mean()) if self.frame_count else 1

    def _meets(self, times_s: Array) -> bool:
        if not self.frame_count:
            return True
        first_s, last_s = self._times_s[0] - LONGEST_GAP_S, self._times_s[-1] + self.frame_s + LONGEST_GAP_S
        return bool(times_s.min() <= last_s and times_s.max() >= first_s)
