"""Compares two pictures whose cameras' poses are unknown."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from activemem_server.erasing.geometry import Array, Box, Region

_SIZE = 160, 120
_SAME_VIEW, _SAME_PATCH = 0.8, 0.6
"""Correlations."""
_LEAST_SHARED = 0.4
_SAME_SCENE = 0.5
"""The share of their colours that two pictures have in common."""
_SHIFTED_SLACK = 2
"""A shift does not account for all that a moving camera does, so the margin is this many times as wide."""


class Match(NamedTuple):
    region: Region
    alike: bool
    """Both pictures hold the same there."""
    still: bool
    """The camera has not moved."""


class Thumbnail:
    def __init__(self, image: Image.Image) -> None:
        self.size = image.size
        small = image.convert("RGB").resize(_SIZE, Image.Resampling.BOX)
        self._grey = np.asarray(small.convert("L"), np.float32)
        window = np.outer(*map(np.hanning, self._grey.shape))
        self._spectrum = np.fft.rfft2((self._grey - self._grey.mean()) * window)
        bins = np.asarray(small) // 43 @ [36, 6, 1]
        self._colours = np.bincount(bins.ravel(), minlength=216) / bins.size

    def resembles(self, other: "Thumbnail") -> bool:
        """Whether they may show one scene, from any two places."""
        return bool(np.minimum(self._colours, other._colours).sum() > _SAME_SCENE)

    def find(self, box: Box, source: "Thumbnail") -> Match | None:
        """Where a box of `source` lies here, if a shift brings the two views into line (by phase correlation)."""
        product = self._spectrum * source._spectrum.conj()
        peaks = np.fft.irfft2(product / (abs(product) + 1e-6), self._grey.shape)
        width, height = _SIZE
        row, column = divmod(int(peaks.argmax()), width)
        dy, dx = (row + height // 2) % height - height // 2, (column + width // 2) % width - width // 2
        moved = np.roll(source._grey, (dy, dx), (0, 1))
        shared = np.zeros(moved.shape, bool)
        shared[max(dy, 0) : height + min(dy, 0), max(dx, 0) : width + min(dx, 0)] = True
        shared &= self._grey > 0  # a mosaic is black where nothing is known
        if shared.mean() < _LEAST_SHARED or _correlation(self._grey[shared], moved[shared]) < _SAME_VIEW:
            return None
        small = np.array(box) * np.tile(np.divide(_SIZE, source.size), 2) + [dx, dy, 0, 0]
        (left, top), (right, bottom) = (each.clip(0).round().astype(int) for each in (small[:2], small[:2] + small[2:]))
        patch, still = np.s_[top:bottom, left:right], dx == dy == 0
        here = Box(*small * np.tile(np.divide(self.size, _SIZE), 2))
        alike = _correlation(self._grey[patch], moved[patch]) > _SAME_PATCH
        return Match(Region.of(here, 1 if still else _SHIFTED_SLACK), alike, still)


def _correlation(a: Array, b: Array) -> float:
    if not a.size:
        return 0
    a, b = a - a.mean(), b - b.mean()
    return float((a * b).sum() / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-6))
