"""Registers depth: gives one camera's depth image as another camera would have measured it."""

import cv2
import numpy as np

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array
from activemem_vision.geometry.calibration import Calibration

_WIDEST_SLOPE = 3.0
"""Of a ray against the axis, about 72°. A fisheye's rim beyond that gets no depth."""
_SEEN_THROUGH = 0.97
"""A point whose inverse depth is below this share of its surroundings' is seen through a crack in them."""
_CRACK = np.ones((3, 3), np.uint8)


class Registration:
    """Points are drawn, the nearest on top, into an ideal camera at the target's place.

    Its pixels are no finer than the depth camera's, so a surface leaves only thin cracks, which are closed. What the
    depth camera could not see stays unknown. The target's own pixels, with their distortion, then look up that image.
    """

    def __init__(self, source: Calibration, target: Calibration) -> None:
        self._rays = np.moveaxis(_slopes(source), -1, 0).reshape(2, -1).copy()
        self._focal_px = min(source.left.intrinsics.fx, target.left.intrinsics.fx)
        ideal = _slopes(target) * self._focal_px
        if np.isnan(ideal).all():
            raise InputError("by their calibration, no pixel of the pictures looks ahead")
        self._corner = np.nanmin(ideal, axis=(0, 1)) - 2
        self._width, self._height = (np.nanmax(ideal, axis=(0, 1)) - self._corner + 3).astype(int).tolist()
        self._lookup = np.rint(np.nan_to_num(ideal - self._corner, nan=-1)).astype(np.int16)

    def apply(self, depth_mm: Array, target_from_source: Array) -> Array:
        """16-bit millimetres along each camera's z, and 0 where unknown. The motion is in metres."""
        depth_m = np.where(depth_mm > 0, depth_mm * np.float32(0.001), np.float32("nan")).ravel()
        across, down = self._rays
        x, y, z = ((a * across + b * down + c) * depth_m + shift for a, b, c, shift in target_from_source[:3].tolist())
        nearness = 1 / np.where(z > 1e-3, z, np.float32("nan"))
        column = np.rint(x * nearness * self._focal_px - self._corner[0])
        row = np.rint(y * nearness * self._focal_px - self._corner[1])
        seen = (column >= 0) & (column < self._width) & (row >= 0) & (row < self._height)
        drawn = np.zeros((self._height, self._width), np.float32)
        np.maximum.at(
            drawn.ravel(), row[seen].astype(np.intp) * self._width + column[seen].astype(np.intp), nearness[seen]
        )
        closed = cv2.morphologyEx(drawn, cv2.MORPH_CLOSE, _CRACK)
        drawn = np.where(drawn < _SEEN_THROUGH * closed, closed, drawn)
        millimetres = np.where(drawn > 1 / 65, 1000 / np.maximum(drawn, 1 / 65) + 0.5, 0).astype(np.uint16)
        return cv2.remap(millimetres, self._lookup, np.empty(0), cv2.INTER_NEAREST)


def _slopes(camera: Calibration) -> Array:
    """x / z and y / z of each pixel's ray, or NaN."""
    slopes = camera.left.rays(np.dstack(np.meshgrid(*map(np.arange, camera.size))).astype(float))[..., :2]
    return np.where(np.linalg.norm(slopes, axis=-1, keepdims=True) < _WIDEST_SLOPE, slopes, np.nan).astype(np.float32)
