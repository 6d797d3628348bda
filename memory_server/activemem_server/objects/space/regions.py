"""The part of a world that a question is about: a ball, or what of it a camera has in view."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from activemem_vision.arrays import Array
from activemem_vision.geometry import Size, invert, transform
from activemem_vision.geometry.calibration import Lens

_ANGLES = np.linspace(0, np.pi / 2, 361)[:-1]
_AZIMUTHS = np.linspace(0, 2 * np.pi, 9)[:-1, None]


@dataclass(frozen=True)
class Frustum:
    world_from_camera: Array
    lens: Lens
    size: Size

    def pixels(self, points: Array) -> Array:
        """Where the picture shows points (n, 3) of the world; NaN for those outside it, or behind the camera."""
        seen = transform(invert(self.world_from_camera), points)
        within = (seen[:, 2] > 0) & (np.arctan2(np.hypot(*seen[:, :2].T), seen[:, 2]) <= self._widest_angle())
        pixels = np.full((len(points), 2), np.nan)
        pixels[within] = self.lens.project(seen[within])
        pixels[~((pixels >= -0.5) & (pixels < np.subtract(self.size, 0.5))).all(axis=1)] = np.nan
        return pixels

    def _widest_angle(self) -> float:
        """From the axis. A distortion polynomial turns back beyond the lens's view, and would bring things from far
        outside into the picture: so each way out from the axis ends where it turns, or has passed every corner."""
        off_axis, ahead = np.sin(_ANGLES), np.cos(_ANGLES) * np.ones_like(_AZIMUTHS)
        rays = np.stack([np.cos(_AZIMUTHS) * off_axis, np.sin(_AZIMUTHS) * off_axis, ahead], axis=-1)
        centre = np.array([self.lens.intrinsics.cx, self.lens.intrinsics.cy])
        radii = np.linalg.norm(self.lens.project(rays) - centre, axis=-1)
        corner = np.linalg.norm(np.maximum(abs(centre), abs(self.size - centre)) + 1)
        ended = (np.diff(radii) <= 0) | (radii[:, :-1] > corner)
        return float(np.where(ended.any(axis=1), _ANGLES[ended.argmax(axis=1)], np.pi / 2).max())


class Inside(NamedTuple):
    """The points that lie in a region, in no order. `pixels` are NaN without a camera."""

    indices: Array
    distances_m: Array
    pixels: Array


@dataclass(frozen=True)
class Region:
    centre: tuple[float, float, float]
    radius_m: float | None = None
    frustum: Frustum | None = None

    def inside(self, points: Array) -> Inside:
        """A point at the very radius counts, whatever rounding makes of it."""
        points = points.reshape(-1, 3)
        distances_m = np.linalg.norm(points - self.centre, axis=1)
        (indices,) = np.nonzero(distances_m <= (self.radius_m or np.inf) + 1e-9)
        if not self.frustum:
            return Inside(indices, distances_m[indices], np.full((len(indices), 2), np.nan))
        pixels = self.frustum.pixels(points[indices])
        shown = ~np.isnan(pixels[:, 0])
        return Inside(indices[shown], distances_m[indices[shown]], pixels[shown])
