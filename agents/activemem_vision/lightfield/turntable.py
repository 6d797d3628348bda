"""A camera for uncalibrated pictures of an object that turns in one place. The unit is the image's width."""

import math

from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import Array, Box, centre, look_at
from activemem_vision.lightfield.posed import PosedView

_DISTANCE = 10.0
"""So far that perspective, which is not known, hardly matters."""


def turntable_pose(azimuth_deg: float, elevation_deg: float = 0.0) -> Array:
    azimuth, elevation = math.radians(azimuth_deg), math.radians(elevation_deg)
    level = _DISTANCE * math.cos(elevation)
    return look_at((level * math.cos(azimuth), level * math.sin(azimuth), _DISTANCE * math.sin(elevation)), (0, 0, 0))


def turntable_view(image: Array, azimuth_deg: float, elevation_deg: float = 0.0, box: Box | None = None) -> PosedView:
    """The axis goes through the middle of the box, or else of the image."""
    height, width = image.shape[:2]
    box = box or (width / 4 - 0.5, height / 4 - 0.5, width / 2, height / 2)
    x, y = centre(box)
    camera = Intrinsics(fx=_DISTANCE * width, fy=_DISTANCE * width, cx=x, cy=y)
    return PosedView(image, camera, turntable_pose(azimuth_deg, elevation_deg), box)
