"""Finds where a camera sits on a device, and where the stereo pair stands in that camera's world."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from activemem_agents.outside_in.motion import Motion
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, rigid

Timed = tuple[float, Array]
_LONGEST_GAP_S = 0.15
_FEWEST_POSES = 10
_LEAST_TURN = 0.04  # about the root mean square turn, in radians, about the second axis
_WORST_ERROR_M = 0.03


@dataclass(frozen=True)
class Mounting:
    world_from_rig: Array
    device_from_camera: Array
    error_m: float
    """The median distance between the camera's own position and the one that the device gives it."""


def solve_mounting(rig_from_device: Sequence[Timed], world_from_camera: Sequence[Timed]) -> Mounting:
    """Solves `world_from_rig @ rig_from_device @ device_from_camera = world_from_camera` by linear least squares."""
    paired = [
        (device, own) for time_s, own in world_from_camera if (device := _at(rig_from_device, time_s)) is not None
    ]
    if len(paired) < _FEWEST_POSES:
        raise InputError(f"the device and the camera had a pose at the same time in only {len(paired)} frames")
    devices, cameras = (np.array(each) for each in zip(*paired, strict=True))
    rows = [np.hstack([np.kron(d[:3, :3], np.eye(3)), -np.kron(np.eye(3), c[:3, :3].T)]) for d, c in paired]
    _, strengths, directions = np.linalg.svd(np.vstack(rows), full_matrices=False)
    if strengths[-2] < _LEAST_TURN * np.sqrt(len(paired)):
        raise InputError("the device hardly turned: tilt it by 30 degrees or more, about two different axes")
    device_turn, rig_from_world = (_nearest_rotation(half.reshape(3, 3)) for half in np.split(directions[-1], 2))
    rig_turn = rig_from_world.T
    system = np.concatenate([rig_turn @ devices[:, :3, :3], np.broadcast_to(np.eye(3), (len(paired), 3, 3))], axis=2)
    wanted = cameras[:, :3, 3] - devices[:, :3, 3] @ rig_turn.T
    shifts = np.linalg.lstsq(system.reshape(-1, 6), wanted.ravel())[0]
    error_m = float(np.median(np.linalg.norm(system @ shifts - wanted, axis=1)))
    if error_m > _WORST_ERROR_M:
        raise InputError(
            f"the camera does not move with the device (they differ by {error_m * 100:.0f} cm): is it fixed?"
        )
    return Mounting(rigid(rig_turn, shifts[3:]), rigid(device_turn, shifts[:3]), error_m)


def _at(poses: Sequence[Timed], time_s: float) -> Array | None:
    after = bisect_left(poses, time_s, key=lambda timed: timed[0])
    if after < len(poses) and poses[after][0] == time_s:
        return poses[after][1]
    if not 0 < after < len(poses) or poses[after][0] - poses[after - 1][0] > _LONGEST_GAP_S:
        return None
    return Motion(*poses[after - 1]).then(*poses[after]).at(time_s)


def _nearest_rotation(matrix: Array) -> Array:
    u, _, vt = np.linalg.svd(matrix)
    return np.asarray(u @ vt * np.sign(np.linalg.det(u @ vt)))
