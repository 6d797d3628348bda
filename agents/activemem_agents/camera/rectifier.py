"""Turns a source's captures into those of the pinhole camera that agents expect."""

from dataclasses import replace

import numpy as np

from activemem import Intrinsics
from activemem_agents.camera.capture import Capture
from activemem_agents.camera.reader import Imu
from activemem_agents.camera.rig import Fisheye, Rig
from activemem_vision.geometry import Array, Size, rigid
from activemem_vision.geometry.calibration import Calibration


class Rectifier:
    """`intrinsics` and `baseline_m` are those of the capture that `apply` gave last, as the size may change."""

    def __init__(self, calibration: Calibration | None, *, is_pair: bool) -> None:
        self._calibration, self._is_pair = calibration, is_pair
        self._size: Size | None = None
        self._rig: Rig | None = None
        self._fisheye: Fisheye | None = None
        self._rectified_from_raw = np.eye(4)
        self.intrinsics: Intrinsics | None = None
        self.baseline_m: float | None = None

    def apply(self, capture: Capture) -> Capture:
        """Of a pair that is not calibrated, only the left picture stays."""
        size = (capture.image.shape[1], capture.image.shape[0])
        if size != self._size and self._calibration:
            self._fit(self._calibration.for_size(size))
        self._size = size
        if self._rig:
            return self._rig.rectify(capture)
        return replace(self._fisheye.rectify(capture) if self._fisheye else capture, right=None)

    def raw_pose(self, world_from_rectified: Array) -> Array:
        """That of the camera as the source has it."""
        return world_from_rectified @ self._rectified_from_raw

    def camera_from(self, imu: Imu | None) -> Array | None:
        """Where the inertial sensor sits in the frame of the camera that `apply` gave last, if that is known."""
        if imu is None or imu.camera_from_imu is None:
            return None
        return self._rectified_from_raw @ imu.camera_from_imu

    def _fit(self, fitted: Calibration) -> None:
        self._rig = Rig(fitted.left, fitted.right, fitted.size) if fitted.right and self._is_pair else None
        self._fisheye = Fisheye(fitted.left, fitted.size) if fitted.left.fisheye and not self._rig else None
        self._rectified_from_raw = rigid(fitted.left.rectification, (0, 0, 0)) if self._rig else np.eye(4)
        self.intrinsics = self._rig.intrinsics if self._rig else fitted.left.intrinsics
        self.baseline_m = self._rig.baseline_m if self._rig else None
