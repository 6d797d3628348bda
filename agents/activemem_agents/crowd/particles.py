"""One thing's place and velocity, as a cloud of particles."""

import numpy as np

from activemem_vision.geometry import Array

_COUNT = 300
# In the thing's own sizes (the root of its box's area) and seconds:
_FIRST_SPEED = 1.5
_ACCELERATION = 0.9
_JITTER = 0.03
_DETECTION_ERROR = 0.12


class Particles:
    def __init__(self, box: Array, random: np.random.Generator) -> None:
        self._random, self._sides = random, box[2:].copy()
        self._places = box[:2] + box[2:] / 2 + self._noise(_DETECTION_ERROR)
        self._velocities = self._noise(_FIRST_SPEED)

    @property
    def box(self) -> Array:
        return np.concatenate([self._places.mean(axis=0) - self._sides / 2, self._sides])

    def predict(self, elapsed_s: float) -> None:
        self._velocities += self._noise(_ACCELERATION * elapsed_s**0.5)
        self._places += self._velocities * elapsed_s + self._noise(_JITTER)

    def likelihood(self, box: Array) -> float:
        """Of a detection, up to 1."""
        resized = np.log(box[3] / self._sides[1]) / 0.25
        return float(self._weights(box).mean() * np.exp(-0.5 * resized**2))

    def correct(self, box: Array) -> None:
        weights = np.cumsum(self._weights(box) + 1e-300)
        chosen = np.searchsorted(weights, (np.arange(_COUNT) + self._random.random()) / _COUNT * weights[-1])
        self._places, self._velocities = self._places[chosen], self._velocities[chosen]
        self._sides += 0.3 * (box[2:] - self._sides)

    def _weights(self, box: Array) -> Array:
        """Student's t, as a detector's box is sometimes far off."""
        squared = ((self._places - box[:2] - box[2:] / 2) ** 2).sum(axis=1) / (_DETECTION_ERROR**2 * self._sides.prod())
        return np.asarray((1 + squared / 6) ** -4)

    def _noise(self, sizes: float) -> Array:
        return self._random.normal(0, sizes * np.sqrt(self._sides.prod()), (_COUNT, 2))
