"""Rigid motions, projection and boxes. Cameras look along +z, with x to the right and y down."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from activemem_schemas.kinds.cameras import Intrinsics, Placement

Array = NDArray[Any]
Box = tuple[float, float, float, float]
"""`x, y, w, h` in pixels."""


def rigid(rotation: ArrayLike, translation: ArrayLike) -> Array:
    """A 4x4 motion, from a rotation matrix or a Rodrigues vector."""
    turn = np.asarray(rotation, float)
    motion = np.eye(4)
    motion[:3, :3] = turn if turn.shape == (3, 3) else cv2.Rodrigues(turn.reshape(3))[0]
    motion[:3, 3] = np.ravel(translation)
    return motion


def invert(motion: Array) -> Array:
    return rigid(motion[:3, :3].T, -motion[:3, :3].T @ motion[:3, 3])


def transform(motion: Array, points: ArrayLike) -> Array:
    """Move points of the shape (..., 3)."""
    return np.asarray(np.asarray(points, float) @ motion[:3, :3].T + motion[:3, 3])


def angle_deg(first: Array, second: Array) -> float:
    """How far the rotations of two motions are apart."""
    cosine = (np.trace(first[:3, :3].T @ second[:3, :3]) - 1) / 2
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))


def look_at(eye: ArrayLike, target: ArrayLike, up: ArrayLike = (0, 0, 1)) -> Array:
    """`world_from_camera` for an upright camera at `eye`."""
    forward = np.asarray(target, float) - np.asarray(eye, float)
    forward /= np.linalg.norm(forward)
    right = np.cross(forward, np.asarray(up, float))
    if np.linalg.norm(right) < 1e-9:  # straight up or down, where any roll will do
        right = np.cross(forward, np.eye(3)[np.argmin(abs(forward))])
    right /= np.linalg.norm(right)
    return rigid(np.column_stack([right, np.cross(forward, right), forward]), eye)


def matrix_of(placement: Placement) -> Array:
    """`world_from_camera` as a 4x4 array."""
    return np.array(placement.world_from_camera).reshape(4, 4)


def camera_matrix(intrinsics: Intrinsics) -> Array:
    return np.array([[intrinsics.fx, 0, intrinsics.cx], [0, intrinsics.fy, intrinsics.cy], [0, 0, 1]])


def distortion_of(intrinsics: Intrinsics) -> Array:
    """The coefficients, padded to a length that OpenCV takes."""
    given = intrinsics.distortion
    return np.pad(np.array(given, float), (0, next(n for n in (5, 8, 12, 14) if n >= len(given)) - len(given)))


def project(intrinsics: Intrinsics, points: ArrayLike) -> Array:
    """Pixels (..., 2) of points (..., 3) in the camera's frame, with lens distortion; NaN for those behind it."""
    given = np.asarray(points, float)
    flat = given[..., :2] / np.where(given[..., 2:] > 1e-9, given[..., 2:], np.nan)
    if not any(intrinsics.distortion) or not flat.size:
        return np.asarray(flat * (intrinsics.fx, intrinsics.fy) + (intrinsics.cx, intrinsics.cy))
    lifted = np.column_stack([flat.reshape(-1, 2), np.ones(flat.size // 2)])
    pixels, _ = cv2.projectPoints(
        lifted, np.zeros(3), np.zeros(3), camera_matrix(intrinsics), distortion_of(intrinsics)
    )
    return np.asarray(pixels).reshape(flat.shape)


def rays(intrinsics: Intrinsics, pixels: ArrayLike) -> Array:
    """The points (..., 3) at z = 1 that pixels (..., 2) show. Multiply by depth to get the points seen."""
    given = np.asarray(pixels, float)
    if any(intrinsics.distortion) and given.size:
        ideal = cv2.undistortPoints(given.reshape(-1, 1, 2), camera_matrix(intrinsics), distortion_of(intrinsics))
        flat = np.asarray(ideal, float).reshape(given.shape)
    else:
        flat = (given - (intrinsics.cx, intrinsics.cy)) / (intrinsics.fx, intrinsics.fy)
    return np.concatenate([flat, np.ones_like(flat[..., :1])], axis=-1)


def centre(box: Box) -> tuple[float, float]:
    return box[0] + box[2] / 2, box[1] + box[3] / 2


def shared_area(first: Box, second: Box) -> float:
    width = min(first[0] + first[2], second[0] + second[2]) - max(first[0], second[0])
    height = min(first[1] + first[3], second[1] + second[3]) - max(first[1], second[1])
    return max(width, 0) * max(height, 0)


def overlap(first: Box, second: Box) -> float:
    """Intersection over union."""
    shared = shared_area(first, second)
    return shared / (first[2] * first[3] + second[2] * second[3] - shared) if shared else 0.0


def crop(image: Array, box: Box, margin: float = 0) -> Array:
    """The part of `box` that lies in the image, grown on each side by `margin` times its size. It may be empty."""
    x, y, width, height = box
    left, right = (max(round(edge), 0) for edge in (x - margin * width, x + (1 + margin) * width))
    top, bottom = (max(round(edge), 0) for edge in (y - margin * height, y + (1 + margin) * height))
    return image[top:bottom, left:right]
