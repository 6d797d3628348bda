"""The shape that a depth camera sees. Two such hold a pose where there is no texture, by point-to-plane ICP."""

from dataclasses import dataclass

import cv2
import numpy as np

from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import Array, project, rays, rigid, scale_intrinsics, transform

_WIDTH = 80
_STEPS = 4
_CAUCHY_SIGMAS = 1.5
_SAME_FACING = 0.85
_LEAST_POINTS = 150
_SKEW_S = 0.01
"""How far apart in time a depth picture and its colour picture usually are."""


def inverse_depth_noise(depths_m: Array) -> Array:
    """That of triangulating sensors, which grows with the square of the distance, and 1% for edges and alignment."""
    return np.asarray(0.004 + 0.01 / depths_m)


@dataclass(frozen=True)
class Alignment:
    first_from_second: Array
    information: Array
    """6x6, of a small turn and shift in the second's frame. It is singular where the shape allows a slide."""
    share: float
    """Of the points that both saw, those that fit."""


class Relief:
    """A coarse depth picture as points and normals, which are NaN where unknown or at an edge."""

    def __init__(self, depth_m: Array, intrinsics: Intrinsics, width_px: int, turn_rad_s: float) -> None:
        """`intrinsics` are those of an aligned picture of that width."""
        size = _WIDTH, max(round(_WIDTH * depth_m.shape[0] / depth_m.shape[1]), 3)
        depth_m = np.nan_to_num(depth_m.astype(np.float32), posinf=0)
        known = cv2.resize((depth_m > 0).astype(np.float32), size, interpolation=cv2.INTER_AREA)
        depths = np.where(known > 0.7, cv2.resize(depth_m, size, interpolation=cv2.INTER_AREA), np.nan) / np.maximum(
            known, 0.7
        )
        self._skew_rad = turn_rad_s * _SKEW_S
        self._lens = scale_intrinsics(intrinsics, _WIDTH / width_px)
        points = rays(self._lens, np.dstack(np.indices(size[::-1])[::-1])) * depths[..., None]
        normals = np.cross(*np.gradient(points, axis=(0, 1)))
        normals /= np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-12)
        bends = sum(abs(np.roll(1 / depths, 1, axis) + np.roll(1 / depths, -1, axis) - 2 / depths) for axis in (0, 1))
        normals[~(bends < 3 * inverse_depth_noise(depths))] = np.nan
        self._cells = np.dstack([points, normals]).astype(np.float32)
        usable = self._cells[np.isfinite(self._cells).all(2)]
        self._sample = usable[::3]

    def align(self, second: "Relief", first_from_second: Array) -> Alignment | None:
        """From a guess, which stays in the directions that the shape does not hold."""
        pose, points, size = first_from_second, second._sample[:, :3], np.array(self._cells.shape[1::-1])
        for step in range(_STEPS):
            moved = transform(pose, points)
            pixels = np.rint(np.nan_to_num(project(self._lens, moved), nan=-1))
            inside = np.flatnonzero(((pixels >= 0) & (pixels < size)).all(1))
            cells = self._cells[*pixels[inside].astype(int).T[::-1]]
            normals = cells[:, 3:] @ pose[:3, :3]
            facing = (normals * second._sample[inside, 3:]).sum(1) > _SAME_FACING
            if facing.sum() < _LEAST_POINTS:
                return None
            shown, cells, normals, inside = (
                np.isfinite(normals[:, 0]).sum(),
                cells[facing],
                normals[facing],
                inside[facing],
            )
            residuals = ((moved[inside] - cells[:, :3]) * cells[:, 3:]).sum(1)
            sigmas = 0.5 * cells[:, 2] ** 2 * inverse_depth_noise(cells[:, 2])
            weights = 1 / (sigmas**2 + (residuals / _CAUCHY_SIGMAS) ** 2)
            slopes = np.c_[np.cross(points[inside], normals), normals]
            information = (slopes.T * weights) @ slopes
            change = np.linalg.solve(information + 1e3 * np.eye(6), -(slopes.T * weights) @ residuals)
            pose = pose @ rigid(change[:3], change[3:])
        skew = np.diag(np.repeat([self._skew_rad**2 + second._skew_rad**2, 0], 3))
        information = np.linalg.solve(np.eye(6) + information @ skew, information)
        return Alignment(pose, information, float((abs(residuals) < 3 * sigmas).sum() / shown))
