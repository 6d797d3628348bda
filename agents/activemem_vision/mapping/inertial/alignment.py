"""Gives a map its "up" and its metres, and corrects them when that matters."""

import numpy as np

from activemem_schemas.warps import scale_of
from activemem_vision.geometry import Array, angle_between_deg
from activemem_vision.mapping.inertial.settings import InertialSettings
from activemem_vision.mapping.keyframes import Keyframe, scaling_by
from activemem_vision.mapping.level import levelling
from activemem_vision.mapping.map import Map


class Alignment:
    """Of one map. A frame that is given from outside, by a board or a robot, is left as it is.

    Only a surer estimate replaces the one in force, so the moves come to an end.
    """

    def __init__(self, map: Map, settings: InertialSettings) -> None:
        self.map, self._settings = map, settings
        self._tilt_error_deg = settings.most_tilt_deg
        self._scale_error = 0.0
        """Stays 0 if the metres come from elsewhere."""
        self._scaled: tuple[Keyframe, float] | None = None
        """The oldest keyframe and its size, by which a length that the user gives is noticed."""
        self._is_on_trust = False

    def level(self, up: Array, error_deg: float, *, is_confirmed: bool) -> None:
        """At rest, a sensor's axes must be taken on trust. That levels a map, but overrules no other."""
        self._is_on_trust &= not is_confirmed
        if self.map.is_fixed or error_deg > self._settings.most_tilt_deg:
            return
        tilt_deg = angle_between_deg(up, np.array([0, 0, 1]))
        matters = tilt_deg > max(self._settings.tilt_matters_deg, 2 * error_deg)
        is_better = (is_confirmed or self._is_on_trust) and error_deg < self._tilt_error_deg
        if not self.map.is_level or (is_better and matters):
            self.map.move(levelling(up))
            self.map.is_level, self._is_on_trust = True, not is_confirmed
            self._tilt_error_deg = error_deg

    def scale(self, metres_per_unit: float, error: float) -> bool:
        """Whether the map's unit has changed by that factor."""
        if self.map.is_fixed or error > self._settings.most_scale_error:
            return False
        if self._scaled and not np.isclose(scale_of(self._scaled[0].frame), self._scaled[1]):
            self._scale_error = 0.0
        matters = abs(np.log(metres_per_unit)) > max(self._settings.scale_matters, 2 * error)
        if self.map.is_metric and not (matters and error < self._scale_error):
            return False
        self.map.move(scaling_by(metres_per_unit))
        self.map.is_metric, self._scale_error = True, error
        oldest = next(iter(self.map.keyframes.values()))
        self._scaled = oldest, float(scale_of(oldest.frame))
        return True

    def withdraw(self) -> None:
        """The sensor has turned out to be wrong."""
        if self._is_on_trust:
            self.map.is_level = self._is_on_trust = False
