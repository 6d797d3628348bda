"""Tells a restart of a camera's odometry from a place that only looks like a known one."""

import numpy as np

from activemem_agents.pose.link_votes import Vote
from activemem_agents.pose.settings import LinkSettings
from activemem_vision.geometry import Array, angle_deg

_BREAK_S, _FASTEST_M_S, _FASTEST_DEG_S = 2.0, 2.0, 180.0
"""After a longer gap or a faster step, the poses may be in a new frame."""
_JITTER_S = 0.1


class Leaps:
    """For one camera."""

    def __init__(self, settings: LinkSettings) -> None:
        self._settings = settings
        self._last: tuple[float, Array] | None = None
        self.confirmed: set[str] = set()
        """The worlds that it has seen where they belong, since its poses last leapt."""

    def add(self, time_s: float, pose: Array) -> None:
        if self._last:
            gap_s = abs(time_s - self._last[0]) + _JITTER_S
            if gap_s > _BREAK_S or not is_near(self._last[1], pose, gap_s * _FASTEST_M_S, gap_s * _FASTEST_DEG_S):
                self.confirmed.clear()
        self._last = time_s, pose

    def believes(self, other: str, vote: Vote, world_from_other: Array) -> bool:
        """Whether the vote is about that world at all, given where it is known to lie."""
        gap_m = vote.gap_m(world_from_other)
        if gap_m < self._settings.drift_m:
            self.confirmed.add(other)
        return other not in self.confirmed or gap_m < self._settings.look_alike_m


def is_near(pose: Array, other: Array, shift_m: float, turn_deg: float) -> bool:
    return bool(np.linalg.norm(pose[:3, 3] - other[:3, 3]) < shift_m) and angle_deg(pose, other) < turn_deg
