"""The shape that a depth camera sees. Two such hold a pose where there is no texture, by point-to-plane ICP."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import Array, project, rays, rigid, scale_intrinsics, transform

_WIDTH = 80
_KERNEL_SIGMAS = (20, 10, 10, 5, 3, 2, 2)
_AVERAGED = 0.33
"""The noise of a cell's mean depth, beside that of one point at a feature."""
_SLIDE = 0.002
"""A direction is not held if it has less than this share of the best one's information."""
_SAME_FACING = 0.85
_LEAST_POINTS = 150
_PLAIN = 4
"""In grey levels."""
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
    overlap: float
    """The same of all that the second saw."""
    likeness: float
    """The correlation of their shades, or 1 if either has none."""


class Relief:
    """A coarse depth picture as points, normals and shades. The normals are NaN where unknown or at an edge."""

    def __init__(self, depth_m: Array, grey: Array, intrinsics: Intrinsics, turn_rad_s: float) -> None:
        """`intrinsics` are those of the grey picture, with which the depth is aligned."""
        width_px = grey.shape[1]
        size = _WIDTH, max(round(_WIDTH * depth_m.shape[0] / depth_m.shape[1]), 3)
        depth_m = np.nan_to_num(depth_m.astype(np.float32), posinf=0, neginf=0)
        known = cv2.resize((depth_m > 0).astype(np.float32), size, interpolation=cv2.INTER_AREA)
        depths = np.where(known > 0.7, cv2.resize(depth_m, size, interpolation=cv2.INTER_AREA), np.nan) / np.maximum(
            known, 0.7
        )
        self._skew_rad, self._cell_px = turn_rad_s * _SKEW_S, width_px / _WIDTH
        self._lens = scale_intrinsics(intrinsics, _WIDTH / width_px)
        pixels = np.indices(size).T
        points = rays(self._lens, pixels) * depths[..., None]
        normals = np.cross(*np.gradient(points, axis=(0, 1)))
        normals /= np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-12)
        bends = sum(abs(np.roll(1 / depths, 1, axis) + np.roll(1 / depths, -1, axis) - 2 / depths) for axis in (0, 1))
        normals[~(bends < 3 * inverse_depth_noise(depths))] = np.nan
        self._cells = np.dstack([points, normals, cv2.resize(grey, size, interpolation=cv2.INTER_AREA)]).astype(
            np.float32
        )

    def leave_out(self, covered: Callable[[Array], Array]) -> None:
        """The cells whose pixels, in the aligned picture, are `covered`."""
        pixels = (np.indices(self._cells.shape[1::-1]).T.reshape(-1, 2) + 0.5) * self._cell_px
        self._cells[covered(pixels).reshape(self._cells.shape[:2])] = np.nan

    def align(self, second: "Relief", first_from_second: Array, *, rough: bool = False) -> Alignment | None:
        """From a guess, which stays in the directions that the shape does not hold. A `rough` one takes longer."""
        sample = second._cells[np.isfinite(second._cells).all(2)][::3]
        pose, points, size = first_from_second, sample[:, :3], np.array(self._cells.shape[1::-1])
        for kernel in _KERNEL_SIGMAS if rough else _KERNEL_SIGMAS[-3:]:
            moved = transform(pose, points)
            pixels = np.rint(np.nan_to_num(project(self._lens, moved), nan=-1))
            inside = np.flatnonzero(((pixels >= 0) & (pixels < size)).all(1))
            cells = self._cells[*pixels[inside].astype(int).T[::-1]]
            normals, shown = cells[:, 3:6] @ pose[:3, :3], np.isfinite(cells[:, 3]).sum()
            facing = (normals * sample[inside, 3:6]).sum(1) > _SAME_FACING
            if facing.sum() < _LEAST_POINTS:
                return None
            cells, normals, inside = cells[facing], normals[facing], inside[facing]
            residuals = ((moved[inside] - cells[:, :3]) * cells[:, 3:6]).sum(1)
            sigmas = _AVERAGED * cells[:, 2] ** 2 * inverse_depth_noise(cells[:, 2])
            slopes = np.c_[np.cross(points[inside], normals), normals]
            weighted = slopes.T / (sigmas**2 + (residuals / kernel) ** 2)
            information, inverse = _without_slides(weighted @ slopes, float(points[inside, 2].mean()))
            change = -inverse @ weighted @ residuals
            pose = pose @ rigid(change[:3], change[3:])
        skew = np.diag(np.repeat([self._skew_rad**2 + second._skew_rad**2, 0], 3))
        information = np.linalg.solve(np.eye(6) + information @ skew, information)
        shades = np.cov(cells[:, 6], sample[inside, 6])
        is_plain = shades.diagonal().min() < _PLAIN**2
        likeness = 1 if is_plain else shades[0, 1] / np.sqrt(shades.diagonal().prod())
        fitting = (abs(residuals) < 4 * sigmas).sum()
        return Alignment(pose, information, fitting / shown, fitting / len(sample), likeness)


def _without_slides(information: Array, distance: float) -> tuple[Array, Array]:
    """With its pseudo-inverse. Noise in the normals seems to hold even a slide along a wall."""
    units = np.repeat([distance, 1], 3)
    strengths, axes = np.linalg.eigh(information / np.outer(units, units))
    held = strengths > _SLIDE * strengths[-1]
    strengths, axes = strengths[held], axes[:, held]
    return (axes * strengths) @ axes.T * np.outer(units, units), (axes / strengths) @ axes.T / np.outer(units, units)
