"""Which of a camera's frames are searched. It goes by the frames' own times, so a replay picks the same ones."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from activemem_agents.vision.geometry import Array


@dataclass(frozen=True)
class KeyframeSettings:
    interval_s: float = 0.49
    """The least time between searches. Less notices things sooner, and takes more CPU."""
    patience_s: float = 0.6
    """How much longer to wait for a frame with depth or a pose, from a camera that has been giving them."""
    still_s: float = 4.0
    """For how long a search's finds are repeated while the picture stays the same."""
    still_levels: int = 10
    """The largest change of any cell of a thumbnail, in grey levels, that counts as the same picture."""


class Keyframes:
    """One for each camera."""

    def __init__(self, settings: KeyframeSettings | None = None) -> None:
        self._settings = settings or KeyframeSettings()
        self._taken_s = -math.inf
        self._had_depth = self._had_pose = False
        self._reference: tuple[float, Array] | None = None

    def wants(self, time_s: float, *, depth: bool, pose: bool = True) -> bool:
        """Time may run backwards, as when a recording is played again."""
        poorer = (self._had_depth and not depth) or (self._had_pose and not pose)
        richer = depth and not self._had_depth
        wait_s = self._settings.interval_s + (self._settings.patience_s if poorer else 0)
        return richer or abs(time_s - self._taken_s) >= wait_s

    def take(self, time_s: float, *, depth: bool, pose: bool) -> None:
        self._taken_s, self._had_depth, self._had_pose = time_s, depth, pose

    def unchanged(self, time_s: float, image: Array) -> bool:
        """Whether the last search still holds for this image. If not, the next one is compared with this."""
        thumbnail = cv2.resize(image, (80, 60), interpolation=cv2.INTER_AREA)
        if self._reference is not None:
            then_s, then = self._reference
            alike = np.max(cv2.absdiff(thumbnail, then)) <= self._settings.still_levels
            if alike and abs(time_s - then_s) < self._settings.still_s:
                return True
        self._reference = time_s, thumbnail
        return False
