"""Cameras, their frames, and where they were."""

from datetime import timedelta
from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from activemem_schemas.document import Document
from activemem_schemas.element import Blob, Element
from activemem_schemas.fields import Matrix4, Numbers

LONGEST_LEAD = timedelta(days=1)
"""A file that is played fast runs ahead of the clock. A frame that leaps further than this has a wrong time."""


class Intrinsics(Element):
    """A pinhole camera in pixels. `distortion` is OpenCV's `k1 k2 p1 p2 k3 ...`, or nothing."""

    fx: PositiveFloat
    fy: PositiveFloat
    cx: float
    cy: float
    distortion: Numbers = ()


class Placement(Element):
    """Where a camera is: its camera-to-world matrix, row by row, in the world frame that `world` names."""

    world: str
    world_from_camera: Matrix4
    map_revision: int | None = None
    """For a pose found in a map: it allows for each `adjustment` up to this revision, and for no later one."""


class Camera(Document, layer="feature"):
    """A source of frames."""

    name: str
    width: PositiveInt
    height: PositiveInt
    world: str | None = None
    intrinsics: Intrinsics | None = None


class Frame(Document, layer="pictorial", fleeting=True):
    """One picture from a camera. Depth is a 16-bit PNG in millimetres, aligned with it, and 0 where unknown."""

    camera: str
    width: PositiveInt
    height: PositiveInt
    baseline_m: PositiveFloat | None = None
    last: bool = False
    """The footage ends with it, so there is no use in waiting for more."""
    same_as: str | None = None
    """The hash of an earlier frame's image that shows the same, from the same place, but for noise."""
    redundant: bool = False
    """It shows nothing new, and a recent frame that is not marked so stands for it. Agents may leave it unread."""
    image: Blob
    depth: Blob | None = None
    right: Blob | None = None
    """With `baseline_m`, the other image of a rectified stereo pair."""
    intrinsics: Intrinsics | None = None
    placement: Placement | None = None

    @property
    def original(self) -> str:
        """Equal for frames that show the same, so that what was worked out for one holds for the others."""
        return self.same_as or self.image.sha256


class Pose(Document, layer="episodic", fleeting=True):
    """Where the camera was, if that is known, for a frame that came without a placement. It has the frame's time."""

    camera: str
    frame: str
    state: Literal["tracked", "lost"]
    basis: Literal["board", "landmarks", "inertial"] | None = None
    error_m: float | None = None
    """The position's standard deviation, if the calibration and the landmarks are right."""
    lacks: Literal["scale", "world"] | None = None
    """Why a camera that is followed counts as `lost`: its map has no metres, or it may yet prove to be a known one."""
    placement: Placement | None = None
