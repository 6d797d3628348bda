"""Writes a calibration in ROS's format."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from activemem_vision.geometry import Array, Size, camera_matrix, distortion_of
from activemem_vision.geometry.calibration.lenses import Calibration, Lens


def write_calibration(path: Path, calibration: Calibration) -> None:
    fields = _fields(calibration.left, calibration.size, "left" if calibration.right else "camera")
    if calibration.right:
        fields["right"] = _fields(calibration.right, calibration.size, "right")
    path.write_text(yaml.safe_dump(fields, sort_keys=False, default_flow_style=None, width=200), "utf-8")


def _fields(lens: Lens, size: Size, name: str) -> dict[str, Any]:
    def matrix(values: Array) -> dict[str, Any]:
        return {"rows": values.shape[0], "cols": values.shape[1], "data": values.round(8).ravel().tolist()}

    distortion = np.array(lens.fisheye) if lens.fisheye else distortion_of(lens.intrinsics)
    return {
        "image_width": size[0],
        "image_height": size[1],
        "camera_name": name,
        "camera_matrix": matrix(camera_matrix(lens.intrinsics)),
        "distortion_model": {4: "equidistant", 5: "plumb_bob"}.get(len(distortion), "rational_polynomial"),
        "distortion_coefficients": matrix(distortion[None]),
        "rectification_matrix": matrix(lens.rectification),
        "projection_matrix": matrix(lens.projection),
    }
