"""Makes pinhole pictures of a fisheye's or a stereo pair's. A pair also gets depth, by semi-global block matching."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from activemem_agents.camera.capture import Capture
from activemem_vision.geometry import Array, Size, camera_matrix, intrinsics_of, rays, rigid
from activemem_vision.geometry.calibration import Lens
from activemem_vision.media.pixels import grey_of, resized_mask, scaled

_COARSER, _RIM_PX = 4, 5
_DENSE, _DENSE_PX = 0.9, 61


@dataclass(frozen=True)
class RigSettings:
    widest_px: int = 640
    """Wider pairs are matched at this width. Time grows with its cube, and depth's error falls with it."""
    nearest_m: float = 0.35
    """Nothing nearer gets depth. Halving it doubles the time."""
    block_px: int = 5
    """Larger is smoother, and fattens what is in front."""
    uniqueness_percent: int = 8
    """By how much the best match must win. Higher leaves more holes and fewer errors."""


class Fisheye:
    """Gives the picture of a pinhole camera in the same pose and with the same focal length, which loses the rim."""

    def __init__(self, lens: Lens, size: Size) -> None:
        self.intrinsics = lens.intrinsics
        self._maps = lens.maps(camera_matrix(lens.intrinsics), size)

    def rectify(self, capture: Capture) -> Capture:
        depth_mm = None if capture.depth_mm is None else cv2.remap(capture.depth_mm, *self._maps, cv2.INTER_NEAREST)
        return replace(capture, image=cv2.remap(capture.image, *self._maps, cv2.INTER_LINEAR), depth_mm=depth_mm)


class Rig:
    def __init__(self, left: Lens, right: Lens, size: Size, settings: RigSettings = RigSettings()) -> None:
        shared = left.projection[:, :3]
        self.intrinsics = intrinsics_of(shared)
        self.baseline_m = right.offset_m - left.offset_m
        self._size = size
        self._raw_from_rectified = rigid(left.rectification.T, (0, 0, 0))
        # Both get the left camera's principal point, so that disparity is 0 at infinity.
        self._maps = [lens.maps(shared, size, lens.rectification) for lens in (left, right)]
        pixels = np.dstack(np.meshgrid(np.arange(size[0]), np.arange(size[1])))
        self._raw_depth_per_depth = rays(self.intrinsics, pixels) @ left.rectification[:, 2]
        self._scale = min(settings.widest_px / size[0], 1)
        self._disparity_at_1_m = self.intrinsics.fx * self._scale * self.baseline_m
        widest = min(self._disparity_at_1_m / settings.nearest_m, size[0] * self._scale / 2.5)
        self._fine = _Matcher(self._scale, widest, settings)
        self._coarse = _Matcher(self._scale / _COARSER, size[0] * self._scale / _COARSER / 2, settings)

    def rectify(self, capture: Capture) -> Capture:
        """As the rectified left camera sees it. Depth that was measured is preferred to depth from the pair."""
        assert capture.right is not None
        left, right = (
            cv2.remap(image, *maps, cv2.INTER_LINEAR)
            for image, maps in zip((capture.image, capture.right), self._maps, strict=True)
        )
        if capture.depth_mm is None:
            depth = self._match(grey_of(left), grey_of(right))
        else:
            depth = cv2.remap(capture.depth_mm, *self._maps[0], cv2.INTER_NEAREST) / self._raw_depth_per_depth
        pose = None if capture.world_from_camera is None else capture.world_from_camera @ self._raw_from_rectified
        depth_mm = np.where(depth < 65535, depth + 0.5, 0).astype(np.uint16)
        return replace(capture, image=left, right=right, depth_mm=depth_mm, world_from_camera=pose)

    def _match(self, left: Array, right: Array) -> Array:
        disparity, margin = self._fine.match(left, right), self._fine.disparities
        known = (disparity >= 1) & (disparity < margin - 1)
        # What the right camera cannot see gets some wrong match. That band is as wide as the disparity beside it.
        beside = np.sort(disparity[:, margin : margin + 16], axis=1)[:, 12:13]
        known &= np.arange(disparity.shape[1]) > np.maximum(disparity, np.where(beside > 0, beside + 2, margin))
        # A pattern that repeats may seem near as well. But wrong matches come in scraps, and its own have no gaps.
        is_dense = cv2.blur(known.astype(np.float32), (_DENSE_PX, _DENSE_PX)) > _DENSE
        known &= is_dense | (resized_mask(self._too_near(left, right), disparity.shape[::-1]) == 0)
        depth = np.where(known, 1000 * self._disparity_at_1_m / np.maximum(disparity, 1), 0).astype(np.float32)
        return cv2.resize(depth, self._size, interpolation=cv2.INTER_NEAREST_EXACT)

    def _too_near(self, left: Array, right: Array) -> Array:
        """What is beyond the fine search gets a wrong match there. A small picture can be searched far enough."""
        disparity = self._coarse.match(left, right)
        near = disparity * _COARSER >= self._fine.disparities - 1
        # Where a near thing reaches the rim of the right picture, that shows nothing to the left of it.
        at_rim = near & (np.arange(near.shape[1]) - disparity < _RIM_PX)
        near |= np.logical_or.accumulate(at_rim[:, ::-1], axis=1)[:, ::-1]
        return cv2.dilate(near.astype(np.uint8), np.ones((3, 3)))


class _Matcher:
    """At one scale, in whose pixels it counts."""

    def __init__(self, scale: float, widest_px: float, settings: RigSettings) -> None:
        self._scale, self.disparities = scale, max(round(widest_px / 16), 1) * 16
        self._matcher = cv2.StereoSGBM.create(
            numDisparities=self.disparities,
            blockSize=settings.block_px,
            P1=8 * settings.block_px**2,
            P2=64 * settings.block_px**2,
            disp12MaxDiff=1,
            uniquenessRatio=settings.uniqueness_percent,
            speckleWindowSize=120,
            speckleRange=1,
            mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
        )

    def match(self, left: Array, right: Array) -> Array:
        """Of grey pictures. Negative where it finds nothing."""
        margin = self.disparities  # SGBM leaves a band this wide empty on the left, so it is given a spare one
        greys = (scaled(grey, self._scale) for grey in (left, right))
        padded = (cv2.copyMakeBorder(grey, 0, 0, margin, 0, cv2.BORDER_REPLICATE) for grey in greys)
        return self._matcher.compute(*padded)[:, margin:].astype(np.float32) / 16
