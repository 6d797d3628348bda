"""Rigid devices that carry bright markers, and where a stereo pair sees them."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from activemem_schemas.document import Document
from activemem_schemas.element import Element
from activemem_schemas.fields import Label, Matrix4, Numbers
from activemem_schemas.names import normal_label, stable_id

FEWEST_MARKERS, MOST_MARKERS = 4, 20


def _are_markers(numbers: tuple[float, ...]) -> tuple[float, ...]:
    if len(numbers) % 3 or not FEWEST_MARKERS <= len(numbers) // 3 <= MOST_MARKERS:
        raise ValueError(f"a device has {FEWEST_MARKERS} to {MOST_MARKERS} markers, each given as x y z")
    return numbers


class Mount(Element):
    """A camera that is fixed to a device. `rig` is the stereo camera that watches it, and stands still in `world`."""

    camera: str
    device_from_camera: Matrix4
    rig: str
    world: str
    world_from_rig: Matrix4


class Device(Document, layer="feature"):
    """A rigid body. `markers` is `x y z x y z ...` in metres, in its own frame."""

    name: Label
    markers: Annotated[Numbers, AfterValidator(_are_markers)]
    mount: Mount | None = None

    @staticmethod
    def id_for(name: str) -> str:
        return stable_id("device", normal_label(name))


class DevicePose(Document, layer="episodic", fleeting=True):
    """Where a device was in one stereo frame, seen from the left camera. `lost` is written once, and has no pose."""

    device: Label
    camera: str
    state: Literal["tracked", "predicted", "lost"]
    camera_from_device: Matrix4 | None = None
    markers: int = 0
    """How many of its markers were seen."""
