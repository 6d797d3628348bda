"""Projection. Cameras look along +z, with x to the right and y down."""

import numpy as np
from numpy.typing import ArrayLike

from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.arrays import Array


def camera_matrix(intrinsics: Intrinsics) -> Array:
    return np.array([[intrinsics.fx, 0, intrinsics.cx], [0, intrinsics.fy, intrinsics.cy], [0, 0, 1]])


def intrinsics_of(matrix: Array, distortion: ArrayLike = ()) -> Intrinsics:
    (fx, _, cx), (_, fy, cy), _ = matrix
    return Intrinsics(fx=fx, fy=fy, cx=cx, cy=cy, distortion=tuple(np.ravel(distortion)))


def distortion_of(intrinsics: Intrinsics) -> Array:
    """The coefficients, padded to a length that OpenCV takes."""
    given = intrinsics.distortion
    return np.pad(np.array(given, float), (0, next(n for n in (5, 8, 12, 14) if n >= len(given)) - len(given)))


def scale_intrinsics(intrinsics: Intrinsics, factor: float) -> Intrinsics:
    cx, cy = ((centre + 0.5) * factor - 0.5 for centre in (intrinsics.cx, intrinsics.cy))
    return intrinsics.changed(fx=intrinsics.fx * factor, fy=intrinsics.fy * factor, cx=cx, cy=cy)


def project(intrinsics: Intrinsics, points: ArrayLike) -> Array:
    """Pixels (..., 2) of points (..., 3) in the camera's frame, with lens distortion; NaN for those behind it."""
    given = np.asarray(points, float)
    flat = given[..., :2] / np.where(given[..., 2:] > 1e-9, given[..., 2:], np.nan)
    if not any(intrinsics.distortion) or not flat.size:
        return np.asarray(flat * (intrinsics.fx, intrinsics.fy) + (intrinsics.cx, intrinsics.cy))
    import cv2

    lifted = np.column_stack([flat.reshape(-1, 2), np.ones(flat.size // 2)])
    pixels, _ = cv2.projectPoints(
        lifted, np.zeros(3), np.zeros(3), camera_matrix(intrinsics), distortion_of(intrinsics)
    )
    return np.asarray(pixels).reshape(flat.shape)


def rays(intrinsics: Intrinsics, pixels: ArrayLike) -> Array:
    """The points (..., 3) at z = 1 that pixels (..., 2) show. Multiply by depth to get the points seen."""
    given = np.asarray(pixels, float)
    if any(intrinsics.distortion) and given.size:
        import cv2

        ideal = cv2.undistortPoints(given.reshape(-1, 1, 2), camera_matrix(intrinsics), distortion_of(intrinsics))
        flat = np.asarray(ideal, float).reshape(given.shape)
    else:
        flat = (given - (intrinsics.cx, intrinsics.cy)) / (intrinsics.fx, intrinsics.fy)
    return np.concatenate([flat, np.ones_like(flat[..., :1])], axis=-1)


def projection_slopes(points: Array) -> Array:
    """The Jacobians (n, 2, 3) of x / z and y / z, at points in front of the camera."""
    slopes = np.zeros((len(points), 2, 3))
    slopes[:, :, :2], slopes[:, :, 2] = np.eye(2), -points[:, :2] / points[:, 2:]
    return np.asarray(slopes / points[:, 2, None, None])
