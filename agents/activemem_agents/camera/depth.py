"""Turns depth, as cameras and data sets store it, into millimetres."""

import cv2
import numpy as np

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, Size

_PLAUSIBLE_M = (0.05, 30.0)
"""For an image's median. Beyond these, a wrong unit is likelier than such a scene."""
_UNKNOWN = 65535


def usual_scale(stored: Array) -> float:
    """The value that means one metre, as ROS has it: whole numbers are millimetres, and others metres."""
    return 1.0 if stored.dtype.kind == "f" else 1000.0


def _metres(stored: Array, scale: float | None) -> Array:
    """0 where unknown."""
    known = np.isfinite(stored) & (stored > 0) & (stored != _UNKNOWN)
    return np.where(known, stored, 0).astype(np.float32) / np.float32(scale or usual_scale(stored))


def to_millimetres(stored: Array, scale: float | None = None) -> Array:
    """`scale` is the value that means one metre. 0, 65535, NaN, infinity and all beyond 65 m become 0, for unknown."""
    millimetres = np.minimum(_metres(stored, scale), 66) * 1000 + 0.5
    return np.where(millimetres < _UNKNOWN, millimetres, 0).astype(np.uint16)


def median_m(stored: Array, scale: float | None = None) -> float | None:
    """None if nothing is known."""
    metres = _metres(stored, scale)
    return float(np.median(metres[metres > 0])) if metres.any() else None


def check_scale(stored: Array, shown: str, scale: float | None = None) -> None:
    """Refuses a scale that was assumed and cannot be right. Not for one that the user gave."""
    if (median := median_m(stored, scale)) and not _PLAUSIBLE_M[0] <= median <= _PLAUSIBLE_M[1]:
        raise InputError(
            f"at {scale or usual_scale(stored):g} units a metre, the scene in {shown} would be {median:.3g} m away: "
            "give the value that means one metre with --depth-scale"
        )


def fitted(depth_mm: Array, size: Size, shown: str) -> Array:
    """At the size of the picture that it is aligned with."""
    height, width = depth_mm.shape
    if abs(height * size[0] / width - size[1]) > size[0] / width:
        raise InputError(f"{shown} is {width}x{height}, so it cannot be aligned with {size[0]}x{size[1]} pictures")
    return cv2.resize(depth_mm, size, interpolation=cv2.INTER_NEAREST_EXACT)
