"""Keyframe mapping: a camera's pose from natural landmarks, with bundle adjustment and loop closure."""

from importlib.util import find_spec

HAS_GTSAM = find_spec("gtsam") is not None
"""PyPI has no wheel for Windows. Without it, maps are neither adjusted nor are their loops closed."""
