"""Runs a tracker together with an inertial sensor."""

import threading
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from activemem_schemas.kinds.inertial import ImuNoise
from activemem_vision.geometry import Array
from activemem_vision.mapping.fixes import Fix, Prediction
from activemem_vision.mapping.inertial.samples import Readings
from activemem_vision.mapping.inertial.settings import InertialSettings
from activemem_vision.mapping.inertial.window import Window
from activemem_vision.mapping.tracker import Tracker
from activemem_vision.mapping.views import Control, View
from activemem_vision.media.pixels import grey_of, shrunk


class Inertial:
    """One for each camera. `add` may be called while `track` runs on another thread."""

    def __init__(self, settings: InertialSettings | None = None) -> None:
        settings = settings or InertialSettings()
        self._settings, self._lock = settings, threading.Lock()
        self._readings, self._window = Readings(), Window(settings)
        self._last: Fix | None = None
        """The newest from pictures."""
        self._time_s, self._is_blind = -np.inf, False
        self._detail = 0.0
        """The most that recent pictures had. It halves in a second."""

    @property
    def problem(self) -> str | None:
        """Why the sensor, or a part of it, is not used."""
        return self._window.problem

    def add(self, samples: Array, camera_from_imu: Array | None, noise: ImuNoise | None = None) -> None:
        """Rows of `t wx wy wz ax ay az` on the views' clock, in any order, with NaN for what is not measured."""
        rows, since_s = np.reshape(samples, (-1, 7)), self._time_s - 2 * self._settings.window_s
        with self._lock:
            before = self._readings
            self._readings = Readings(
                before.turns.extended(rows[:, :4], since_s),
                before.forces.extended(rows[:, [0, 4, 5, 6]], since_s),
                before.camera_from_imu if camera_from_imu is None else camera_from_imu,
                noise or before.noise,
            )

    def track(self, tracker: Tracker, view: View, control: Callable[[], Control | None] | None = None) -> Fix | None:
        """In place of `tracker.update`."""
        readings, window, settings = self._readings, self._window, self._settings
        if not readings.turns and not readings.forces:
            return tracker.update(view, control=control)
        if view.time_s <= self._time_s or (self._last and self._last.refined().map is not tracker.map):
            self._last = None
            window.clear()
        self._time_s = view.time_s
        window.has_depth |= view.depth_m is not None
        detail = _detail_of(view.image)
        is_poor = detail < settings.least_detail * self._detail
        if is_poor and window.is_confirmed and (fix := self._blind(readings, settings.blurred_error_m)):
            return fix
        # A sensor that is wrong would lead the tracker astray before it could be found out.
        carried = self._carried(readings) if window.is_confirmed or self._is_blind else None
        predicted = Prediction(carried.world_from_camera, carried.error) if carried else None
        if not (fix := tracker.update(view, predicted=predicted, control=control)):
            return self._blind(readings, settings.most_blind_error_m)
        age_s = fix.time_s - self._last.time_s if self._last and not self._is_blind else np.inf
        self._last, self._is_blind, self._detail = fix, False, max(detail, self._detail * 0.5**age_s)
        if fix.time_s - window.end_s < 0.95 * settings.spacing_s:
            return fix
        window.add(fix, readings)
        return fix.refined()

    def _blind(self, readings: Readings, most_error_m: float) -> Fix | None:
        """The pose by the sensor alone, if it is sure enough."""
        was_blind, self._is_blind = self._is_blind, True
        if not self._last or self._time_s - self._last.time_s > self._settings.longest_blind_s:
            return None
        if not was_blind and self._last.time_s > self._window.end_s:
            self._window.add(self._last, readings)
        carried, metres_per_unit = self._carried(readings), self._window.metres_per_unit
        return carried if carried and metres_per_unit and carried.error * metres_per_unit <= most_error_m else None

    def _carried(self, readings: Readings) -> Fix | None:
        """The last fix from pictures, taken along to now."""
        if not self._last or self._time_s - self._last.time_s > self._settings.longest_guess_s:
            return None
        last = self._last.refined()
        if not (moved := self._window.motion(last, self._time_s, readings)):
            return None
        pose, error = last.world_from_camera @ moved[0], float(np.hypot(last.error, moved[1]))
        return replace(last, time_s=self._time_s, world_from_camera=pose, error=error, basis="inertial")


def _detail_of(image: Array) -> float:
    """Blur and darkness both lower it. At this size, noise adds little."""
    return float(cv2.meanStdDev(cv2.Laplacian(shrunk(grey_of(image), 240)[0], cv2.CV_16S))[1].item())
