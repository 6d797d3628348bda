"""Fuses an inertial sensor with the mapper: for gravity, for scale, and for poses while the pictures fail."""

from activemem_vision.mapping.inertial.fusion import Inertial
from activemem_vision.mapping.inertial.settings import InertialSettings

__all__ = ["Inertial", "InertialSettings"]
