"""Three filters, each of which lowers the confidence of detections that break one assumption about a fixed camera.

Boxes are rows of `x, y, w, h`. Each `weigh` returns a factor from 0 to 1 for each box.
"""

from collections import deque

import cv2
import numpy as np

from activemem_vision.geometry import Array
from activemem_vision.media.pixels import scaled

_LEAST_SAMPLES = 40
_BACKGROUND_WIDTH_PX = 320
_BACKGROUND_MEMORY_S = 60.0
_TRAJECTORY_FRAMES = 4


def centres(boxes: Array) -> Array:
    return np.asarray(boxes[:, :2] + boxes[:, 2:4] / 2)


class GroundPlaneFilter:
    """Things of one kind that stand on a plane have a height that is linear in where their foot is in the image.

    That relation is fitted to confident detections, so the camera needs no calibration.
    """

    def __init__(self) -> None:
        self._samples: deque[Array] = deque(maxlen=1500)
        self._plane: Array | None = None
        self._spread = 0.0
        self._unfitted = 0

    def weigh(self, boxes: Array, scores: Array) -> Array:
        confident = boxes[scores > 0.8]
        self._samples.extend(confident)
        self._unfitted += len(confident)
        if self._unfitted >= _LEAST_SAMPLES:
            self._fit(np.array(self._samples))
        if self._plane is None:
            return np.ones(len(boxes))
        error = np.log(boxes[:, 3] / np.maximum(_feet(boxes) @ self._plane, 1))
        return np.asarray(1 / (1 + (error / (4 * self._spread)) ** 4))

    def _fit(self, boxes: Array) -> None:
        feet, heights, weights = _feet(boxes), boxes[:, 3], np.ones(len(boxes))
        self._unfitted = 0
        if feet[:, 1].std() < 0.25 * np.median(heights):  # all at one distance, which says nothing of others
            return
        for _ in range(5):
            self._plane = np.linalg.lstsq(feet * (weights / heights)[:, None], weights)[0]
            errors = feet @ self._plane / heights - 1
            self._spread = max(1.48 * float(np.median(abs(errors))), 0.06)
            weights = 1 / np.sqrt(1 + (errors / self._spread) ** 2)


def _feet(boxes: Array) -> Array:
    return np.column_stack([boxes[:, 0] + boxes[:, 2] / 2, boxes[:, 1] + boxes[:, 3], np.ones(len(boxes))])


class BackgroundFilter:
    """A mixture of Gaussians for each pixel (Stauffer and Grimson, 1999). What never changes is not a person."""

    def __init__(self) -> None:
        self._model = cv2.createBackgroundSubtractorMOG2(detectShadows=False)
        self._sums: Array | None = None
        self._scale, self._frames = 1.0, 0

    def see(self, image: Array | None, elapsed_s: float) -> None:
        """Without an image, this filter has no opinion on the frame."""
        self._sums = None
        if image is None:
            return
        self._frames += 1
        self._scale = min(_BACKGROUND_WIDTH_PX / image.shape[1], 1.0)
        small = scaled(image, self._scale)
        rate = min(max(elapsed_s / _BACKGROUND_MEMORY_S, 0.5 / self._frames), 1.0)
        moving = self._model.apply(small, learningRate=rate)
        if self._frames > 10:
            self._sums = cv2.integral(moving // 255)

    def foreground(self, boxes: Array) -> Array | None:
        """The share of each box that differs from the background."""
        if self._sums is None:
            return None
        corners = np.rint(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) * self._scale).astype(int)
        left, top, right, bottom = corners.clip(0, np.tile(np.array(self._sums.shape[::-1]) - 1, 2)).T
        sums = self._sums
        count = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        return np.asarray(count / np.maximum((right - left) * (bottom - top), 1))

    def weigh(self, boxes: Array) -> Array:
        # The floor lets a track go on when its person stands still, though none can start there.
        shares = self.foreground(boxes)
        return np.ones(len(boxes)) if shares is None else np.interp(shares, (0.02, 0.2), (0.5, 1))


class TrajectoryFilter:
    """A real thing leaves a tube in the volume of x, y and time; a false detection leaves a speck."""

    def __init__(self) -> None:
        self._past: deque[tuple[float, Array, Array]] = deque(maxlen=_TRAJECTORY_FRAMES)

    def weigh(self, boxes: Array, scores: Array, time_s: float) -> Array:
        support = np.array([self._support(box, time_s) for box in boxes])
        self._past.append((time_s, boxes, scores))
        return np.asarray(np.interp(support, (0, 0.6), (0.5, 1)))

    def _support(self, box: Array, time_s: float) -> float:
        """The mean confidence along the best straight line back in time, among those through an earlier detection."""
        here = box[:2] + box[2:] / 2
        past = [(time_s - then_s, centres(boxes) - here, scores) for then_s, boxes, scores in self._past if len(boxes)]
        if not past:
            return 0.0
        velocities = np.concatenate([offsets / age_s for age_s, offsets, _ in past])
        velocities = velocities[np.linalg.norm(velocities, axis=1) < 4 * box[2:].max()]
        total = np.zeros(len(velocities))
        for age_s, offsets, scores in past:
            misses = (velocities[:, None] * age_s - offsets) / (0.3 * box[2:])
            total += (scores * np.exp(-0.5 * (misses**2).sum(axis=2))).max(axis=1)
        return float(total.max(initial=0)) / _TRAJECTORY_FRAMES
