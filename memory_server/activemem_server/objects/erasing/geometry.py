"""Where a box or a ball falls in a picture or on a plane."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from activemem_schemas.kinds.cameras import Intrinsics, Placement

Array = NDArray[Any]

_TURN = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_TURN), np.sin(_TURN)])
_NEAREST_M = 0.02
_WIDEST = 20
"""The tangent of a ray's angle. Undoing a distortion that is nonsense would go beyond any bound."""
_BOX_MARGIN, _BOX_MARGIN_PX = 0.15, 4
"""A detector's box may cut off a handle or a rim."""


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def corners(self) -> Array:
        return np.asarray(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * self[2:] + self[:2])

    def overlap(self, other: "Box") -> float:
        """Intersection over union."""
        width = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        height = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        shared = max(width, 0) * max(height, 0)
        return shared / (self.width * self.height + other.width * other.height - shared)


EVERYWHERE = Box(-1e5, -1e5, 2e5, 2e5)


@dataclass(frozen=True, eq=False)
class Region:
    """Two polygons, in pixels: where the object may be, and where it is if all is as measured."""

    margin: Array
    core: Array | None = None
    box: Box | None = None

    @classmethod
    def of(cls, box: Box, slack: float = 1) -> "Region":
        if box == EVERYWHERE:
            return cls(box.corners)
        pad = slack * (_BOX_MARGIN * max(box.width, box.height) + _BOX_MARGIN_PX)
        return cls(Box(box.x - pad, box.y - pad, box.width + 2 * pad, box.height + 2 * pad).corners, box.corners, box)

    def mapped(self, homography: Array) -> "Region":
        points = np.pad(self.margin, ((0, 0), (0, 1)), constant_values=1) @ homography.T
        return Region(points[:, :2] / points[:, 2:]) if points[:, 2].min() > 0 else Region.of(EVERYWHERE)


class Ball(NamedTuple):
    """Holds the object. `margin_m` allows for the errors of its position and of poses."""

    world: str
    centre: tuple[float, ...]
    radius_m: float
    margin_m: float

    def on_plane(self, world_from_plane: Array) -> Region | None:
        """Its footprint in the plane's coordinates, if it touches the plane."""
        local = (np.array(self.centre) - world_from_plane[:3, 3]) @ world_from_plane[:3, :3]
        reach_m = self.radius_m + self.margin_m
        return Region(local[:2] + reach_m * _CIRCLE) if abs(local[2]) < reach_m else None


class Viewpoint:
    """A calibrated camera with a pose."""

    def __init__(self, intrinsics: Intrinsics, placement: Placement) -> None:
        self.world = placement.world
        pose = np.reshape(placement.world_from_camera, (4, 4))
        self._rotation, self.position = pose[:3, :3], pose[:3, 3]
        self._focal, self._centre = np.array([intrinsics.fx, intrinsics.fy]), np.array([intrinsics.cx, intrinsics.cy])
        self._distortion = (*intrinsics.distortion, *[0.0] * 8)[:8]

    def region_of(self, ball: Ball) -> Region | None:
        centre = (np.array(ball.centre) - self.position) @ self._rotation
        margin = self._outline(centre, ball.radius_m + ball.margin_m)
        return None if margin is None else Region(margin, self._outline(centre, ball.radius_m))

    def along(self, box: Box, near_m: float, far_m: float) -> list[Ball]:
        """Balls that fill the rays through a box, between two distances."""
        wanted = ideal = (np.array(box[:2]) + np.array(box[2:]) / 2 - self._centre) / self._focal
        for _ in range(8):
            ideal = np.nan_to_num(ideal + wanted - self._distorted(ideal[None])[0]).clip(-_WIDEST, _WIDEST)
        ray = self._rotation @ [*ideal, 1] / np.linalg.norm([*ideal, 1])
        spread = max(float(np.linalg.norm(box[2:] / self._focal)) / 2, 0.02)
        ranges_m = np.geomspace(near_m, far_m, 2 + int(np.log(far_m / near_m) / spread))
        return [Ball(self.world, tuple(self.position + ray * each), spread * each, 0.02 * each) for each in ranges_m]

    def _outline(self, centre: Array, radius_m: float) -> Array | None:
        distance_m = float(np.linalg.norm(centre))
        if distance_m <= radius_m:
            return EVERYWHERE.corners
        across = np.linalg.svd(centre[None])[2][1:]
        rim = centre + _CIRCLE @ across * radius_m / np.sqrt(1 - (radius_m / distance_m) ** 2)
        if rim[:, 2].max() < _NEAREST_M:
            return None
        return np.asarray(self._distorted(rim[:, :2] / np.maximum(rim[:, 2:], _NEAREST_M)) * self._focal + self._centre)

    def _distorted(self, points: Array) -> Array:
        """OpenCV's model. Its polynomial folds back beyond the picture, so there it is continued in a straight line."""
        reach = 1.2 * max(float(np.linalg.norm(self._centre / self._focal)), 0.1)
        beyond = np.maximum(np.linalg.norm(points, axis=1, keepdims=True) / reach, 1)
        (x, y), (k1, k2, p1, p2, k3, k4, k5, k6) = (points / beyond).T, self._distortion
        r2 = x * x + y * y
        radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        bent = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x), y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y
        return np.asarray(np.column_stack(bent) * beyond)
