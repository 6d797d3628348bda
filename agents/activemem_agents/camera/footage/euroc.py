"""EuRoC's layout: in `mav0`, a folder for each sensor, with its `data.csv` and its `sensor.yaml`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from activemem_agents.camera.footage.file_lists import FileList, read_list
from activemem_agents.camera.footage.inertial import motion_in, read_mount
from activemem_agents.camera.footage.layout import Layout
from activemem_agents.camera.footage.stamps import Stamps
from activemem_agents.camera.reader import Imu
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, invert
from activemem_vision.geometry.calibration import Calibration, load_fields, pair, read_calibration

_DATA, _SENSOR = "data.csv", "sensor.yaml"
_CHAIN = "dso/camchain.yaml"
_TRUTHS = ("state_groundtruth_estimate0", "mocap0", "vicon0")
_TOGETHER_S = 0.002


def root_in(folder: Path) -> Path | None:
    return next((each for each in (folder / "mav0", folder) if (each / "cam0" / _DATA).exists()), None)


def layout_of(root: Path) -> Layout:
    name = root.resolve().parent.name if root.resolve().name == "mav0" else root.resolve().name
    left, right, imu, depth = (root / each for each in ("cam0", "cam1", "imu0", "depth0"))
    layout = Layout("a EuRoC sequence", name, pictures := read_list(left / _DATA))
    if (right / _DATA).exists():
        layout = _paired(layout, pictures, read_list(right / _DATA), root)
    if (depth / _DATA).exists():
        layout = replace(layout, depth=depth / _DATA)
    if (imu / _DATA).exists():
        layout = replace(layout, imu=imu / _DATA)
    truth = next((root / each for each in _TRUTHS if (root / each / _DATA).exists()), None)
    if (chain := root.parent / _CHAIN).exists() and not (left / _SENSOR).exists():
        return _by_chain(layout, chain, truth)
    if not (left / _SENSOR).exists():
        lack = f"the poses are left out: they are the body's, and no {left / _SENSOR} says where the camera sits on it"
        return replace(layout, warnings=(*layout.warnings, lack)) if truth else layout
    body_from_camera = _body_from(left)
    if truth:
        posed_from_camera = invert(_body_from(truth)) @ body_from_camera
        layout = replace(layout, poses=truth / _DATA, quaternion="wxyz", posed_from_camera=posed_from_camera)
    if layout.imu and (imu / _SENSOR).exists():
        mount = replace(read_mount(imu / _SENSOR), camera_from_imu=invert(body_from_camera) @ _body_from(imu))
        layout = replace(layout, imu_mount=mount)
    cameras = [left, right] if layout.right and (right / _SENSOR).exists() else [left]
    files = " and ".join(f"{each.name}/{_SENSOR}" for each in cameras)
    return replace(layout, calibration=lambda: _calibration(*cameras), calibration_from=files)


def _by_chain(layout: Layout, chain: Path, truth: Path | None) -> Layout:
    """TUM-VI has Kalibr's file instead, and its poses are the inertial sensor's."""
    layout = replace(layout, calibration=lambda: read_calibration(chain), calibration_from=_CHAIN)
    first = load_fields(chain).get("cam0")
    if not isinstance(first, dict) or (camera_from_imu := motion_in(first, "T_cam_imu", chain)) is None:
        raise InputError(f"{chain} has no T_cam_imu under cam0")
    layout = replace(layout, imu_mount=Imu(camera_from_imu), posed_from_camera=invert(camera_from_imu))
    return replace(layout, poses=truth and truth / _DATA, quaternion="wxyz")


def _calibration(left: Path, right: Path | None = None) -> Calibration:
    alone = read_calibration(left / _SENSOR)
    if not right:
        return alone
    return pair(alone, read_calibration(right / _SENSOR), invert(_body_from(right)) @ _body_from(left))


def _body_from(sensor: Path) -> Array:
    """A sensor that does not say is the body."""
    path = sensor / _SENSOR
    motion = motion_in(load_fields(path), "T_BS", path) if path.exists() else None
    return np.eye(4) if motion is None else motion


def _paired(layout: Layout, left: FileList, right: FileList, root: Path) -> Layout:
    """In some sequences one camera lacks frames that the other has."""
    if not (left.stamps and right.stamps):
        return replace(layout, right=right)
    order = np.argsort(right.stamps.values)
    after = np.searchsorted(right.stamps.values[order], left.stamps.values - _TOGETHER_S)
    partners = order[after.clip(max=len(order) - 1)]
    kept = np.flatnonzero(abs(right.stamps.values[partners] - left.stamps.values) <= _TOGETHER_S)
    if not kept.size:
        raise InputError(f"cam0 and cam1 in {root} have no frame at the same time, so they are no stereo pair")
    stamps, lone = Stamps(left.stamps.values[kept], left.stamps.unit), len(left.files) - len(kept)
    return replace(
        layout,
        pictures=FileList([left.files[n] for n in kept], stamps, f"cam0/{_DATA}"),
        right=FileList([right.files[n] for n in partners[kept]], stamps),
        warnings=(f"{lone} of cam0's frames are left out, as cam1 has none at their times",) if lone else (),
    )
