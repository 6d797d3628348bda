"""What a source gives for one moment."""

from dataclasses import dataclass

from activemem_vision.geometry import Array


@dataclass(frozen=True)
class Capture:
    time_s: float
    """From the source's start."""
    image: Array
    right: Array | None = None
    depth_mm: Array | None = None
    """16 bits, aligned with `image`, and 0 where unknown."""
    world_from_camera: Array | None = None
    last: bool = False
    """A file ends with it."""
