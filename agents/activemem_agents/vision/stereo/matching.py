"""Disparities from a rectified pair."""

from activemem_vision.stereo.matching import match

__all__ = ["match"]
