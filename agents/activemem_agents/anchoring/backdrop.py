"""Relates two frames of a camera that has no pose, so that a nudged or hand-held camera moves no object."""

from dataclasses import dataclass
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
_STEADY_PX = 2
"""In the small copy: a homography that takes no corner farther than this shows a camera that stood."""

Size = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Motion:
    """From one frame's pixels to a later one's. A camera that `stood` may still have changed its resolution."""

    homography: Array
    stood: bool


STILL = Motion(np.eye(3), stood=True)


class Backdrop:
    """A small grey copy of a frame."""

    def __init__(self, image: Array) -> None:
        self._grey = cv2.cvtColor(cv2.resize(image, _SIZE, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2GRAY)
        self._size = image.shape[1], image.shape[0]
        self._small_from_full = np.diag([_SIZE[0] / image.shape[1], _SIZE[1] / image.shape[0], 1])
        self._motions: WeakKeyDictionary[Backdrop, Motion | None] = WeakKeyDictionary()

    def motion_since(self, earlier: "Backdrop") -> Motion | None:
        """`STILL` itself if the camera stood and kept its resolution, and None if the two share no view."""
        if earlier not in self._motions:
            resized = None if self._size == earlier._size else self._resizing(earlier)
            self._motions[earlier] = STILL if self.is_framed_like(earlier) else resized or self._register(earlier)
        return self._motions[earlier]

    def is_framed_like(self, earlier: "Backdrop") -> bool:
        """Whether each pixel looks at the same place in both."""
        return self._size == earlier._size and _agreement(self._grey, earlier._grey) is not None

    def _resizing(self, earlier: "Backdrop") -> Motion | None:
        """The change of resolution that best explains this frame, if the camera stood."""
        fits = []
        for homography in resizings(earlier._size, self._size):
            small = (self._small_from_full @ homography @ np.linalg.inv(earlier._small_from_full))[:2]
            shared = _cells(cv2.warpAffine(np.ones_like(earlier._grey), small, _SIZE)).min(axis=1) > 0
            then = cv2.warpAffine(earlier._grey, small, _SIZE, borderMode=cv2.BORDER_REPLICATE)
            if shared.mean() > _LEAST_SPREAD and (share := _agreement(self._grey, then, shared)) is not None:
                fits.append((share, homography))
        return Motion(max(fits, key=lambda fit: fit[0])[1], stood=True) if fits else None

    @cached_property
    def _features(self) -> tuple[Array, Array | None]:
        points, descriptors = cv2.ORB.create(600, edgeThreshold=16, fastThreshold=10).detectAndCompute(self._grey, None)
        return np.array([point.pt for point in points], np.float32), descriptors

    def _register(self, earlier: "Backdrop") -> Motion | None:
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
        corners = np.array([[(0, 0), (_SIZE[0], 0), (0, _SIZE[1]), _SIZE]], float)
        if (
            self._size == earlier._size
            and abs(cv2.perspectiveTransform(corners, homography) - corners).max() < _STEADY_PX
        ):
            return STILL
        return Motion(np.linalg.inv(self._small_from_full) @ homography @ earlier._small_from_full, stood=False)


def resizings(earlier: Size, later: Size) -> list[Array]:
    """How cameras change their resolution, commonest first: sides cropped, top and bottom, stretched, not scaled."""
    across, down = later[0] / earlier[0], later[1] / earlier[1]
    return [
        np.array([[x, 0, (later[0] - x * earlier[0]) / 2], [0, y, (later[1] - y * earlier[1]) / 2], [0, 0, 1]])
        for x, y in dict.fromkeys([(down, down), (across, across), (across, down), (1, 1)])
    ]


def _cells(grey: Array) -> Array:
    rows, columns = _SIZE[1] // _CELL, _SIZE[0] // _CELL
    return grey.reshape(rows, _CELL, columns, _CELL).swapaxes(1, 2).reshape(rows * columns, -1)


def _agreement(grey: Array, earlier: Array, shared: Array | slice = slice(None)) -> float | None:
    """The share of the textured cells that are as they were, or None if the camera cannot have stood."""
    now, then = (_cells(cv2.GaussianBlur(each.astype(np.float32), (0, 0), 1))[shared] for each in (grey, earlier))
    now, then = now - now.mean(axis=1, keepdims=True), then - then.mean(axis=1, keepdims=True)
    textured = np.maximum(now.std(axis=1), then.std(axis=1)) > _FLAT
    same = (now * then).mean(axis=1) > 0.9 * now.std(axis=1) * then.std(axis=1)
    share = float(same[textured].mean()) if textured.any() else 1
    return share if (textured & ~same).mean() < 0.15 or share > 0.35 else None


def carry(motion: Motion, box: Box) -> Box:
    """Where a motion takes a box."""
    x, y, width, height = box
    middles = [[x, y + height / 2], [x + width, y + height / 2], [x + width / 2, y], [x + width / 2, y + height]]
    left, right, top, bottom = moved = cv2.perspectiveTransform(np.array([middles], float), motion.homography)[0]
    width, height = max(float(np.linalg.norm(right - left)), 1), max(float(np.linalg.norm(bottom - top)), 1)
    x, y = moved.mean(axis=0).tolist()
    return x - width / 2, y - height / 2, width, height
