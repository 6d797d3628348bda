"""What every kind of source is given, and what it gives."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Protocol, Self

import numpy as np

from activemem_agents.camera.capture import Capture
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, Size
from activemem_vision.geometry.calibration import Calibration

AXES = {
    "optical": np.eye(4),
    "body": np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]], float),
    "opengl": np.diag([1.0, -1, -1, 1]),
}
"""From an optical frame, with x right, y down and z forward, to each frame that a camera's pose may be given for.

By REP 103 a body has x forward, y left and z up. OpenGL, ARKit, ARCore and Blender have x right, y up and z back.
"""
_CHOICES = {
    "quaternion": ("xyzw", "wxyz"),
    "pose_direction": ("camera-to-world", "world-to-camera"),
    "camera_axes": AXES,
}


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a source. Each is an option of the commands, and a keyword of `Memory.play`."""

    calibration: Path | None = None
    """Takes the place of the source's own."""
    right: str | None = None
    """The right camera of a pair: a second source, or a bag's topic."""
    poses: Path | None = None
    """A table of the camera's poses, in the place of the source's own."""
    depth_scale: float | None = None
    """The stored value that means one metre."""
    quaternion: Literal["xyzw", "wxyz"] | None = None
    pose_direction: Literal["camera-to-world", "world-to-camera"] | None = None
    time_offset: float | None = None
    """Seconds to add to the times of poses and depth, to put them on the pictures' clock."""
    fps: float | None = None
    """For pictures that have no times."""
    topic: tuple[str, ...] = ()
    """A bag's topics to read, where there is a choice. What each is for follows from its messages."""
    fixed_frame: str | None = None
    """The frame of a bag's `/tf` that is the world."""
    pose_frame: str | None = None
    """The frame whose pose a bag's pose topic gives."""
    camera_axes: Literal["optical", "body", "opengl"] | None = None
    """Those of the camera in a table of poses, or of the frame that a bag's pictures name."""

    def __post_init__(self) -> None:
        for name, value in (("--depth-scale", self.depth_scale), ("--fps", self.fps)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be above 0, not {value:g}")
        if self.time_offset is not None and not math.isfinite(self.time_offset):
            raise InputError(f"--time-offset is a number of seconds, not {self.time_offset}")
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"--{name.replace('_', '-')} is {' or '.join(choices)}, not {value}")

    @classmethod
    def of(cls, **given: Any) -> Self:
        """From keywords as people write them: a file as text or as a path, and one topic or several."""
        topic = given.pop("topic", None) or ()
        kinds = {"calibration": Path, "poses": Path, "right": str}
        converted = {name: kind(given[name]) for name, kind in kinds.items() if given.get(name) is not None}
        return cls(**(given | converted), topic=(topic,) if isinstance(topic, str) else tuple(topic))

    def refuse_all_but(self, *used: str, source: str) -> None:
        """Each reader names the options that it uses, so that none is ignored. All can use `calibration`."""
        for each in fields(self):
            if each.name not in (*used, "calibration") and getattr(self, each.name) not in (None, ()):
                raise InputError(f"--{each.name.replace('_', '-')} does not apply to {source}")


@dataclass(frozen=True)
class Imu:
    """An inertial sensor. What the source does not state is None."""

    camera_from_imu: Array | None = None
    """4x4, to the left camera before it is rectified."""
    noise: dict[str, float] = field(default_factory=dict)
    """By Kalibr's names, such as `gyroscope_noise_density` and `accelerometer_random_walk`."""


@dataclass(frozen=True)
class Contents:
    """What is known of a source without reading all of it."""

    kind: str
    """As in "a ROS 2 bag"."""
    name: str
    """The camera's name, unless the user gives one."""
    size: Size
    """Of the first picture."""
    fps: float
    frame_count: int = 0
    """It may be an estimate; 0 if unknown."""
    start_s: float = 0.0
    """The first capture's time."""
    is_live: bool = False
    is_pair: bool = False
    has_depth: bool = False
    calibration: Calibration | None = None
    world: str | None = None
    """The name for the world of its own poses, if it has any."""
    imu: Imu | None = None
    details: dict[str, str] = field(default_factory=dict)
    """Where each part comes from and how it is read, under "pictures", "calibration", "depth", "poses" and "imu"."""
    warnings: tuple[str, ...] = ()
    """What was assumed or left out, with the option that changes it."""


class Reader(Protocol):
    """Made from a path and `ReadOptions`, and iterated once. Bad input raises `InputError`, at once if it can.

    `Source` puts the user's calibration in place of the reader's, and marks the last capture.
    """

    @property
    def contents(self) -> Contents: ...

    def __iter__(self) -> Iterator[Capture]:
        """In the order of their times."""

    def close(self) -> None: ...
