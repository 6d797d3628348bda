"""Makes sense of the names that ROS, OpenCV, Kalibr, EuRoC, ORB-SLAM, RealSense, Open3D and COLMAP use."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from activemem_schemas.errors import InputError
from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import Array, Size, rigid
from activemem_vision.geometry.calibration.fields import load_fields
from activemem_vision.geometry.calibration.lenses import Calibration, Lens, NotSideBySide, pair

_log = logging.getLogger("activemem.camera")

_MATRIX = "camera_matrix K M mtx intrinsic_matrix intrinsics intrinsic cam_K"
_DISTORTION = "distortion_coefficients D distortion_coeffs dist_coeffs dist_coeff dist_coefs dist distortion coeffs"
_MODEL = "camera_model model_type type distortion_model distortion_type model"
_PINHOLE = "pinhole rectified perspective none opencv plumbbob rationalpolynomial radtan radialtangential brownconrady"
_REALSENSE = "modifiedbrownconrady inversebrownconrady"
"""RealSense projects with these as with OpenCV's model, but for products of two coefficients."""
_FISHEYE = "equidistant equi fisheye opencvfisheye kannalabrandt kannalabrandt4 kannalabrandt8 kb4"
_SIDES = (r"left\.?(.+)|(.+?)(?:left|l|1)", r"right\.?(.+)|(.+?)(?:right|r|2)")
"""As in LEFT.K and cameraMatrixL, M1 and M2."""
_MOST_SKEW = 0.01
_MOST_TANGENTIAL = 0.05


def read_calibration(path: Path) -> Calibration:
    """`FILE#cam1` takes one camera of a file that holds several.

    ROS leaves a pair in `left.yaml` and `right.yaml`, and OpenCV's sample in `intrinsics.yml` and `extrinsics.yml`.
    """
    name, _, camera = path.name.rpartition("#")
    if name and not path.exists():
        fields = load_fields(path.with_name(name))
        if not isinstance(chosen := fields.get(camera, fields.get(f"cam{camera}")), dict):
            raise InputError(f"{path.with_name(name)} has no camera {camera}, but {', '.join(_chain(fields)) or 'one'}")
        return calibration_of(chosen, str(path))
    fields = load_fields(path)
    if path.name in ("camera.yaml", "left.yaml") and (right := path.with_name("right.yaml")).exists():
        fields.setdefault("right", load_fields(right))
    if path.stem == "intrinsics" and (rest := path.with_stem("extrinsics")).exists():
        fields = load_fields(rest) | fields
    return calibration_of(fields, str(path))


def calibration_of(fields: Mapping[str, Any], source: str) -> Calibration:
    """From a file's fields, or a `CameraInfo`'s. Errors begin with `source`."""
    try:
        return _calibration(_Named(fields))
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


