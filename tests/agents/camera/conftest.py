import numpy as np
import pytest

from activemem import Intrinsics
from activemem_agents.camera.capture import Capture
from activemem_agents.camera.recorder import Recorder
from activemem_vision.geometry import rigid
from activemem_vision.geometry.calibration import Calibration, Lens


@pytest.fixture
def recording(tmp_path):
    """Six frames at 10 Hz, ever brighter, from a camera that slides and turns; every third has depth."""
    calibration = Calibration((64, 48), Lens.alone(Intrinsics(fx=50, fy=51, cx=31.5, cy=23.5)))
    with Recorder(tmp_path / "hall", (64, 48), 10, calibration) as recorder:
        for number in range(6):
            depth = np.full((48, 64), 1000 + number, np.uint16) if number % 3 == 0 else None
            pose = rigid((0, 0, number / 10), (number, 0, 0))
            recorder.add(Capture(number / 10, np.full((48, 64, 3), 40 * number, np.uint8), None, depth, pose))
    return tmp_path / "hall"
