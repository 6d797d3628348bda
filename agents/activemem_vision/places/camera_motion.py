"""Relates two frames of a camera that has no pose, so that a nudged or hand-held camera moves no object."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from activemem_vision.features.keypoints import match, root_sift, sift
from activemem_vision.geometry import Array, Box, Size, centred, crop, mapped
from activemem_vision.media.pixels import grey_of, resized, resized_mask, tiles

_SIZE, _CELL = (320, 240), 20
_FLAT = 1.5
"""The grey levels' deviation in a cell, under which it shows only noise."""
_FEWEST_CELLS, _STILL_SHARE = 12, 0.2
"""Once the camera has moved, next to no cell with texture is as it was."""
_FINE = 1.5
"""Features are found at this multiple of `_SIZE`, where the grain of a bare table still shows."""
_FEWEST_MATCHES, _NEAREST_MATCHES = 10, 60
_NEAR = 0.2
"""In widths of the frame: half the fewest matches must lie this near to a place, or its parallax is not known."""
_LEAST_SHARED = 0.12
_LEAST_CLEAR = 0.4
"""The share of the frame that is kept, however many people and objects there are."""
_STEADY_PX = 2
"""In the small copy: features that have moved less than this show a camera that stood."""
_SAME_PART = 0.8
"""A correlation."""

_WHOLE = np.array([0, 0, *_SIZE])


@dataclass(frozen=True, eq=False)
class CameraMotion:
    """From one frame's pixels to a later one's. A camera that `stood` may still have changed its resolution."""

    homography: Array
    stood: bool


STILL = CameraMotion(np.eye(3), stood=True)


