"""Turns a source's captures into those of the pinhole camera that agents expect."""

from dataclasses import replace

from activemem import Intrinsics
from activemem_agents.camera.capture import Capture
from activemem_agents.camera.rig import Rig
from activemem_vision.geometry import Size
from activemem_vision.geometry.calibration import Calibration


class Rectifier:
    """`intrinsics` and `baseline_m` are those of the capture that `apply` gave last, as the size may change."""

    def __init__(self, calibration: Calibration | None, *, is_pair: bool) -> None:
        self._calibration, self._is_pair = calibration, is_pair
        self._size: Size | None = None
        self._rig: Rig | None = None
        self.intrinsics: Intrinsics | None = None
        self.baseline_m: float | None = None

    def apply(self, capture: Capture) -> Capture:
        """Of a pair that is not calibrated, only the left picture stays."""
        size = (capture.image.shape[1], capture.image.shape[0])
        if size != self._size and self._calibration:
            self._fit(self._calibration.for_size(size))
        self._size = size
        return self._rig.rectify(capture) if self._rig else replace(capture, right=None)

    def _fit(self, fitted: Calibration) -> None:
        self._rig = Rig(fitted.left, fitted.right, fitted.size) if fitted.right and self._is_pair else None
        self.intrinsics = self._rig.intrinsics if self._rig else fitted.left.intrinsics
        self.baseline_m = self._rig.baseline_m if self._rig else None
