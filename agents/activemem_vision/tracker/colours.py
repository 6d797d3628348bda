"""Colour histograms of the object and of its surroundings (after Bertinetto et al., Staple, 2016)."""

import cv2
import numpy as np

from activemem_vision.geometry import Array

_LEVELS = 16


def _bins(patch: Array) -> Array:
    levels = (patch // (256 // _LEVELS)).astype(np.uint16)
    return np.asarray((levels[..., 0] * _LEVELS + levels[..., 1]) * _LEVELS + levels[..., 2])


class ColourModel:
    """Works on search windows, in which the object is `extent` pixels wide and high."""

    def __init__(self, patch: Array, extent: tuple[float, float]) -> None:
        height, width = patch.shape[:2]
        down, across = np.ogrid[:height, :width]
        u, v = abs(across - (width - 1) / 2) * 2 / extent[0], abs(down - (height - 1) / 2) * 2 / extent[1]
        self._inside = (u**2 + v**2) < 1
        self._around = (np.maximum(u, v) > 1.1) & (np.maximum(u, v) < 2.2)
        self._core = (max(round(0.8 * extent[0]), 1) | 1, max(round(0.8 * extent[1]), 1) | 1)
        self._first, self._background = self._histograms(patch)
        self._object = self._first

    def respond(self, patch: Array) -> Array:
        """For each pixel, the share of an object there that has the object's colours rather than the background's."""
        likelihood = (self._object + 1e-5) / (self._object + self._background + 2e-5)
        return np.asarray(cv2.blur(likelihood.take(_bins(patch)), self._core))

    def likeness(self, patch: Array, *, first: bool = False) -> float:
        """The Bhattacharyya coefficient between the middle of the patch and the object, or its first view."""
        return float(np.sqrt(self._histograms(patch)[0] * (self._first if first else self._object)).sum())

    def learn(self, patch: Array, rate: float) -> None:
        inside, around = self._histograms(patch)
        self._object = (1 - rate) * self._object + rate * inside
        self._background = (1 - rate) * self._background + rate * around

    def _histograms(self, patch: Array) -> tuple[Array, Array]:
        bins = _bins(patch)
        inside, around = (np.bincount(bins[mask], minlength=_LEVELS**3) for mask in (self._inside, self._around))
        return (inside / inside.sum()).astype(np.float32), (around / max(around.sum(), 1)).astype(np.float32)
