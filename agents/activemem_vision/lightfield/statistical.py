"""The statistical recogniser of Poesl and Niemann, for an object's turn about one axis and its shift in the image.

Local features on grids of several resolutions are independent Gaussians whose means are functions of the turn. The
pose of greatest likelihood is sought everywhere on the coarsest grid, and refined on each finer one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array
from activemem_vision.media.pixels import grey_of

_SPACINGS_PX = (8, 4, 2)
_TURN_STEP_DEG = 2.5
_CANDIDATES = 6
_NOISE = 0.03
"""The least standard deviation of a feature."""


@dataclass(frozen=True)
class PoseEstimate:
    """`x` and `y` are where a training image's top left corner would lie. The likelihood is a mean over features."""

    turn_deg: float
    x: int
    y: int
    log_likelihood: float


def _features(image: Array, spacing: int) -> Array:
    """The logarithms of the low-pass and of the detail's strength, at every `spacing` pixels."""
    grey = grey_of(image).astype(np.float32)
    finer = cv2.GaussianBlur(grey, (0, 0), spacing / 4)
    detail = cv2.magnitude(*(cv2.Sobel(finer, cv2.CV_32F, dx, 1 - dx, scale=spacing / 8) for dx in (1, 0)))
    smooth = cv2.GaussianBlur(np.dstack([finer, detail]), (0, 0), spacing / 2)
    return np.asarray(np.log(smooth[::spacing, ::spacing] + 20))


class _Level:
    """The densities on one grid."""

    def __init__(
        self, images: Sequence[Array], taught_deg: Array, turns_deg: Array, spacing: int, closed: bool
    ) -> None:
        self.spacing = spacing
        samples = np.array([_features(image, spacing) for image in images])
        self._shape = samples.shape[1:]
        flat = samples.reshape(len(samples), -1)
        basis = [np.interp(turns_deg, taught_deg, one, period=360 if closed else None) for one in np.eye(len(flat))]
        self._means = np.array(basis, np.float32).T @ flat
        # A feature varies about its mean by as much as it differs from what the views on either side predict.
        residuals = flat[1:-1] - (flat[:-2] + flat[2:]) / 2 if len(flat) > 2 else np.diff(flat, axis=0)
        variance = (residuals**2).mean(axis=0)
        variance += variance.mean() + _NOISE**2
        self._precision, self._constant = 1 / variance, float(np.log(2 * np.pi * variance).mean())

    def log_likelihoods(self, features: Array, rows: slice, columns: slice, turns: Array) -> Array:
        """As rows x columns x turns."""
        windows = sliding_window_view(features, self._shape)[rows, columns, 0]
        seen, means = windows.reshape(*windows.shape[:2], -1), self._means[turns]
        distances = (
            (seen**2 @ self._precision)[..., None] - 2 * seen @ (means * self._precision).T + means**2 @ self._precision
        )
        return np.asarray(-0.5 * (distances / len(self._precision) + self._constant))


class PoseModel:
    """From images of one size, at two or more turns. `closed` says that they go all the way round."""

    def __init__(self, images: Sequence[Array], turns_deg: Sequence[float], *, closed: bool = False) -> None:
        order = np.argsort(turns_deg)
        taught = np.array(turns_deg, float)[order]
        self._size = images[0].shape[:2]
        self._turns_deg = (
            np.arange(0, 360, _TURN_STEP_DEG)
            if closed
            else np.arange(taught[0], taught[-1] + _TURN_STEP_DEG / 2, _TURN_STEP_DEG)
        )
        ordered = [images[index] for index in order]
        self._levels = [_Level(ordered, taught, self._turns_deg, spacing, closed) for spacing in _SPACINGS_PX]

    def locate(self, image: Array) -> PoseEstimate:
        if image.shape[0] < self._size[0] or image.shape[1] < self._size[1]:
            raise InputError("the picture is smaller than the object was in its views")
        coarse, *finer = self._levels
        every = np.s_[:]
        scores = coarse.log_likelihoods(_features(image, coarse.spacing), every, every, np.arange(len(self._turns_deg)))
        found = []
        for _ in range(_CANDIDATES):
            row, column, turn = (int(index) for index in np.unravel_index(scores.argmax(), scores.shape))
            found.append(PoseEstimate(self._turns_deg[turn], column * coarse.spacing, row * coarse.spacing, 0.0))
            scores[:, :, self._near(self._turns_deg[turn], 15)] = -np.inf
        for level in finer:
            features = _features(image, level.spacing)
            found = [self._refine(level, features, location) for location in found]
        return max(found, key=lambda location: location.log_likelihood)

    def _near(self, turn_deg: float, within_deg: float) -> Array:
        return np.flatnonzero(abs((self._turns_deg - turn_deg + 180) % 360 - 180) <= within_deg)

    def _refine(self, level: _Level, features: Array, location: PoseEstimate) -> PoseEstimate:
        top, left = (max(place // level.spacing - 2, 0) for place in (location.y, location.x))
        turns = self._near(location.turn_deg, 10)
        scores = level.log_likelihoods(features, np.s_[top : top + 4], np.s_[left : left + 4], turns)
        row, column, turn = (int(index) for index in np.unravel_index(scores.argmax(), scores.shape))
        x, y = (left + column) * level.spacing, (top + row) * level.spacing
        return PoseEstimate(float(self._turns_deg[turns[turn]]), x, y, float(scores.max()))
