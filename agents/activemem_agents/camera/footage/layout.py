"""Where the parts of a source are."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from activemem_agents.camera.address import Address
from activemem_agents.camera.footage.file_lists import FileList
from activemem_agents.camera.reader import Imu
from activemem_vision.geometry import Array
from activemem_vision.geometry.calibration import Calibration


@dataclass(frozen=True)
class Layout:
    kind: str
    name: str
    pictures: Address | Path | FileList
    right: Address | Path | FileList | None = None
    times: Path | None = None
    """A table with each frame's time."""
    calibration: Callable[[], Calibration] | None = None
    """It is not read if the user gives another."""
    calibration_from: str = ""
    depth: Path | None = None
    """A list of files, or their folder."""
    depth_scale: float | None = None
    depth_reach_s: float = 0
    """A depth image goes with a frame within this time, or else within half a frame."""
    poses: Path | None = None
    other_poses: Path | None = None
    """A file that may hold poses, though not under a name that says whose."""
    quaternion: str | None = None
    """The order in a table whose header does not say."""
    posed_from_camera: Array = field(default_factory=lambda: np.eye(4))
    """The poses may be those of a body that carries the camera."""
    imu: Path | None = None
    imu_mount: Imu = field(default_factory=Imu)
    warnings: tuple[str, ...] = ()
