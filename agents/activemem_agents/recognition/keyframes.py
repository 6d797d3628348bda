"""Which of a camera's frames are searched. It goes by the frames' own times, so a replay picks the same ones."""

import math
from dataclasses import dataclass

from pydantic import NonNegativeFloat


@dataclass(frozen=True)
class KeyframeSettings:
    interval_s: NonNegativeFloat = 0.49
    """The least time between searches. Less notices things sooner, and takes more CPU."""
    patience_s: NonNegativeFloat = 0.6
    """How much longer to wait for a frame with depth or a pose, from a camera that has been giving them."""


class Keyframes:
    """One for each camera."""

    def __init__(self, settings: KeyframeSettings | None = None) -> None:
        self._settings = settings or KeyframeSettings()
        self._taken_s = -math.inf
        self._had_depth = self._had_pose = False

    def wants(self, time_s: float, *, depth: bool, pose: bool = True, last: bool = False) -> bool:
        """Time may run backwards, as when a recording is played again."""
        poorer = (self._had_depth and not depth) or (self._had_pose and not pose)
        richer = depth and not self._had_depth
        wait_s = self._settings.interval_s + (self._settings.patience_s if poorer else 0)
        return last or richer or abs(time_s - self._taken_s) >= wait_s

    def take(self, time_s: float, *, depth: bool, pose: bool) -> None:
        self._taken_s, self._had_depth, self._had_pose = time_s, depth, pose
