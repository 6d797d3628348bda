"""Planes in space. In its own frame, a plane is z = 0."""

import numpy as np
from numpy.typing import ArrayLike

from activemem_vision.arrays import Array
from activemem_vision.geometry.motions import normalised, rigid


def normal_of(scatter: Array, side: Array) -> Array:
    """For points with this scatter matrix, the direction in which they spread least, on the side of `side`."""
    normal = np.linalg.eigh(scatter)[1][:, 0]
    return normal if normal @ side > 0 else -normal


def fit_plane(points: Array, eye: Array) -> tuple[Array, Array]:
    """By least squares: the centre, and the normal toward the eye."""
    centre = points.mean(axis=0, dtype=float)
    return centre, normal_of((points - centre).T @ (points - centre), eye - centre)


def plane_frame(origin: ArrayLike, normal: Array, towards: Array | None = None) -> Array:
    """`world_from_plane`. Its x is as near as can be to `towards`, or else to one of the world's axes."""
    x = np.eye(3)[np.argmin(abs(normal))] if towards is None else towards
    x = normalised(x - (x @ normal) * normal)
    return rigid(np.column_stack([x, np.cross(normal, x), normal]), origin)


def inside_by(outline: Array, points: Array) -> Array:
    """How far points in a plane's frame are within an outline (n, 2) on it; negative for those beyond."""
    import cv2

    polygon = outline.astype(np.float32)
    return np.array([cv2.pointPolygonTest(polygon, point, True) for point in points[:, :2].tolist()])
