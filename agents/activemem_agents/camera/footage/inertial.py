"""The files of an inertial sensor: its samples, and where it sits."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from activemem_agents.camera.footage.stamps import Stamps, read_stamps, time_column
from activemem_agents.camera.footage.tables import Table
from activemem_agents.camera.reader import Imu
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array
from activemem_vision.geometry.calibration import load_fields

HEADER = "# t wx wy wz ax ay az"
_NOISE = tuple(f"{part}_{kind}" for part in ("gyroscope", "accelerometer") for kind in ("noise_density", "random_walk"))
_GYROSCOPE = r"(.*_)?(w|g|gyr|gyro|gyroscope|omega|angular_velocity)(_.*_|_)?{}"
_ACCELEROMETER = r"(.*_)?(a|acc|accel|accelerometer|acceleration)(_.*_|_)?{}"
_GRAVITY = 9.81


@dataclass(frozen=True)
class ImuTable:
    stamps: Stamps
    samples: Array
    """Rows of `wx wy wz ax ay az`."""


def read_samples(path: Path, duration_s: float) -> ImuTable:
    """Without a header, the columns are EuRoC's, or the accelerometer's alone."""
    table = Table(path)
    columns = [table.find(part.format(axis)) for part in (_GYROSCOPE, _ACCELEROMETER) for axis in "xyz"]
    if all(each is None for each in columns):
        if table.width not in (4, 7):
            raise InputError(f"{table.place(0)}: expected `{HEADER[2:]}`, or a header that names those columns")
        columns = [1, 2, 3, 4, 5, 6] if table.width == 7 else [None, None, None, 1, 2, 3]
    samples = np.full((len(table.rows), 6), np.nan)
    samples[:, [each is not None for each in columns]] = table.numbers([n for n in columns if n is not None])
    forces = np.linalg.norm(samples[np.isfinite(samples[:, 3:]).all(axis=1), 3:], axis=1)
    if forces.size and not _GRAVITY / 2 < (usual := np.median(forces)) < _GRAVITY * 3:
        raise InputError(
            f"the acceleration in {path} is about {usual:.2g}, and gravity alone is {_GRAVITY}: "
            f"expected `{HEADER[2:]}` in rad/s and m/s², or a header that names those columns"
        )
    return ImuTable(read_stamps(table, time_column(table) or 0, duration_s=duration_s), samples)


def read_mount(path: Path) -> Imu:
    """By Kalibr's names."""
    fields = load_fields(path)
    try:
        noise = {name: float(fields[name]) for name in _NOISE if name in fields}
    except (TypeError, ValueError):
        raise InputError(f"{path}: each noise density and random walk must be one number") from None
    if wrong := [name for name, value in noise.items() if not 0 <= value < np.inf]:
        raise InputError(f"{path}: {wrong[0]} must be 0 or more")
    # Simulators state 0, and no fit can take that.
    return Imu(motion_in(fields, "T_cam_imu", path), {name: value for name, value in noise.items() if value})


def write_mount(path: Path, imu: Imu) -> None:
    placed = {} if imu.camera_from_imu is None else {"T_cam_imu": imu.camera_from_imu.tolist()}
    if fields := placed | imu.noise:
        path.write_text(yaml.safe_dump(fields, default_flow_style=None, width=200), "utf-8")


def motion_in(fields: Mapping[str, Any], name: str, path: Path) -> Array | None:
    """A 4x4 matrix, as a list or under `data`."""
    if (value := fields.get(name)) is None:
        return None
    try:
        motion = np.array(value["data"] if isinstance(value, Mapping) else value, float).reshape(4, 4)
        if np.allclose(motion[:3, :3] @ motion[:3, :3].T, np.eye(3), atol=0.01) and np.isfinite(motion).all():
            return motion
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{path}: {name} must be a rigid motion, as 16 numbers row by row")
