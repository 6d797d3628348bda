"""Where a box or a ball falls in a picture or on a plane."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from activemem_schemas.kinds.cameras import Intrinsics, Placement
from activemem_vision.arrays import Array
from activemem_vision.geometry import matrix_of
from activemem_vision.geometry.boxes import Box, centre, corners, padded
from activemem_vision.geometry.cameras import intrinsics_of, project, rays
from activemem_vision.geometry.homographies import mapped
from activemem_vision.geometry.motions import invert, normalised, transform

_TURN = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_TURN), np.sin(_TURN)])
_NEAREST_M = 0.02
_WIDEST = 20
"""The tangent of a ray's angle. Undoing a distortion that is nonsense would go beyond any bound."""
_BOX_MARGIN, _BOX_MARGIN_PX = 0.15, 4
"""A detector's box may cut off a handle or a rim."""


EVERYWHERE = -1e5, -1e5, 2e5, 2e5


@dataclass(frozen=True, eq=False)
class Region:
    """Two polygons, in pixels: where the object may be, and where it is if all is as measured."""

    margin: Array
    core: Array | None = None
    box: Box | None = None

    @classmethod
    def of(cls, box: Box, slack: float = 1) -> "Region":
        if box == EVERYWHERE:
            return cls(corners(box))
        return cls(corners(padded(box, slack * (_BOX_MARGIN * max(box[2:]) + _BOX_MARGIN_PX))), corners(box), box)

    def scaled(self, origin: Array, scale: Array) -> "Region":
        """In the pixels of a part of the picture."""
        return Region((self.margin - origin) * scale, None if self.core is None else (self.core - origin) * scale)

    def mapped(self, homography: Array) -> "Region":
        ahead = (self.margin @ homography[2, :2] + homography[2, 2]).min() > 0
        return Region(mapped(homography, self.margin)) if ahead else Region.of(EVERYWHERE)


class Ball(NamedTuple):
    """Holds the object. `margin_m` allows for the errors of its position and of poses."""

    world: str
    centre: tuple[float, ...]
    radius_m: float
    margin_m: float

    def on_plane(self, world_from_plane: Array) -> Region | None:
        """Its footprint in the plane's coordinates, if it touches the plane."""
        local = transform(invert(world_from_plane), self.centre)
        reach_m = self.radius_m + self.margin_m
        return Region(local[:2] + reach_m * _CIRCLE) if abs(local[2]) < reach_m else None


class PosedCamera:
    """A calibrated camera with a pose."""

    def __init__(self, intrinsics: Intrinsics, placement: Placement) -> None:
        self.world = placement.world
        pose = matrix_of(placement)
        self._rotation, self.position = pose[:3, :3], pose[:3, 3]
        self._focal, self._centre = np.array([intrinsics.fx, intrinsics.fy]), np.array([intrinsics.cx, intrinsics.cy])
        self._lens = intrinsics_of(np.eye(3), intrinsics.distortion[:8])

    def region_of(self, ball: Ball) -> Region | None:
        seen = (np.array(ball.centre) - self.position) @ self._rotation
        margin = self._outline(seen, ball.radius_m + ball.margin_m)
        return None if margin is None else Region(margin, self._outline(seen, ball.radius_m))

    def along(self, box: Box, near_m: float, far_m: float) -> list[Ball]:
        """Balls that fill the rays through a box, between two distances."""
        ideal = np.nan_to_num(rays(self._lens, (centre(box) - self._centre) / self._focal)).clip(-_WIDEST, _WIDEST)
        ray = self._rotation @ normalised(ideal)
        spread = max(float(np.linalg.norm(box[2:] / self._focal)) / 2, 0.02)
        ranges_m = np.geomspace(near_m, far_m, 2 + int(np.log(far_m / near_m) / spread))
        return [Ball(self.world, tuple(self.position + ray * each), spread * each, 0.02 * each) for each in ranges_m]

    def _outline(self, seen: Array, radius_m: float) -> Array | None:
        distance_m = float(np.linalg.norm(seen))
        if distance_m <= radius_m:
            return corners(EVERYWHERE)
        across = np.linalg.svd(seen[None])[2][1:]
        rim = seen + _CIRCLE @ across * radius_m / np.sqrt(1 - (radius_m / distance_m) ** 2)
        if rim[:, 2].max() < _NEAREST_M:
            return None
        return np.asarray(self._distorted(rim[:, :2] / np.maximum(rim[:, 2:], _NEAREST_M)) * self._focal + self._centre)

    def _distorted(self, points: Array) -> Array:
        """OpenCV's model. Its polynomial folds back beyond the picture, so there it is continued in a straight line."""
        reach = 1.2 * max(float(np.linalg.norm(self._centre / self._focal)), 0.1)
        beyond = np.maximum(np.linalg.norm(points, axis=1, keepdims=True) / reach, 1)
        return np.asarray(project(self._lens, np.column_stack([points, beyond])) * beyond)
