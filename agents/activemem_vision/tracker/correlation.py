"""A correlation filter that tells the object from its surroundings.

It is ridge regression over every shift of the search window, with a penalty that grows away from the object, so
that the rest of the window supplies real negatives (Danelljan et al., SRDCF, 2015). The normal equations are kept
for each frequency, which sums up all samples in constant space.
"""

import cv2
import numpy as np
from scipy import fft

from activemem_vision.geometry import Array

_PEAK_WIDTH = 1 / 14
_PENALTY_CENTRE, _PENALTY_EDGE = 3e-4, 7e-3
_FIRST_STEPS, _LATER_STEPS = 40, 4


class CorrelationFilter:
    """`extent` is the object's width and height in cells. An object that has not moved peaks at the middle cell."""

    def __init__(self, features: Array, extent: tuple[float, float], prior_share: float) -> None:
        self._shape = rows, columns = features.shape[1:]
        self._extent, self._prior_share = extent, prior_share
        self._window = np.outer(np.hanning(rows + 2)[1:-1], np.hanning(columns + 2)[1:-1]).astype(np.float32)
        down, across = np.ogrid[:rows, :columns]
        distance = np.hypot(down - rows // 2, across - columns // 2) / (_PEAK_WIDTH * np.sqrt(np.prod(extent)))
        self._wanted = fft.rfft2(fft.ifftshift(np.exp(-0.5 * distance**2)).astype(np.float32))
        down, across = down - (rows - 1) / 2, across - (columns - 1) / 2
        reach = (down * 2 / extent[1]) ** 2 + (across * 2 / extent[0]) ** 2
        penalty = (rows * columns * (_PENALTY_CENTRE + _PENALTY_EDGE * np.minimum(reach, 4))) ** 2
        self._penalty = penalty.astype(np.float32)
        self._on_object = (abs(down) < extent[1] / 2 + 0.6) & (abs(across) < extent[0] / 2 + 0.6)
        self._first = self._sample(self.spectrum(features))
        self._covariance, self._target = (part.copy() for part in self._first)
        self._filter = np.zeros_like(self._target)
        self._solve(_FIRST_STEPS)
        self._prior = self._core = self._cut_out()

    def spectrum(self, features: Array) -> Array:
        return np.asarray(fft.rfft2(features * self._window))

    def respond(self, spectrum: Array) -> Array:
        """Three maps: of the whole filter, of its part on the object, and of that part as the first view made it.

        The surroundings help to place the object, but they stay when it is taken away, so they prove nothing.
        """
        products = [(spectrum * each.conj()).sum(axis=0) for each in (self._filter, self._core, self._prior)]
        return np.asarray(fft.fftshift(fft.irfft2(np.array(products), self._shape), axes=(1, 2)))

    def scan(self, features: Array) -> Array:
        """The response at each cell of a map of any size, with the object's centre at that cell's top left corner."""
        kernel = fft.irfft2(self._filter, self._shape) * self._window
        left, top = (
            max(int(side / 2 - 0.6 * span), 0) for side, span in zip(self._shape[::-1], self._extent, strict=True)
        )
        kernel = kernel[:, top : self._shape[0] - top, left : self._shape[1] - left]
        pairs = zip(features, kernel, strict=True)
        return np.asarray(sum(cv2.filter2D(plane, -1, taps, borderType=cv2.BORDER_CONSTANT) for plane, taps in pairs))

    def learn(self, features: Array, rate: float) -> None:
        """`features` has the object in its middle."""
        sample = self._sample(self.spectrum(features))
        for kept, new, first in zip((self._covariance, self._target), sample, self._first, strict=True):
            kept *= 1 - rate
            kept += rate * (1 - self._prior_share) * new
            kept += rate * self._prior_share * first
        self._solve(_LATER_STEPS)
        self._core = self._cut_out()

    def _cut_out(self) -> Array:
        return np.asarray(fft.rfft2(fft.irfft2(self._filter, self._shape) * self._on_object))

    def _sample(self, spectrum: Array) -> tuple[Array, Array]:
        return spectrum[:, None] * spectrum.conj(), spectrum * self._wanted.conj()

    def _apply(self, candidate: Array) -> Array:
        penalised = fft.rfft2(fft.irfft2(candidate, self._shape) * self._penalty)
        return np.asarray((self._covariance * candidate).sum(axis=1) + penalised)

    def _solve(self, steps: int) -> None:
        """Preconditioned conjugate gradients, from the last solution."""
        power = np.einsum("iijk->ijk", self._covariance).real
        scale = 1 / (0.5 * power + 0.5 * power.mean(axis=0) + 0.2 * self._penalty.mean())
        residual = self._target - self._apply(self._filter)
        direction, previous = np.zeros_like(residual), 1.0
        for _ in range(steps):
            step = residual * scale
            fit = _dot(residual, step)
            if fit < 1e-12:
                return
            direction = step + fit / previous * direction
            applied = self._apply(direction)
            length = fit / _dot(direction, applied)
            self._filter += length * direction
            residual -= length * applied
            previous = fit


def _dot(first: Array, second: Array) -> float:
    """The inner product of two half spectra, whose inner columns stand for two each."""
    ends = np.s_[..., :: first.shape[-1] - 1]
    return float(2 * np.vdot(first, second).real - np.vdot(first[ends], second[ends]).real)


def summit(values: Array, index: int) -> float:
    """The position of the peak at `index`, between samples, by a parabola."""
    if not 0 < index < len(values) - 1:
        return float(index)
    before, at, after = (float(value) for value in values[index - 1 : index + 2])
    bend = before - 2 * at + after
    return index + (min(max(0.5 * (before - after) / bend, -0.5), 0.5) if bend < 0 else 0.0)
