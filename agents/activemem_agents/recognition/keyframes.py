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
    settling_s: NonNegativeFloat = 5
    """How long a scene that stays the same is reported at that rate. Less delays what anchoring waits out."""
    still_interval_s: NonNegativeFloat = 1.95
    """The time between its reports after that. More saves CPU; from anchoring's `gap_s` on, it looks like a break."""


class Keyframes:
    """One for each camera."""

    def __init__(self, settings: KeyframeSettings | None = None) -> None:
        self._settings = settings or KeyframeSettings()
        self._taken_s = self._changed_s = -math.inf
        self._had_depth = self._had_pose = self._was_same = False

    def wants(self, time_s: float, *, depth: bool, pose: bool = True, last: bool = False, same: bool = False) -> bool:
        """`same` says that it shows what the last keyframe did. Time may run backwards, as in a replay."""
        settings = self._settings
        poorer = (self._had_depth and not depth) or (self._had_pose and not pose)
        richer = depth and not self._had_depth
        if same and settings.settling_s <= self._taken_s - self._changed_s:
            wait_s = max(settings.still_interval_s, settings.interval_s)
        else:  # to repeat a report is no search, so a change need not wait for it
            wait_s = 0 if self._was_same and not same else settings.interval_s
        return last or richer or abs(time_s - self._taken_s) >= wait_s + (settings.patience_s if poorer else 0)

    def take(self, time_s: float, *, depth: bool, pose: bool, same: bool = False) -> None:
        if not same or time_s < self._taken_s:
            self._changed_s = time_s
        self._taken_s, self._had_depth, self._had_pose, self._was_same = time_s, depth, pose, same