class _Named(dict[str, Any]):
    """Fields, in whose names capitals and underscores do not count."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        super().__init__({_plain(name): value for name, value in fields.items() if value is not None})

    def find(self, names: str) -> str | None:
        return next((name for name in names.split() if _plain(name) in self), None)

    def numbers(self, names: str, *counts: int) -> Array | None:
        """Those under the first of these names that is there."""
        if not (name := self.find(names)):
            return None
        value = self[_plain(name)]
        try:
            values = np.array(value.get("data") if isinstance(value, dict) else value, float).ravel()
            if len(values) in counts and np.isfinite(values).all():
                return values
        except (TypeError, ValueError, OverflowError):
            pass
        raise InputError(f"{name} must hold {' or '.join(map(str, counts))} finite number(s)")

    def number(self, names: str) -> float:
        """0 if it is not there."""
        return 0.0 if (values := self.numbers(names, 1)) is None else float(values[0])

    def part(self, pattern: str) -> "_Named":
        """Those whose names match, under what its group holds."""
        matches = ((re.fullmatch(pattern, name), value) for name, value in self.items())
        return _Named({match[match.lastindex or 0]: value for match, value in matches if match})

    def plus(self, other: Mapping[str, Any]) -> "_Named":
        return _Named({**self, **other})


def _plain(name: object) -> str:
    return re.sub(r"[-_ ]", "", str(name).lower())


def _chain(fields: Mapping[str, Any]) -> list[str]:
    return [name for name, value in fields.items() if re.fullmatch(r"cam\d+", name) and isinstance(value, dict)]


def _calibration(fields: _Named) -> Calibration:
    if chain := _chain(fields):
        return _from_chain({name: _Named(fields[name]) for name in chain})
    if "left.k" not in fields and fields.find("Camera.fx Camera1.fx"):
        return _from_orb_slam(fields)
    if isinstance(fields.get("right"), dict):
        left = fields["left"] if isinstance(fields.get("left"), dict) else {}
        return _rectified(_single(fields.plus(left)), _single(_Named(fields["right"])))
    sides = [fields.part(pattern) for pattern in _SIDES]
    if not fields.find(f"{_MATRIX} fx fl_x fu") and all(side.find(_MATRIX) for side in sides):
        return _from_opencv_pair(fields, *sides)
    camera = _single(fields)
    if camera.left.offset_m > 0:  # a pair that is already rectified
        return replace(camera, left=camera.left.shifted(0), right=camera.left)
    return camera


def _from_chain(cameras: dict[str, _Named]) -> Calibration:
    """Kalibr's or COLMAP's."""
    first, *others = cameras.values()
    if all(other == first for other in others):
        return _single(first)
    if (right_from_left := _motion(others[0], "T_cn_cnm1")) is None:
        for name, sign in (("T_cam_imu", 1), ("T_imu_cam", -1)):
            left, right = _motion(first, name), _motion(others[0], name)
            if left is not None and right is not None:
                right_from_left = np.linalg.matrix_power(right, sign) @ np.linalg.matrix_power(left, -sign)
    choose = f"add #{list(cameras)[1]} or another camera's name to the file's"
    if right_from_left is None:
        raise InputError(f"it holds {len(cameras)} different cameras: {choose}")
    try:
        return pair(_single(first), _single(others[0]), right_from_left)
    except NotSideBySide as cause:
        _log.warning("Only the calibration's first camera is used, as %s; %s to take that.", cause, choose)
        return _single(first)


def _from_orb_slam(fields: _Named) -> Calibration:
    shared = fields.part(r"camera\.(.+)")
    left = _single(shared.plus(fields.part(r"camera1\.(.+)")))
    if (left_from_right := _motion(fields, "Stereo.T_c1_c2 Tlr")) is not None:
        return pair(left, _single(shared.plus(fields.part(r"camera2\.(.+)"))), np.linalg.inv(left_from_right))
    baseline_m = fields.number("Stereo.b") or shared.number("bf") / left.left.intrinsics.fx
    if baseline_m > 0 and not fields.find("DepthMapFactor RGBD.DepthMapFactor"):  # a depth camera's is made up
        return replace(left, right=left.left.shifted(baseline_m))
    return left


def _from_opencv_pair(fields: _Named, left: _Named, right: _Named) -> Calibration:
    shared = fields.part("(image.+|width|height|size|resolution|.*model)")
    first, second = _single(shared.plus(left)), _single(shared.plus(right))
    turn, shift = fields.numbers("R rotation", 3, 9), fields.numbers("T translation", 3)
    if turn is None or shift is None:
        return _rectified(first, second) if right.find("P") else first
    turn = rigid(turn, 0)[:3, :3] if len(turn) == 3 else turn.reshape(3, 3)
    return pair(first, second, np.column_stack([turn, shift]))


def _rectified(left: Calibration, right: Calibration) -> Calibration:
    if right.left.offset_m <= left.left.offset_m:
        raise InputError("the right camera's projection_matrix needs -fx times the baseline as its 4th number")
    return replace(left, right=right.left)


def _motion(fields: _Named, names: str) -> Array | None:
    if (values := fields.numbers(names, 12, 16)) is None:
        return None
    if abs(np.linalg.det(motion := np.vstack([values[:12].reshape(3, 4), (0, 0, 0, 1)])) - 1) > 0.01:
        raise InputError(f"{fields.find(names)} must be a rigid motion, row by row")
    return motion


def _single(fields: _Named) -> Calibration:
    for name in ("camera", "color", "intrinsics", "intrinsic", "projectionparameters", "distortionparameters"):
        if isinstance(inner := fields.get(name), dict) and "data" not in inner:
            fields = fields.plus({name: None}).plus(inner)
    is_fisheye = _is_fisheye(fields)
    fx, fy, cx, cy = _pinhole(fields)
    distortion = _distortion(fields, is_fisheye)
    crop = _Named(fields["roi"] if isinstance(fields.get("roi"), dict) else {})  # of the sensor, in ROS
    size, corner = _size(crop if crop.number("width") else fields), (crop.number("x_offset"), crop.number("y_offset"))
    intrinsics = Intrinsics(fx=fx, fy=fy, cx=cx - corner[0], cy=cy - corner[1])
    if is_fisheye:
        lens = Lens.alone(intrinsics, distortion)
    else:
        lens = Lens.alone(intrinsics.changed(distortion=distortion if any(distortion) else ()))
    # ROS fills the matrices that a driver does not know with zeros.
    if (projection := fields.numbers("projection_matrix P", 12)) is not None and projection[0] > 0:
        projection[[2, 6]] -= corner
        lens = replace(lens, projection=projection.reshape(3, 4))
        if (turn := fields.numbers("rectification_matrix R", 9)) is not None and turn.any():
            lens = replace(lens, rectification=turn.reshape(3, 3))
    return Calibration(size or (round(2 * cx + 1), round(2 * cy + 1)), lens, size_is_guessed=not size)


def _is_fisheye(fields: _Named) -> bool:
    models = [fields[key] for key in map(_plain, _MODEL.split()) if fields.get(key, "") != ""]
    found = str(fields.get("fisheyemodel", 0)).lower() in ("1", "true")
    for model in models:
        name = _plain(model).removeprefix("distortion.").removeprefix("rs2distortion")
        if name not in f"{_PINHOLE} {_REALSENSE} {_FISHEYE}".split():
            raise InputError(
                f"the lens model {str(model)[:40]} is not supported: calibrate the camera as a pinhole with "
                "plumb_bob (radtan), rational_polynomial or equidistant (fisheye) distortion"
            )
        found |= name in _FISHEYE.split()
    if fields.find("xi"):
        raise InputError("the omnidirectional lens model is not supported: calibrate the camera as a fisheye")
    return found


def _pinhole(fields: _Named) -> Array:
    """fx, fy, cx and cy."""
    if (values := fields.numbers(_MATRIX, 4, 9, 12, 16)) is None:
        names = ("fx fl_x fu", "fy fl_y fv", "cx ppx cu", "cy ppy cv")
        if not all(map(fields.find, names)):
            raise InputError("it has no camera_matrix, or fx, fy, cx and cy; `activemem calibrate` makes a calibration")
        values = np.array([fields.number(each) for each in names])
    if len(values) > 4:
        matrix = values.reshape(-1, 3 if len(values) == 9 else 4)[:3, :3]
        (fx, skew, cx), (below, fy, cy), last_row = matrix.T if matrix[2, 0] else matrix  # Open3D's is by columns
        is_pinhole = abs(skew) <= _MOST_SKEW * fx and [below, *last_row] == [0, 0, 0, 1]
        values = np.array([fx, fy, cx, cy]) * is_pinhole
    if min(values[:2]) <= 0:
        raise InputError("camera_matrix must be [fx, 0, cx, 0, fy, cy, 0, 0, 1], with fx and fy above 0")
    return values


def _distortion(fields: _Named, is_fisheye: bool) -> tuple[float, ...]:
    if (values := fields.numbers(_DISTORTION, 0, 2, 4, 5, 8, 12, 14)) is None:
        names = "k1 k2 k3 k4" if is_fisheye else "k1 k2 p1 p2 k3" + " k4 k5 k6" * bool(fields.find("k6"))
        values = np.array([fields.number(name) for name in names.split()])
    elif len(values) == 4 and not fields.find(f"{_MODEL} fisheye_model") and not _may_be_tangential(*values):
        raise InputError(
            "its 4 distortion coefficients may be a fisheye's, and it names no model: add `distortion_model: "
            "equidistant` if cv2.fisheye made it, or else `distortion_model: plumb_bob`"
        )
    if is_fisheye and values[4:].any():
        raise InputError(f"a fisheye lens has 4 distortion coefficients, not {len(values)}")
    return tuple((np.r_[values, np.zeros(4)][:4] if is_fisheye else values).tolist())


def _may_be_tangential(k1: float, k2: float, *last: float) -> bool:
    """A pinhole's p1 and p2 are slight beside its k1 and k2. A fisheye's k3 and k4, in the same places, are not."""
    return max(map(abs, last)) <= _MOST_TANGENTIAL * max(abs(k1), abs(k2))


def _size(fields: _Named) -> Size | None:
    names = ("image_width width cols w", "image_height height rows h")
    if (size := fields.numbers("resolution camera_resolution image_size img_size size DIM", 2)) is None:
        if not any(map(fields.find, names)):
            return None
        size = np.array([fields.number(each) for each in names])
    if size.min() < 1:
        raise InputError("image_width and image_height must be above 0")
    return int(size[0]), int(size[1])
