"""The calibration of a camera or a stereo pair: read as the usual tools write it, and written as ROS does."""

from activemem_vision.geometry.calibration.fields import load_fields
from activemem_vision.geometry.calibration.lenses import Calibration, Lens, pair
from activemem_vision.geometry.calibration.reading import calibration_of, read_calibration
from activemem_vision.geometry.calibration.writing import write_calibration

__all__ = ["Calibration", "Lens", "calibration_of", "load_fields", "pair", "read_calibration", "write_calibration"]
