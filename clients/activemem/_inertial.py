"""Makes an `imu` document from a robot's arrays, checking what is easy to get wrong."""

from collections.abc import Mapping
from datetime import datetime

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from activemem._frames import motion_of, time_of
from activemem._transaction import new_id
from activemem_schemas.document import describe
from activemem_schemas.errors import InputError
from activemem_schemas.kinds.inertial import Imu, ImuNoise

_MOST_SAMPLES = 4000
_LONGEST_S = 600
_FASTEST_RAD_S = 70
"""4,000 degrees a second, where the widest range of usual gyroscopes ends."""
_USUAL_FORCE_M_S2 = (3, 40)
_ROW = "`t wx wy wz ax ay az`, in s, rad/s and m/s², with NaN for what is not measured"


def imu_of(
    samples: ArrayLike,
    camera: str,
    camera_from_imu: ArrayLike | None,
    start: datetime | None,
    noise: Mapping[str, float] | None,
) -> Imu:
    try:
        rows = np.array(samples, float, ndmin=2)
    except (TypeError, ValueError):
        raise InputError(f"IMU samples are rows of seven numbers: {_ROW}") from None
    if rows.shape[1:] != (7,) or not 0 < len(rows) <= _MOST_SAMPLES:
        raise InputError(f"IMU samples are 1 to {_MOST_SAMPLES} rows of {_ROW}; these have the shape {rows.shape}")
    if not np.isfinite(rows[:, 0]).all() or np.isinf(rows).any():
        raise InputError("each IMU sample needs a time, and none of its numbers may be infinite")
    if start is None:
        start = time_of(rows[:, 0].max())
        rows[:, 0] -= start.timestamp()
    if (farthest_s := abs(rows[:, 0]).max()) > _LONGEST_S:
        raise InputError(
            f"an IMU sample lies {farthest_s:.3g} s from its batch's time: "
            "`t` is in seconds since 1970, or in seconds after `time=` if that is given"
        )
    turns, forces = (part[np.isfinite(part).all(axis=1)].round(6) for part in (rows[:, :4], rows[:, [0, 4, 5, 6]]))
    if not len(turns) + len(forces):
        raise InputError(f"no IMU sample has all three values of a sensor: a row is {_ROW}")
    if (fastest := abs(turns[:, 1:]).max(initial=0)) > _FASTEST_RAD_S:
        raise InputError(f"the gyroscope reads {fastest:.0f}, which is too fast for rad/s: is it in degrees?")
    mount = None if camera_from_imu is None else motion_of(camera_from_imu, "camera_from_imu")
    try:
        return Imu(
            id=new_id(),
            time=start,
            camera=camera,
            camera_from_imu=mount,
            gyroscope=tuple(turns.ravel().tolist()),
            accelerometer=tuple(forces.ravel().tolist()),
            noise=ImuNoise(**noise) if noise else None,
        )
    except ValidationError as error:
        raise InputError(describe(error)) from None


def check_gravity(imu: Imu) -> None:
    """For a sensor's first batch only: later on it may be falling, or be struck."""
    force = np.median(np.linalg.norm(np.reshape(imu.accelerometer, (-1, 4))[:, 1:], axis=1))
    if not _USUAL_FORCE_M_S2[0] < force < _USUAL_FORCE_M_S2[1]:
        raise InputError(
            f"the accelerometer reads about {force:.2g}, and gravity alone is 9.81: give m/s² with gravity left in, "
            f"in rows of {_ROW}"
        )
