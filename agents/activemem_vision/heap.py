"""Gives freed RAM back to the system."""

import ctypes
import sys

_MALLOC_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def trim() -> None:
    """glibc keeps all that lies below its last block in use, which after a burst of images is most of the heap."""
    if _MALLOC_TRIM:
        _MALLOC_TRIM(0)
