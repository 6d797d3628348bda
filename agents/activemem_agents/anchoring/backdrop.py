"""Relates two frames of a camera that has no pose, so that a nudged or hand-held camera moves no object."""

from functools import cached_property
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from activemem_agents.vision.geometry import Array, Box

_SIZE, _CELL = (320, 240), 20
_FLAT = 3.0
"""The grey levels' deviation in a cell, under which it shows only noise."""
_FEWEST_MATCHES, _LEAST_SPREAD = 15, 0.12
"""Matches that cover less of the image than this may all lie on one moving object."""
STILL = np.eye(3)


class Backdrop:
    """A small grey copy of a frame."""

    def __init__(self, image: Array) -> None:
        self._grey = cv2.cvtColor(cv2.resize(image, _SIZE, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2GRAY)
        self._small_from_full = np.diag([_SIZE[0] / image.shape[1], _SIZE[1] / image.shape[0], 1])
        self._motions: WeakKeyDictionary[Backdrop, Array | None] = WeakKeyDictionary()

    def motion_since(self, earlier: "Backdrop") -> Array | None:
        """The homography from its pixels to these: `STILL` itself if the camera stood, None if they share no view."""
        if earlier not in self._motions:
            same_size = np.array_equal(self._small_from_full, earlier._small_from_full)
            self._motions[earlier] = STILL if same_size and self._stood(earlier) else self._register(earlier)
        return self._motions[earlier]

    def _cells(self) -> Array:
        rows, columns = _SIZE[1] // _CELL, _SIZE[0] // _CELL
        smooth = cv2.GaussianBlur(self._grey.astype(np.float32), (0, 0), 1)
        cells = smooth.reshape(rows, _CELL, columns, _CELL).swapaxes(1, 2).reshape(rows * columns, -1)
        return np.asarray(cells - cells.mean(axis=1, keepdims=True))

    def _stood(self, earlier: "Backdrop") -> bool:
        now, then = self._cells(), earlier._cells()
        textured = np.maximum(now.std(axis=1), then.std(axis=1)) > _FLAT
        same = (now * then).mean(axis=1) > 0.9 * now.std(axis=1) * then.std(axis=1)
        return bool((textured & ~same).mean() < 0.15 or same[textured].mean() > 0.35)

    @cached_property
    def _features(self) -> tuple[Array, Array | None]:
        points, descriptors = cv2.ORB.create(600, edgeThreshold=16, fastThreshold=10).detectAndCompute(self._grey, None)
        return np.array([point.pt for point in points], np.float32), descriptors

    def _register(self, earlier: "Backdrop") -> Array | None:
        (source, described), (target, sought) = earlier._features, self._features
        if described is None or sought is None:
            return None
        matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(described, sought)
        if len(matches) < _FEWEST_MATCHES:
            return None
        source, target = source[[m.queryIdx for m in matches]], target[[m.trainIdx for m in matches]]
        homography, agree = cv2.findHomography(source, target, cv2.RANSAC, 3)
        if homography is None or agree.sum() < max(_FEWEST_MATCHES, len(matches) / 5):
            return None
        spread = cv2.contourArea(cv2.convexHull(target[agree.ravel() > 0])) / self._grey.size
        if spread < _LEAST_SPREAD or not 0.2 < np.linalg.det(homography[:2, :2]) < 5:
            return None
        return np.asarray(np.linalg.inv(self._small_from_full) @ homography @ earlier._small_from_full)


def carry(motion: Array, box: Box) -> Box:
    """Where a homography takes a box."""
    x, y, width, height = box
    middles = [[x, y + height / 2], [x + width, y + height / 2], [x + width / 2, y], [x + width / 2, y + height]]
    left, right, top, bottom = moved = cv2.perspectiveTransform(np.array([middles], float), motion)[0]
    width, height = max(float(np.linalg.norm(right - left)), 1), max(float(np.linalg.norm(bottom - top)), 1)
    x, y = moved.mean(axis=0).tolist()
    return x - width / 2, y - height / 2, width, height
