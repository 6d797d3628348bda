"""The last seconds of a camera's poses, and what they and its inertial sensor say together."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from activemem_vision.geometry import Array, angle_deg, normalised
from activemem_vision.mapping import HAS_GTSAM
from activemem_vision.mapping.fixes import Fix
from activemem_vision.mapping.inertial import gyroscope
from activemem_vision.mapping.inertial.alignment import Alignment
from activemem_vision.mapping.inertial.samples import GRAVITY_M_S2, Readings
from activemem_vision.mapping.inertial.settings import InertialSettings

if TYPE_CHECKING:  # it loads GTSAM, which most cameras never need
    from activemem_vision.mapping.inertial import smoother

_SCALE_ERRORS = {"depth": 0.03, "one lens": 0.3, "unknown": 1.5}
"""Of the logarithm of a map's unit, before the fit. With one lens, metres drift."""
_USUAL_DISTANCE_M = 2.0
"""To what a camera sees. It starts the search for a scale, and decides nothing."""
_USUAL_SPEED_M_S = 1.0
_WRONG_FORCE = (
    "the accelerometer does not move as the pictures do: "
    f"check camera_from_imu, and that it reads {GRAVITY_M_S2} m/s² upwards at rest"
)


class Window:
    def __init__(self, settings: InertialSettings) -> None:
        self._settings, self._known = settings, gyroscope.Calibration()
        self._fixes: list[Fix] = []
        self._alignment: Alignment | None = None
        self._estimate: smoother.Estimate | None = None
        self._was_metric = self._had_parallax = self.has_depth = False
        self._doubted_s = np.inf
        """Since when sensor and pictures have not been seen to agree, after they disagreed."""
        self._lack: str | None = None
        self._fault: str | None = None

    @property
    def problem(self) -> str | None:
        return self._lack or self._fault

    @property
    def is_confirmed(self) -> bool:
        return self._known.is_confirmed

    @property
    def end_s(self) -> float:
        return self._fixes[-1].time_s if self._fixes else -np.inf

    @property
    def metres_per_unit(self) -> float | None:
        """If it is known at least roughly, so that the sensor can tell how far the camera goes."""
        estimate = self._estimate
        return estimate.metres_per_unit if estimate and estimate.scale_error <= _SCALE_ERRORS["one lens"] else None

    def clear(self) -> None:
        self._fixes, self._estimate, self._doubted_s = [], None, np.inf

    def motion(self, start: Fix, end_s: float, readings: Readings) -> tuple[Array, float] | None:
        """The camera at `end_s` as seen from that fix, and the position's error, in the map's unit."""
        known, estimate, span_s = self._known, self._estimate, end_s - start.time_s
        # After a merge, or once a length is given, the map's unit is not that of the estimate.
        is_current = self._alignment and (start.map, start.map.is_metric) == (self._alignment.map, self._was_metric)
        if not (estimate and is_current):
            turn = gyroscope.turn_between(known, readings.turns, start.time_s, end_s, self._settings)
            return None if turn is None else (turn, start.keyframe.distance * span_s)
        from activemem_vision.mapping.inertial import smoother

        sensor = smoother.Preintegrator(readings, known, self._settings)
        if not (moved := estimate.motion(sensor, start.time_s, end_s)):
            return None
        step, error_m = moved
        # Wrong axes would put a share of gravity into the acceleration, as large as the angle turned.
        doubt_m = 0 if known.is_confirmed else np.radians(angle_deg(step, np.eye(4))) * GRAVITY_M_S2 * span_s**2 / 2
        way_m = float(np.linalg.norm(step[:3, 3])) * min(estimate.scale_error, 1)
        step[:3, 3] /= estimate.metres_per_unit
        return step, float(np.linalg.norm([error_m, doubt_m, way_m])) / estimate.metres_per_unit

    def add(self, newest: Fix, readings: Readings) -> None:
        """Fits again, which may move the map."""
        settings, map, mount = self._settings, newest.refined().map, readings.camera_from_imu
        recent = (each.refined() for each in (*self._fixes, newest) if newest.time_s - each.time_s <= settings.window_s)
        self._fixes = fixes = [each for each in recent if each.map is map]
        has_parallax = map.is_metric or len(map.positions) > 0
        if has_parallax and not self._had_parallax:  # until now, one lens could only guess how far it went
            del fixes[:-1]
        self._had_parallax = has_parallax
        times_s, poses = np.array([fix.time_s for fix in fixes]), np.array([fix.world_from_camera for fix in fixes])
        if not self._alignment or self._alignment.map is not map:
            self._alignment = Alignment(map, settings)
        known = self._known
        if mount is not None and not (known.is_stated and np.allclose(mount, np.asarray(known.camera_from_imu))):
            known = gyroscope.Calibration(mount, is_stated=True)
        self._known = known = gyroscope.compared(known, readings.turns, times_s, poses, settings)
        self._estimate = None
        if times_s[-1] - times_s[0] >= 1:
            self._lack = _lack(readings, known, times_s, settings)
        if known.problem:
            self._doubt(self._alignment, known.problem)
        elif known.camera_from_imu is None or not readings.forces:
            self._fault = None
        elif readings.turns and HAS_GTSAM:
            self._smooth(self._alignment, readings, times_s, poses)
        else:
            _level_by_mean_force(self._alignment, readings, times_s, poses @ known.camera_from_imu, settings)
        self._was_metric = map.is_metric

    def _smooth(self, alignment: Alignment, readings: Readings, times_s: Array, poses: Array) -> None:
        settings, map = self._settings, alignment.map
        if map.is_metric:
            scale = 1.0, _SCALE_ERRORS["depth" if self.has_depth else "one lens"]
        else:
            scale = _USUAL_DISTANCE_M / self._fixes[-1].keyframe.distance, _SCALE_ERRORS["unknown"]
        from activemem_vision.mapping.inertial import smoother

        sensor, errors = smoother.Preintegrator(readings, self._known, settings), [fix.error for fix in self._fixes]
        if not (estimate := smoother.fit(sensor, times_s, poses, np.array(errors), scale, settings)):
            return
        if estimate.misfit > settings.most_misfit or abs(estimate.mean_force_m_s2 / GRAVITY_M_S2 - 1) > 0.3:
            self._doubt(alignment, _WRONG_FORCE)
            return
        is_lively = estimate.acceleration_m_s2 > settings.least_acceleration_m_s2
        is_proven = times_s[-1] - times_s[0] >= settings.proof_s and estimate.misfit < settings.most_misfit / 2
        if is_proven and (is_lively or not self._fault):
            self._doubted_s, self._fault = np.inf, None
        if self._fault:
            return
        self._estimate = estimate
        if self._doubted_s == np.inf:
            alignment.level(estimate.up, estimate.tilt_error_deg, is_confirmed=is_proven and self.is_confirmed)
        if is_proven and is_lively and alignment.scale(estimate.metres_per_unit, estimate.scale_error):
            self._estimate = replace(estimate, metres_per_unit=1.0)

    def _doubt(self, alignment: Alignment, fault: str) -> None:
        """A new map's first poses may be at fault, so the older ones go before the sensor is blamed."""
        proof_s = self._settings.proof_s
        recent = sum(self.end_s - each.time_s < proof_s * 2 / 3 for each in self._fixes)
        self._fixes = self._fixes[-max(recent, gyroscope.ENOUGH_SPANS) :]
        self._doubted_s = min(self._doubted_s, self.end_s)
        if self.end_s - self._doubted_s >= proof_s:
            self._fault = self._fault or fault
            alignment.withdraw()


