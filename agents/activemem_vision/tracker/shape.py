"""Scale, aspect and turn, each from a one-dimensional correlation filter (after Danelljan et al., DSST, 2014)."""

import math

import numpy as np

from activemem_vision.geometry import Array
from activemem_vision.media.pixels import grid_shape
from activemem_vision.tracker.correlation import summit
from activemem_vision.tracker.features import CELL_PX, gradients
from activemem_vision.tracker.picture import Pyramid, RotatedBox

_SAMPLES = 11
_STEPS = np.arange(_SAMPLES) - _SAMPLES // 2
_WINDOW = np.hanning(_SAMPLES + 2)[1:-1].astype(np.float32)
_WANTED = np.fft.rfft(np.exp(-0.5 * (_STEPS / 0.8) ** 2)).astype(np.complex64)
_CELLS = 100
_MARGIN = 1.15
_MOST_STEPS = 2.0


class ShapeFilter:
    """`step` is one step's change in the logarithms of width and height, and in angle."""

    def __init__(
        self, picture: Pyramid, region: RotatedBox, step: tuple[float, float, float], prior_share: float
    ) -> None:
        self._step, self._prior_share = step, prior_share
        self._size = [count * CELL_PX for count in grid_shape(_CELLS, region.width / region.height, 4)]
        self._first = self._sample(picture, region)
        self._numerator, self._denominator = self._first

    def fit(self, picture: Pyramid, region: RotatedBox) -> RotatedBox:
        product = (self._numerator * self._spectrum(picture, region)).sum(axis=1) / (self._denominator + 1e-2)
        response = np.fft.irfft(product, _SAMPLES)
        if response.max() <= 0:
            return region
        steps = summit(response, int(response.argmax())) - _SAMPLES // 2
        return self._changed(region, min(max(steps, -_MOST_STEPS), _MOST_STEPS))

    def learn(self, picture: Pyramid, region: RotatedBox, rate: float) -> None:
        self._numerator, self._denominator = (
            (1 - rate) * kept + rate * ((1 - self._prior_share) * new + self._prior_share * first)
            for kept, new, first in zip(
                (self._numerator, self._denominator), self._sample(picture, region), self._first, strict=True
            )
        )

    def _changed(self, region: RotatedBox, steps: float) -> RotatedBox:
        across, down, turn = (steps * part for part in self._step)
        return region.grown(math.exp(across), math.exp(down), turn)

    def _sample(self, picture: Pyramid, region: RotatedBox) -> tuple[Array, Array]:
        spectrum = self._spectrum(picture, region)
        return _WANTED[:, None] * spectrum.conj(), (abs(spectrum) ** 2).sum(axis=1)

    def _spectrum(self, picture: Pyramid, region: RotatedBox) -> Array:
        # One larger cut serves every sample, so that all are equally sharp.
        width, height = self._size
        source = Pyramid(picture.cut(region.grown(2 * _MARGIN, 2 * _MARGIN), 3 * width, 3 * height, grey=True))
        middle = RotatedBox(1.5 * width, 1.5 * height, 1.5 * width, 1.5 * height)
        patches = [source.warp(self._changed(middle, step), width, height, 0, grey=True) for step in _STEPS.tolist()]
        # The cells along the seams between patches are left out.
        cells = gradients(np.concatenate(patches))
        samples = cells.reshape(_SAMPLES, -1, *cells.shape[1:])[:, 1:-1, 1:-1].reshape(_SAMPLES, -1)
        return np.fft.rfft((samples - samples.mean(axis=0)) * _WINDOW[:, None], axis=0)
