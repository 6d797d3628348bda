"""Compares two pictures whose cameras' poses are unknown."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image

from activemem_server.objects.erasing.geometry import Region
from activemem_vision.geometry import Array, Box, corners

_SIZE = 160, 120
_SAME_VIEW, _ALIKE_PATCH, _SAME_PATCH = 0.8, 0.6, 0.95
"""Correlations."""
_LEAST_SHARED = 0.4
_LEAST_COLOURS = 0.5
"""The share of their colours that two pictures of one scene have in common. So have many others: it only saves time."""
_DETAIL_SIZE, _MOST_KEYPOINTS, _RATIO, _TOLERANCE_PX = (640, 640), 1000, 0.8, 8
_LEAST_INLIERS = 15
"""Unrelated pictures reach 10 by chance."""
_SUPPORTERS, _NEAR_PX = 5, 100
_ERROR_PX, _ERROR_PER_PX = 30, 1.5
"""A homography holds near its inliers. Away from them parallax grows, by up to this for each pixel."""
_SHIFTED_SLACK = 2
"""A shift does not account for all that a moving camera does, so the margin is this many times as wide."""


class ShiftMatch(NamedTuple):
    region: Region
    alike: bool
    """Both pictures hold something like it there."""
    same: bool
    """They are copies of one picture there. Two cups that were photographed in one studio are only alike."""
    still: bool
    """The camera has not moved."""


class KeypointMatch(NamedTuple):
    region: Region
    near: bool
    """What matched lies close to it, so the region is small."""


class Thumbnail:
    def __init__(self, image: Image.Image) -> None:
        self.size = image.size
        small = image.convert("RGB").resize(_SIZE, Image.Resampling.BOX)
        self._detail = image.convert("L")
        self._detail.thumbnail(_DETAIL_SIZE)
        self._scale = self._detail.width / image.width
        self._grey = np.asarray(small.convert("L"), np.float32)
        window = np.outer(*map(np.hanning, self._grey.shape))
        self._spectrum = np.fft.rfft2((self._grey - self._grey.mean()) * window)
        bins = np.asarray(small) // 43 @ [36, 6, 1]
        self._colours = np.bincount(bins.ravel(), minlength=216) / bins.size

    @cached_property
    def _keypoints(self) -> tuple[Array, Array]:
        from activemem_vision.features.keypoints import sift  # here, so that only a server that needs OpenCV loads it

        return sift(np.asarray(self._detail), _MOST_KEYPOINTS)[:2]

    def locate(self, box: Box, source: "Thumbnail", ignored: Box) -> KeypointMatch | None:
        """Where a box of `source` lies here, if they show one scene from any two places.

        The thing in the `ignored` box here proves nothing, as it may have been carried from one scene to another.
        """
        from activemem_vision.features.keypoints import match
        from activemem_vision.features.registration import fit_homography

        if np.minimum(self._colours, source._colours).sum() < _LEAST_COLOURS:
            return None
        (here, ours), (there, theirs) = self._keypoints, source._keypoints
        low, high = corners(ignored)[::2] * self._scale
        outside = ((here < low) | (here > high)).any(axis=1)
        mine, its, _ = match(ours[outside], theirs, _RATIO, mutual=False)
        # One for each place there, or a homography that maps all to one point would fit.
        pairs = dict(zip(map(tuple, there[its]), here[outside][mine], strict=True))
        fitted = fit_homography(np.array([*pairs]), np.array([*pairs.values()]), _TOLERANCE_PX)
        if fitted is None or len(fitted[1]) < _LEAST_INLIERS:
            return None
        homography, inliers = fitted
        outline = corners(box) * source._scale
        away_px = np.sort(np.linalg.norm(inliers - outline.mean(0), axis=1))[_SUPPORTERS - 1]
        mapped, pad = Region(outline).mapped(homography).margin, _ERROR_PX + _ERROR_PER_PX * away_px
        low, high = (mapped.min(0) - pad) / self._scale, (mapped.max(0) + pad) / self._scale
        return KeypointMatch(Region(corners((*low, *high - low))), bool(away_px < _NEAR_PX))

    def find(self, box: Box, source: "Thumbnail") -> ShiftMatch | None:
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
        region = Region.of(tuple(small * np.tile(np.divide(self.size, _SIZE), 2)), 1 if still else _SHIFTED_SLACK)
        likeness = _correlation(self._grey[patch], moved[patch])
        return ShiftMatch(region, likeness > _ALIKE_PATCH, still and likeness > _SAME_PATCH, still)


def _correlation(a: Array, b: Array) -> float:
    if not a.size:
        return 0
    a, b = a - a.mean(), b - b.mean()
    return float((a * b).sum() / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-6))
