"""What a source gives for one moment."""

from dataclasses import dataclass

from activemem_vision.geometry import Array


@dataclass(frozen=True)
class Capture:
    time_s: float
    """On the source's own clock: Unix time in most robots' data, from 0 in a video, `time.monotonic()` if live."""
    image: Array
    """8-bit BGR."""
    right: Array | None = None
    depth_mm: Array | None = None
    """16 bits, aligned with `image`, and 0 where unknown."""
    world_from_camera: Array | None = None
    imu: Array | None = None
    """The samples since the capture before, in the inertial sensor's own axes, on the clock of `time_s`.

    A row is `t wx wy wz ax ay az`, in s, rad/s and m/s². What the sensor does not measure is NaN.
    """
    last: bool = False
    """A file ends with it."""