class Background:
    """A small grey copy of a frame. `foreground` has the boxes of what may move by itself.

    If only the part `known` of it was kept, the camera has stood for as long as that part looks the same.
    """

    def __init__(self, image: Array, foreground: Iterable[Box] = (), known: Box | None = None) -> None:
        self._known = known
        self._fine = grey_of(resized(image, [round(side * _FINE) for side in _SIZE]))
        self._grey = resized(self._fine, _SIZE)
        self._detail = _detail(self._grey)
        self._foreground = [np.multiply(box, np.tile(np.divide(_SIZE, image.shape[1::-1]), 2)) for box in foreground]
        self._size = image.shape[1], image.shape[0]
        self._small_from_full = np.diag([_SIZE[0] / image.shape[1], _SIZE[1] / image.shape[0], 1])
        self._standing: WeakKeyDictionary[Background, CameraMotion | None] = WeakKeyDictionary()
        self._motions: WeakKeyDictionary[Background, dict[Box | None, CameraMotion | None]] = WeakKeyDictionary()
        self._matched: WeakKeyDictionary[Background, tuple[Array, Array]] = WeakKeyDictionary()

    def motion_since(self, earlier: "Background", place: Box | None = None) -> CameraMotion | None:
        """`STILL` itself if the camera stood and kept its resolution, and None if the two share no view.

        Near things move more than far ones, so the motion holds only round `place`, a box in the earlier frame.
        """
        known = self._motions.setdefault(earlier, {})
        if place not in known:
            known[place] = self.standing_since(earlier) or self._register(earlier, place)
        return known[place]

    def standing_since(self, earlier: "Background") -> CameraMotion | None:
        """The same, but None if the camera has moved at all."""
        if earlier not in self._standing:
            if self._size != earlier._size:
                self._standing[earlier] = self._resizing(earlier)
            elif earlier._known:
                x, y, width, height = np.multiply(earlier._known, np.tile(np.divide(_SIZE, self._size), 2)) * _FINE
                now, then = (crop(each._fine, (x, y, width, height), -0.05) for each in (self, earlier))
                same = now.size and cv2.matchTemplate(now, then, cv2.TM_CCOEFF_NORMED).item() > _SAME_PART
                self._standing[earlier] = STILL if same else None
            else:
                clear = tiles(self._clear & earlier._clear, _CELL).min(axis=1) > 0
                stood = _agreement(self._detail, earlier._detail, clear=clear) is not None
                self._standing[earlier] = STILL if stood else None
        return self._standing[earlier]

    @cached_property
    def _clear(self) -> Array:
        """Smallest first, since the box of a whole person is mostly background, and is the first to be given up."""
        clear = np.ones_like(self._grey)
        for box in sorted(self._foreground, key=lambda box: box[2:].prod()):
            without = cv2.rectangle(clear.copy(), np.rint(box.clip(-1e4, 1e4)).astype(int).tolist(), 0, cv2.FILLED)
            clear = without if without.mean() > _LEAST_CLEAR else clear
        return clear

    def _resizing(self, earlier: "Background") -> CameraMotion | None:
        """The change of resolution that best explains this frame, if the camera stood."""
        fits = []
        for homography in resizings(earlier._size, self._size):
            small = (self._small_from_full @ homography @ np.linalg.inv(earlier._small_from_full))[:2]
            shared = tiles(cv2.warpAffine(np.ones_like(earlier._grey), small, _SIZE), _CELL).min(axis=1) > 0
            then = cv2.warpAffine(earlier._grey, small, _SIZE, borderMode=cv2.BORDER_REPLICATE)
            if shared.mean() > _LEAST_SHARED and (share := _agreement(self._detail, _detail(then), shared)) is not None:
                fits.append((share, homography))
        return CameraMotion(max(fits, key=lambda fit: fit[0])[1], stood=True) if fits else None

    @cached_property
    def _features(self) -> tuple[Array, Array]:
        detail = self._fine - cv2.GaussianBlur(self._fine.astype(np.float32), (0, 0), 6)
        even = detail / (np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 10)) + _FLAT)
        mask = resized_mask(self._clear, self._fine.shape[::-1])
        points, descriptors, _ = sift((128 + 50 * even).clip(0, 255).astype(np.uint8), 1000, mask)
        return points.astype(np.float32) / _FINE, descriptors.astype(np.uint8)

    @property
    def feature_count(self) -> int:
        return len(self._features[0])

    def shares_features(self, earlier: "Background") -> bool:
        """Noise has features too, but none that a second frame shows again."""
        return self._register(earlier, None) is not None

    def likeness(self, other: "Background") -> float:
        """The correlation of two thumbnails: a cheap guess at how much of their views they share."""
        return float(self._thumbnail @ other._thumbnail)

    @cached_property
    def _thumbnail(self) -> Array:
        levels = resized(self._grey, (8, 6)).ravel().astype(float)
        return np.asarray((levels - levels.mean()) / (np.linalg.norm(levels - levels.mean()) + 1))

    def features(self) -> Array:
        """In the frame's own pixels."""
        return np.asarray((self._features[0] * _FINE + 0.5) / _FINE / np.diag(self._small_from_full)[:2] - 0.5)

    def pairs(self, earlier: "Background") -> tuple[Array, Array]:
        """The rows of `features` that match, there and here."""
        if earlier not in self._matched:
            self._matched[earlier] = match(root_sift(earlier._features[1]), root_sift(self._features[1]))[:2]
        return self._matched[earlier]

    def _matches(self, earlier: "Background") -> tuple[Array, Array]:
        there, here = self.pairs(earlier)
        return earlier._features[0][there], self._features[0][here]

    def _register(self, earlier: "Background", place: Box | None) -> CameraMotion | None:
        source, target = self._matches(earlier)
        x, y, width, height = np.multiply(place, np.tile(np.diag(earlier._small_from_full)[:2], 2)) if place else _WHOLE
        gaps = np.linalg.norm(source - source.clip((x, y), (x + width, y + height)), axis=1)
        nearest = np.argsort(gaps, kind="stable")[: _NEAREST_MATCHES if place else None]
        if len(nearest) < _FEWEST_MATCHES:
            return None
        affine, agree = cv2.estimateAffine2D(source[nearest], target[nearest], ransacReprojThreshold=2)
        inliers = nearest[agree.ravel() > 0]
        if len(inliers) < max(_FEWEST_MATCHES, len(nearest) / 4) or not 0.2 < np.linalg.det(affine[:, :2]) < 5:
            return None
        if gaps[inliers[_FEWEST_MATCHES // 2]] > _NEAR * _SIZE[0]:
            return None
        shift_px = np.quantile(np.linalg.norm(target[inliers] - source[inliers], axis=1), 0.8)
        if self._size == earlier._size and shift_px < _STEADY_PX:
            return STILL
        homography = np.linalg.inv(self._small_from_full) @ np.vstack([affine, (0, 0, 1)]) @ earlier._small_from_full
        return CameraMotion(homography, stood=False)


def resizings(earlier: Size, later: Size) -> list[Array]:
    """How cameras change their resolution, commonest first: sides cropped, top and bottom, stretched, not scaled."""
    across, down = later[0] / earlier[0], later[1] / earlier[1]
    return [
        np.array([[x, 0, (later[0] - x * earlier[0]) / 2], [0, y, (later[1] - y * earlier[1]) / 2], [0, 0, 1]])
        for x, y in dict.fromkeys([(down, down), (across, across), (across, down), (1, 1)])
    ]


def _detail(grey: Array) -> Array:
    """Without the noise, and without the slow gradients that shadows make."""
    levels = grey.astype(np.float32)
    return np.asarray(cv2.GaussianBlur(levels, (0, 0), 1) - cv2.GaussianBlur(levels, (0, 0), 4))


def _agreement(detail: Array, earlier: Array, shared: Array | bool = True, clear: Array | bool = True) -> float | None:
    """The share of the textured cells that are as they were, or None if the camera cannot have stood."""
    now, then = (cells - cells.mean(axis=1, keepdims=True) for cells in (tiles(detail, _CELL), tiles(earlier, _CELL)))
    textured = (np.maximum(now.std(axis=1), then.std(axis=1)) > _FLAT) & shared
    same = (now * then).mean(axis=1) > 0.85 * now.std(axis=1) * then.std(axis=1)
    share = float(same[textured].mean()) if textured.any() else 1
    if (textured & clear).sum() >= _FEWEST_CELLS:
        return share if max(share, same[textured & clear].mean()) > _STILL_SHARE else None
    # Against a bare background, a small change is more likely an object's than the camera's.
    return share if (textured & ~same).mean() < 0.15 or share > _STILL_SHARE else None


def carry(motion: CameraMotion, box: Box) -> Box:
    """Where a motion takes a box."""
    x, y, width, height = box
    middles = [[x, y + height / 2], [x + width, y + height / 2], [x + width / 2, y], [x + width / 2, y + height]]
    left, right, top, bottom = moved = mapped(motion.homography, np.array(middles))
    width, height = max(float(np.linalg.norm(right - left)), 1), max(float(np.linalg.norm(bottom - top)), 1)
    x, y = moved.mean(axis=0).tolist()
    return centred(x, y, width, height)
