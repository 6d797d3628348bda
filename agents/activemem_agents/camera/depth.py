"""Turns depth, as cameras and data sets store it, into millimetres."""

import zipfile
from pathlib import Path

import cv2
import numpy as np

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, Size

_PLAUSIBLE_M = (0.05, 30.0)
"""For an image's median. Beyond these, a wrong unit is likelier than such a scene."""
_USUAL_M = (0.4, 5.0)
_FARTHEST_MM = 65000
_UNKNOWN = (32767, 65535)
"""Besides 0: where 16 bits end, with and without a sign."""
DEPTH_ENDINGS = {".npy", ".npz", ".pfm", ".pgm", ".png", ".tif", ".tiff"}


def read_depth(path: Path) -> Array:
    """The values as they are stored."""
    stored: Array | None
    try:
        if path.suffix.lower() == ".npz":
            with np.load(path) as archive:
                stored = archive[archive.files[0] if len(archive.files) == 1 else "depth"]
        elif path.suffix.lower() == ".npy":
            stored = np.load(path)
        else:
            stored = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, cv2.error):
        stored = None
    if stored is not None and stored.dtype.kind in "uif" and stored.itemsize > 1:
        stored = stored.squeeze()
        if stored.ndim == 3 and stored.shape[2] == 3 and np.array_equal(stored[..., 0], stored[..., 1], equal_nan=True):
            stored = stored[..., 0]
        if stored.ndim == 2:
            return stored
    raise InputError(
        f"{path} is not a 16-bit or floating-point depth image of one channel, in PNG, PGM, TIFF, PFM, NPY or NPZ; "
        "one of 8 bits or in colours only shows depth, and has lost the distances"
    )


def usual_scale(stored: Array) -> float:
    """The value that means one metre, as ROS has it: whole numbers are millimetres, and others metres."""
    return 1.0 if stored.dtype.kind == "f" else 1000.0


def _is_known(stored: Array) -> Array:
    return np.asarray(np.isfinite(stored) & (stored > 0) & (stored != _UNKNOWN[0]) & (stored != _UNKNOWN[1]))


def _metres(stored: Array, scale: float | None) -> Array:
    """0 where unknown."""
    return np.where(_is_known(stored), stored, 0).astype(np.float32) / np.float32(scale or usual_scale(stored))


def to_millimetres(stored: Array, scale: float | None = None) -> Array:
    """`scale` is the value that means one metre. What is unknown, or beyond 65 m, becomes 0."""
    if stored.dtype == np.uint16 and scale in (None, 1000):
        return stored.copy() if stored.max() < _UNKNOWN[0] else stored * (_is_known(stored) & (stored <= _FARTHEST_MM))
    millimetres = np.minimum(_metres(stored, scale), 66) * 1000 + 0.5
    return np.where(millimetres < _FARTHEST_MM + 1, millimetres, 0).astype(np.uint16)


def median_m(stored: Array, scale: float | None = None) -> float | None:
    """None if nothing is known."""
    metres = _metres(stored, scale)
    return float(np.median(metres[metres > 0])) if metres.any() else None


def check_scale(stored: Array, shown: str, scale: float | None = None) -> str | None:
    """For a scale that was assumed: refuses one that cannot be right, and gives a warning of one that is doubtful."""
    if not (median := median_m(stored, scale)):
        return None
    found = f"at a scale of {scale or usual_scale(stored):g}, the scene in {shown} is {median:.3g} m away"
    advice = "give the value that means one metre with --depth-scale, such as 1000 for millimetres or 5000 for TUM"
    is_usual = stored.dtype.kind == "f" or _USUAL_M[0] <= median <= _USUAL_M[1]
    # Millimetres that were multiplied for storage, as TUM's are by 5, keep that factor in common.
    values = np.unique(stored[_is_known(stored)]) if not is_usual and median > 1 else np.zeros(0, int)
    if (len(values) > 20 and np.gcd.reduce(values) >= 4) or not _PLAUSIBLE_M[0] <= median <= _PLAUSIBLE_M[1]:
        raise InputError(f"{found}: {advice}")
    return None if is_usual else f"{found}; if it is not, {advice}"


def fitted(depth_mm: Array, size: Size, shown: str) -> Array:
    """At the size of the picture that it is aligned with."""
    height, width = depth_mm.shape
    if abs(height * size[0] / width - size[1]) > size[0] / width:
        raise InputError(f"{shown} is {width}x{height}, so it cannot be aligned with {size[0]}x{size[1]} pictures")
    return depth_mm if (width, height) == size else cv2.resize(depth_mm, size, interpolation=cv2.INTER_NEAREST_EXACT)
