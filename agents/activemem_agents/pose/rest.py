"""Tells cheaply that a camera stands still, so that most of its frames need no tracking."""

import math

import cv2
import numpy as np

from activemem import Frame
from activemem_agents.pose.settings import PoseSettings
from activemem_vision.geometry import Array
from activemem_vision.mapping.views import View
from activemem_vision.media.pixels import grey_of, shrunk

_SHRINKING = 8
"""It averages the sensor's noise away."""


class RestDetector:
    def __init__(self, settings: PoseSettings) -> None:
        self._settings = settings
        self._tracked: tuple[View, Array] | None = None

    def note(self, tracked: View | None) -> None:
        """The latest view that the tracker was given, or None if it found no pose."""
        self._tracked = (tracked, _thumbnail(tracked)) if tracked else None

    def is_still(self, view: View, *, has_depth: bool) -> bool:
        """Whether it shows just what that one did, and has nothing to add."""
        if self._tracked is None:
            return False
        tracked, before = self._tracked
        is_alike = (view.intrinsics, view.image.shape) == (tracked.intrinsics, tracked.image.shape)
        is_richer = has_depth and tracked.depth_m is None
        if is_richer or not is_alike or not 0 < view.time_s - tracked.time_s < self._settings.rest_s:
            return False
        # A small shift changes each pixel by that shift times the slope there. The flatter direction counts.
        slope = min(abs(np.diff(before, axis=axis)).mean() for axis in (0, 1)) / _SHRINKING
        return bool(cv2.absdiff(_thumbnail(view), before).mean() < self._settings.rest_px * slope)


class Repeats:
    """Tells without the pixels that a frame only repeats one that has been tracked, as its publisher has marked it."""

    def __init__(self, settings: PoseSettings) -> None:
        self._settings = settings
        self.forget()

    def forget(self) -> None:
        self._original: str | None = None
        self._began_s = self._tracked_s = -math.inf
        self._had_depth = False

    def is_repeat(self, frame: Frame) -> bool:
        """If not, the caller is to track it."""
        if frame.original != self._original or frame.time_s < self._tracked_s:
            self._original, self._began_s, self._had_depth = frame.original, frame.time_s, False
        elif (
            self._tracked_s - self._began_s >= self._settings.settle_s
            and frame.time_s - self._tracked_s < self._settings.recheck_s
            and (self._had_depth or not frame.depth)
        ):
            return True
        self._tracked_s, self._had_depth = frame.time_s, self._had_depth or bool(frame.depth)
        return False


def _thumbnail(view: View) -> Array:
    grey = grey_of(view.image)
    return shrunk(grey.astype(np.float32), max(max(grey.shape) / _SHRINKING, 16))[0]
