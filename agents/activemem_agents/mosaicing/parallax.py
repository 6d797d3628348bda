"""Tells what is off a plane without depth: laid on the plane, it shifts between views from two places."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from activemem_agents.mosaicing.comparison import despeckled, grown
from activemem_agents.mosaicing.decomposition import Patch, PosedCamera
from activemem_agents.mosaicing.settings import MosaicSettings
from activemem_vision.geometry import Array, mapped, plane_frame, scaling
from activemem_vision.media.pixels import grey_of, resized, resized_mask

_PX_PER_ELEMENT = 2
"""Flow is measured at this multiple of a patch's grid."""
_NOISE_PX = 1.0
_POSE_ERROR_PX = 5.0
_STALE_S = 5.0
"""An older picture may show another scene."""


@dataclass(frozen=True)
class _PosedImage:
    camera: PosedCamera
    picture: Array
    time_s: float


class Parallax:
    """One for each camera. While it stays in one place, what it last found holds."""

    def __init__(self, settings: MosaicSettings) -> None:
        self._settings = settings
        self._reference: _PosedImage | None = None
        self._off: _PosedImage | None = None

    @property
    def has_measured(self) -> bool:
        return self._off is not None

    def filter(self, patch: Patch, camera: PosedCamera, image: Array, time_s: float) -> list[Patch]:
        """What is left of the patch."""
        size = _PX_PER_ELEMENT * camera.grid[0], _PX_PER_ELEMENT * camera.grid[1]
        now, before = _PosedImage(camera, resized(grey_of(image), size), time_s), self._reference
        centre = patch.points.mean(axis=0)
        if before is None or before.camera.size != camera.size or abs(time_s - before.time_s) > _STALE_S:
            self._reference = now
        elif np.linalg.norm(before.camera.position - camera.position) >= self._settings.baseline_m:
            self._reference, self._off = now, replace(now, picture=self._measure(now, before, centre, patch.normal))
        if self._off is None:
            return [patch]
        # What has come into view since waits for the next measurement, unless the camera only turns.
        unknown = abs(time_s - self._off.time_s) < _STALE_S
        off = cv2.warpPerspective(
            self._off.picture,
            _homography(self._off.camera, camera, centre, patch.normal, 1),
            camera.grid,
            flags=cv2.INTER_NEAREST,
            borderValue=(float(unknown),),
        )
        kept = patch.mask & (off == 0)
        elements = mapped(_projection(camera, 1), patch.points).round().astype(int).clip(0, np.array(camera.grid) - 1)
        points = patch.points[kept[elements[:, 1], elements[:, 0]]]
        return [replace(patch, mask=kept, points=points)] if len(points) > 20 else []

    def _measure(self, now: _PosedImage, before: _PosedImage, centre: Array, normal: Array) -> Array:
        """On the grid, 1 for what is off the plane, or was out of view before."""
        size, grid = now.picture.shape[::-1], now.camera.grid
        on_plane, raised = (
            _homography(now.camera, before.camera, centre + height_m * normal, normal, _PX_PER_ELEMENT)
            for height_m in (0, self._settings.flat_m)
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        shared = cv2.warpPerspective(np.full_like(before.picture, 255), on_plane, size, flags=flags) == 255
        laid = np.where(shared, cv2.warpPerspective(before.picture, on_plane, size, flags=flags), now.picture)
        follower = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        follower.setFinestScale(0)
        flow = follower.calc(now.picture, laid, np.zeros((*laid.shape, 2), np.float32))
        pixels = np.dstack(np.meshgrid(np.arange(size[0]), np.arange(size[1])))
        flow = flow - _error_of_pose(now.picture, flow, shared, pixels)
        allowed_px = np.linalg.norm(mapped(np.linalg.pinv(on_plane) @ raised, pixels) - pixels, axis=2)
        off = (np.linalg.norm(flow, axis=2) > np.maximum(allowed_px, _NOISE_PX)) | ~shared
        off = resized_mask(off, grid)
        return (~despeckled(~grown(despeckled(off), 3))).astype(np.uint8)


def _error_of_pose(picture: Array, flow: Array, shared: Array, pixels: Array) -> Array:
    """The part of the flow that the plane itself has: the slight affine motion that most corners share."""
    slight = shared & (np.linalg.norm(flow, axis=2) < _POSE_ERROR_PX)
    corners = cv2.goodFeaturesToTrack(picture, 400, 0.002, 6, mask=slight.astype(np.uint8))
    if corners is None or len(corners) < 20:
        return np.zeros(2)
    x, y = corners[:, 0].astype(int).T
    motion, _ = cv2.estimateAffine2D(corners[:, 0], corners[:, 0] + flow[y, x], ransacReprojThreshold=_NOISE_PX / 2)
    return np.zeros(2) if motion is None else np.asarray(pixels @ motion[:, :2].T + motion[:, 2] - pixels)


def _projection(camera: PosedCamera, px_per_element: int) -> Array:
    """From the world onto a multiple of the camera's grid."""
    x, y = (px_per_element * elements / pixels for elements, pixels in zip(camera.grid, camera.size, strict=True))
    return np.asarray(scaling(x, y) @ camera.projection)


def _homography(source: PosedCamera, target: PosedCamera, centre: Array, normal: Array, px_per_element: int) -> Array:
    """`target_from_source`, for what lies on the plane."""
    world_from_plane = plane_frame(centre, normal)[:, [0, 1, 3]]
    first, second = (_projection(camera, px_per_element) @ world_from_plane for camera in (source, target))
    return np.asarray(second @ np.linalg.pinv(first))
