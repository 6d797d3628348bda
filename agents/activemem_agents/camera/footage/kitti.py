"""KITTI's odometry sequences: rectified pairs, with a projection matrix for each of the four cameras in `calib.txt`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from activemem_agents.camera.footage.layout import Layout
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, rigid
from activemem_vision.geometry.calibration import calibration_of, load_fields

CALIBRATION = "calib.txt"
LEFT_CAMERAS = {"image_0": 0, "image_2": 2}


def completed(layout: Layout, folder: Path, left: int) -> Layout:
    """Its poses are those of camera 0, and may lie in `poses`, beside `sequences`."""
    path = folder / CALIBRATION
    first, second = (_projection(path, camera) for camera in (left, left + 1))
    fields = {"K": first[:, :3], "right": {"K": second[:, :3], "P": second - first * [0, 0, 0, 1]}}
    published = folder.resolve().parent.parent / "poses" / f"{folder.resolve().name}.txt"
    return replace(
        layout,
        kind="a KITTI sequence",
        calibration=lambda: calibration_of(fields, str(path)),
        calibration_from=CALIBRATION,
        poses=layout.poses or (published if published.exists() else None),
        posed_from_camera=rigid((0, 0, 0), -np.linalg.pinv(first[:, :3]) @ first[:, 3]),
    )


def _projection(path: Path, camera: int) -> Array:
    try:
        return np.array(str(load_fields(path)[f"P{camera}"]).split(), float).reshape(3, 4)
    except (KeyError, ValueError):
        raise InputError(f"{path} needs a line `P{camera}:` with 12 numbers") from None