def _level_by_mean_force(
    alignment: Alignment, readings: Readings, times_s: Array, world_from_imus: Array, settings: InertialSettings
) -> None:
    """The mean of all acceleration but gravity is a change of speed, over the time."""
    weights_s = np.diff(times_s) * readings.forces.covers(times_s[:-1], times_s[1:], settings.longest_gap_s)
    if not (span_s := weights_s.sum()):
        return
    turns = (world_from_imus[:-1, :3, :3] + world_from_imus[1:, :3, :3]) / 2
    force = np.einsum("nij,nj,n->i", turns, readings.forces.means(times_s), weights_s) / span_s
    if abs(np.linalg.norm(force) / GRAVITY_M_S2 - 1) < 0.1:
        error = np.hypot(_USUAL_SPEED_M_S / span_s, settings.force_bias_m_s2) / GRAVITY_M_S2
        alignment.level(normalised(force), float(np.degrees(error)), is_confirmed=False)


def _lack(readings: Readings, known: gyroscope.Calibration, times_s: Array, settings: InertialSettings) -> str | None:
    for name, signal in (("gyroscope", readings.turns), ("accelerometer", readings.forces)):
        if signal and not signal.covers(times_s[:-1], times_s[1:], settings.longest_gap_s)[-5:].any():
            if signal.rows[0, 0] > times_s[-1] or signal.rows[-1, 0] < times_s[-1] - 0.5:
                return f"the {name} has no samples at the frames' times: it has stopped, or has another clock"
            return f"the {name}'s samples have gaps of over {settings.longest_gap_s} s"
    if known.camera_from_imu is None:
        if readings.turns:
            return "the inertial sensor has no camera_from_imu, so it is not used until the camera turns about two axes"
        return "an accelerometer with neither a gyroscope nor camera_from_imu is not used"
    if not readings.forces:
        return "without an accelerometer, the gyroscope only guides the tracker"
    force_m_s2 = np.median(np.linalg.norm(readings.forces.means(times_s), axis=1))
    if not 0.5 < force_m_s2 / GRAVITY_M_S2 < 2:
        return f"the accelerometer reads {force_m_s2:.2g}: it must be in m/s², with gravity left in"
    if not (readings.turns and HAS_GTSAM):
        return f'without {"GTSAM" if readings.turns else "a gyroscope"}, the accelerometer gives only "up"'
    return None
