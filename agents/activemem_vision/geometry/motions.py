"""Rigid motions, as 4x4 arrays, and directions."""

import numpy as np
from numpy.typing import ArrayLike

from activemem_schemas.kinds.cameras import Placement
from activemem_vision.arrays import Array


def rigid(rotation: ArrayLike, translation: ArrayLike) -> Array:
    """A 4x4 motion, from a rotation matrix or a Rodrigues vector."""
    import cv2

    turn = np.asarray(rotation, float)
    motion = np.eye(4)
    motion[:3, :3] = turn if turn.shape == (3, 3) else cv2.Rodrigues(turn.reshape(3))[0]
    motion[:3, 3] = np.ravel(translation)
    return motion


def invert(motion: Array) -> Array:
    inverse = np.eye(4)
    inverse[:3, :3], inverse[:3, 3] = motion[:3, :3].T, -motion[:3, :3].T @ motion[:3, 3]
    return inverse


def transform(motion: Array, points: ArrayLike) -> Array:
    """Move points of the shape (..., 3)."""
    return np.asarray(np.asarray(points, float) @ motion[:3, :3].T + motion[:3, 3])


def angle_deg(first: Array, second: Array) -> float:
    """How far the rotations of two motions are apart."""
    cosine = (np.trace(first[:3, :3].T @ second[:3, :3]) - 1) / 2
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))


def look_at(eye: ArrayLike, target: ArrayLike, up: ArrayLike = (0, 0, 1)) -> Array:
    """`world_from_camera` for an upright camera at `eye`."""
    forward = normalised(np.subtract(target, eye))
    right = np.cross(forward, np.asarray(up, float))
    if np.linalg.norm(right) < 1e-9:  # straight up or down, where any roll will do
        right = np.cross(forward, np.eye(3)[np.argmin(abs(forward))])
    right = normalised(right)
    return rigid(np.column_stack([right, np.cross(forward, right), forward]), eye)


def matrix_of(placement: Placement) -> Array:
    """`world_from_camera` as a 4x4 array."""
    return np.array(placement.world_from_camera).reshape(4, 4)


def from_tum(pose: Array) -> Array:
    """From `x y z qx qy qz qw`."""
    from scipy.spatial.transform import Rotation

    return rigid(Rotation.from_quat(pose[3:]).as_matrix(), pose[:3])


def quaternions_of(rotations: Array) -> Array:
    """`qx qy qz qw`, for one 3x3 matrix or for a stack."""
    from scipy.spatial.transform import Rotation  # slow to import, and most cameras have no poses

    return np.asarray(Rotation.from_matrix(rotations).as_quat())


def stepped(motion: Array, step: Array) -> Array:
    """Turned about its own origin by the Rodrigues vector `step[:3]`, and shifted by the rest."""
    return rigid(rigid(step[:3], 0)[:3, :3] @ motion[:3, :3], motion[:3, 3] + step[3:])


def align(source: Array, target: Array, *, fit_scale: bool = False) -> Array:
    """The rigid motion (Kabsch) or similarity (Umeyama), in 2D or 3D, that best moves `source` onto `target`.

    It is never a mirroring.
    """
    from_centre, to_centre = source.mean(axis=0), target.mean(axis=0)
    covariance = (target - to_centre).T @ (source - from_centre)
    u, _, vt = np.linalg.svd(covariance)
    u[:, -1] *= np.sign(np.linalg.det(u @ vt))
    linear = u @ vt
    if fit_scale and (spread := ((source - from_centre) ** 2).sum()) > 0:
        linear *= (linear * covariance).sum() / spread
    motion = np.eye(len(u) + 1)
    motion[:-1, :-1], motion[:-1, -1] = linear, to_centre - linear @ from_centre
    return motion


def normalised(vectors: ArrayLike) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def angle_between_deg(first: Array, second: Array) -> float:
    """Of two unit vectors."""
    return float(np.degrees(np.arccos(np.clip(first @ second, -1, 1))))
