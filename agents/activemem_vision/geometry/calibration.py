"""Calibration files in ROS's format, for one camera or a stereo pair."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from activemem_schemas.errors import InputError
from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import Array, Size, camera_matrix, distortion_of, scale_intrinsics, scaling


@dataclass(frozen=True)
class Lens:
    """One camera. In a pair, `rectification` (3x3) turns it to the rectified camera, which has `projection` (3x4)."""

    intrinsics: Intrinsics
    rectification: Array
    projection: Array

    @classmethod
    def alone(cls, intrinsics: Intrinsics) -> "Lens":
        return cls(intrinsics, np.eye(3), camera_matrix(intrinsics) @ np.eye(3, 4))

    @property
    def offset_m(self) -> float:
        """How far to the right of the pair's left camera it is."""
        return float(-self.projection[0, 3] / self.projection[0, 0])

    def shifted(self, offset_m: float) -> "Lens":
        projection = self.projection.copy()
        projection[0, 3] = -offset_m * projection[0, 0]
        return replace(self, projection=projection)

    def scaled(self, factor: float) -> "Lens":
        return Lens(scale_intrinsics(self.intrinsics, factor), self.rectification, scaling(factor) @ self.projection)


@dataclass(frozen=True)
class Calibration:
    size: Size
    left: Lens
    """The only camera, if there is no `right`."""
    right: Lens | None = None

    def for_size(self, size: Size) -> "Calibration":
        """For the same view at another resolution. Another shape means a crop, of which nothing is known."""
        if size == self.size:
            return self
        factor = size[0] / self.size[0]
        if abs(self.size[1] * factor - size[1]) > 1:
            raise InputError(
                f"the calibration is for {self.size[0]}x{self.size[1]} pictures, but these are {size[0]}x{size[1]}: "
                "calibrate the camera at this size"
            )
        return Calibration(size, self.left.scaled(factor), self.right and self.right.scaled(factor))


def read_calibration(path: Path) -> Calibration:
    """A pair's right camera is under the key `right`, or in a `right.yaml` beside the file, as ROS leaves it.

    A lone camera whose projection matrix holds a baseline stands for a pair that is already rectified.
    """
    fields = _load(path)
    size, left = _size(fields, path), _lens(fields, path)
    beside = path.with_name("right.yaml")
    if "right" in fields:
        right = _lens(fields["right"], path)
    elif path.name in ("camera.yaml", "left.yaml") and beside.exists():
        right = _lens(_load(beside), beside)
    elif left.offset_m > 0:
        left, right = left.shifted(0), left
    else:
        return Calibration(size, left)
    if right.offset_m <= left.offset_m:
        raise InputError(f"{path}: the right camera's projection_matrix needs -fx times the baseline as its 4th number")
    return Calibration(size, left, right)


def _load(path: Path) -> dict[str, Any]:
    try:
        fields = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not a ROS calibration in YAML: {' '.join(str(error).split())[:200]}") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path} is not a ROS calibration; `activemem calibrate` makes one")
    return fields


def _size(fields: dict[str, Any], path: Path) -> Size:
    width, height = (_numbers(fields, key, (1,), path)[0] for key in ("image_width", "image_height"))
    if min(width, height) < 1:
        raise InputError(f"{path}: image_width and image_height must be above 0")
    return int(width), int(height)


def _numbers(fields: Any, key: str, counts: tuple[int, ...], path: Path) -> Array:
    if not isinstance(fields, dict) or key not in fields:
        raise InputError(f"{path} has no {key}; `activemem calibrate` makes a complete calibration")
    try:
        values = np.array(fields[key].get("data") if isinstance(fields[key], dict) else fields[key], float).ravel()
        if len(values) in counts and np.isfinite(values).all():
            return values
    except (TypeError, ValueError):
        pass
    raise InputError(f"{path}: {key} must hold {' or '.join(map(str, counts))} finite number(s)")


def _lens(fields: Any, path: Path) -> Lens:
    fx, _, cx, _, fy, cy, *last_row = _numbers(fields, "camera_matrix", (9,), path)
    if min(fx, fy) <= 0 or last_row != [0, 0, 1]:
        raise InputError(f"{path}: camera_matrix must be [fx, 0, cx, 0, fy, cy, 0, 0, 1], with fx and fy above 0")
    model = fields.get("distortion_model") or "plumb_bob"
    if model not in ("plumb_bob", "rational_polynomial"):
        raise InputError(f"{path}: the distortion model must be plumb_bob or rational_polynomial, not {model}")
    distortion = np.zeros(0)
    if "distortion_coefficients" in fields:
        distortion = _numbers(fields, "distortion_coefficients", (0, 2, 4, 5, 8, 12, 14), path)
    lens = Lens.alone(Intrinsics(fx=fx, fy=fy, cx=cx, cy=cy, distortion=tuple(distortion) if distortion.any() else ()))
    # ROS fills the matrices that a driver does not know with zeros.
    if "rectification_matrix" in fields and (turn := _numbers(fields, "rectification_matrix", (9,), path)).any():
        lens = replace(lens, rectification=turn.reshape(3, 3))
    if "projection_matrix" in fields and (projection := _numbers(fields, "projection_matrix", (12,), path))[0] > 0:
        lens = replace(lens, projection=projection.reshape(3, 4))
    return lens


def write_calibration(path: Path, calibration: Calibration) -> None:
    fields = _fields(calibration.left, calibration.size, "left" if calibration.right else "camera")
    if calibration.right:
        fields["right"] = _fields(calibration.right, calibration.size, "right")
    path.write_text(yaml.safe_dump(fields, sort_keys=False, default_flow_style=None, width=200), "utf-8")


def _fields(lens: Lens, size: Size, name: str) -> dict[str, Any]:
    def matrix(values: Array) -> dict[str, Any]:
        return {"rows": values.shape[0], "cols": values.shape[1], "data": values.round(8).ravel().tolist()}

    distortion = distortion_of(lens.intrinsics)
    return {
        "image_width": size[0],
        "image_height": size[1],
        "camera_name": name,
        "camera_matrix": matrix(camera_matrix(lens.intrinsics)),
        "distortion_model": "plumb_bob" if len(distortion) == 5 else "rational_polynomial",
        "distortion_coefficients": matrix(distortion[None]),
        "rectification_matrix": matrix(lens.rectification),
        "projection_matrix": matrix(lens.projection),
    }
