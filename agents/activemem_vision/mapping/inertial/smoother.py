"""Fits velocities, biases, gravity and scale to a few seconds of poses and samples, with GTSAM.

The states are the sensor's: in metres, along the map's axes. The pictures measure them in the map's own unit.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import gtsam
import numpy as np
from gtsam.symbol_shorthand import B, G, S, V, X

from activemem_vision.geometry import Array, invert, normalised
from activemem_vision.mapping.inertial.gyroscope import Calibration
from activemem_vision.mapping.inertial.samples import GRAVITY_M_S2, Readings
from activemem_vision.mapping.inertial.settings import InertialSettings

_STEP_S = 0.02
"""Samples are averaged over this, so a faster sensor costs no more."""
_HUBER = 2.5


class Preintegrator:
    """Sums up the samples between two frames' times."""

    def __init__(self, readings: Readings, known: Calibration, settings: InertialSettings) -> None:
        assert known.camera_from_imu is not None
        self._turns, self._forces, noise = readings.turns, readings.forces, readings.noise
        self._offset_s, self._gap_s = known.offset_s, settings.longest_gap_s
        self.camera_from_imu, self.turn_bias = known.camera_from_imu, np.array(known.turn_bias, float)
        self._parameters = gtsam.PreintegrationParams.MakeSharedU(GRAVITY_M_S2)
        self._parameters.setIntegrationCovariance(1e-8 * np.eye(3))
        # One bias stands for the whole window, so its walk counts as noise. What is not stated is as EuRoC's sensor.
        for set_covariance, white, walk in (
            (
                self._parameters.setGyroscopeCovariance,
                noise.gyroscope_noise_density or 1.7e-4,
                noise.gyroscope_random_walk or 1.9e-5,
            ),
            (
                self._parameters.setAccelerometerCovariance,
                noise.accelerometer_noise_density or 2e-3,
                noise.accelerometer_random_walk or 3e-3,
            ),
        ):
            set_covariance(((settings.noise_factor * white) ** 2 + (walk * settings.window_s) ** 2 / 12) * np.eye(3))

    def covers(self, starts_s: Array | float, ends_s: Array | float) -> Array:
        span = (starts_s + self._offset_s, ends_s + self._offset_s, self._gap_s)
        return np.asarray(self._turns.covers(*span) & self._forces.covers(*span))

    def between(self, start_s: float, end_s: float, bias: Any) -> Any:
        summed = gtsam.PreintegratedImuMeasurements(self._parameters, bias)
        if count := int(np.ceil((end_s - start_s) / _STEP_S - 1e-3)):
            times_s, step_s = np.linspace(start_s, end_s, count + 1) + self._offset_s, (end_s - start_s) / count
            turns, forces = self._turns.means(times_s), self._forces.means(times_s)
            # GTSAM takes a force in the axes at a step's start, and this mean is in those at its middle.
            forces += np.cross(turns - bias.gyroscope(), forces) * step_s / 2
            for turn, force in zip(turns, forces, strict=True):
                summed.integrateMeasurement(force, turn, step_s)
        return summed


@dataclass(frozen=True)
class Estimate:
    """As of the last pose that was fitted. Each error is a standard deviation."""

    time_s: float
    state: Any
    bias: Any
    up: Array
    """In the map."""
    tilt_error_deg: float
    metres_per_unit: float
    scale_error: float
    """As a share."""
    misfit: float
    """The residuals, in expected errors."""
    mean_force_m_s2: float
    acceleration_m_s2: float
    """Its spread."""
    velocity_error_m_s: float
    force_error_m_s2: float
    """Of what bias and gravity together leave in the acceleration."""

    def motion(self, sensor: Preintegrator, start_s: float, end_s: float) -> tuple[Array, float] | None:
        """The camera at `end_s` as seen from that at `start_s`, and the position's error, in metres."""
        if not sensor.covers(self.time_s, end_s):
            return None
        cameras, turn = [], self.state.attitude().matrix()
        for time_s in (start_s, end_s):
            summed, span_s = sensor.between(self.time_s, time_s, self.bias), time_s - self.time_s
            pose = summed.deltaXij().pose().matrix()
            pose[:3, 3] += (self.state.velocity() * span_s - self.up * GRAVITY_M_S2 * span_s**2 / 2) @ turn
            cameras.append(pose @ invert(sensor.camera_from_imu))
        drifts_m = (self.velocity_error_m_s * span_s + self.force_error_m_s2 * span_s**2 / 2) ** 2
        return invert(cameras[0]) @ cameras[1], float(np.sqrt(drifts_m + np.trace(summed.preintMeasCov()[3:6, 3:6])))


def fit(
    sensor: Preintegrator,
    times_s: Array,
    poses: Array,
    errors: Array,
    scale: tuple[float, float],
    settings: InertialSettings,
) -> Estimate | None:
    """To the camera's poses and their positions' errors. `scale` is the metres per unit expected, and its log's error.

    None unless samples lead up to the last pose, and join three in all.
    """
    joined = np.flatnonzero(sensor.covers(times_s[:-1], times_s[1:]))
    if len(joined) < 2 or joined[-1] != len(times_s) - 2:
        return None
    bias, last = gtsam.imuBias.ConstantBias(np.zeros(3), sensor.turn_bias), len(times_s) - 1
    turns, levers_m = (
        poses[:, :3, :3] @ sensor.camera_from_imu[:3, :3],
        poses[:, :3, :3] @ sensor.camera_from_imu[:3, 3],
    )
    positions = poses[:, :3, 3] - poses[-1, :3, 3]
    velocities = scale[0] * np.gradient(positions, times_s - times_s[0], axis=0)
    graph, values, forces = gtsam.NonlinearFactorGraph(), gtsam.Values(), []
    for n in joined:
        summed = sensor.between(times_s[n], times_s[n + 1], bias)
        graph.add(gtsam.ImuFactorWithGravityDirection(X(n), V(n), X(n + 1), V(n + 1), B(0), G(0), summed, GRAVITY_M_S2))
        forces.append(turns[n] @ summed.deltaVij() / summed.deltaTij())
    turn_noise = _robust(np.radians(settings.picture_error_deg))
    for n in (nodes := np.union1d(joined, joined + 1)):
        values.insert(X(n), gtsam.Pose3(gtsam.Rot3.ClosestTo(turns[n]), scale[0] * positions[n] + levers_m[n]))
        values.insert(V(n), velocities[n])
        graph.add(gtsam.PoseRotationPrior3D(X(n), values.atPose3(X(n)), turn_noise))
        noise = _robust(max(errors[n], settings.picture_error_m / scale[0]))
        graph.add(gtsam.CustomFactor(noise, [X(n), S(0)], partial(_position_error, X(n), positions[n], levers_m[n])))
    values.insert(B(0), bias)
    values.insert(G(0), gtsam.Unit3(-np.mean(forces, axis=0)))
    values.insert(S(0), float(np.log(scale[0])))
    expected_bias = gtsam.noiseModel.Diagonal.Sigmas(np.repeat([settings.force_bias_m_s2, 0.05], 3))
    graph.add(gtsam.PriorFactorConstantBias(B(0), bias, expected_bias))
    graph.add(gtsam.PriorFactorDouble(S(0), np.log(scale[0]), gtsam.noiseModel.Isotropic.Sigma(1, scale[1])))
    parameters = gtsam.LevenbergMarquardtParams()
    parameters.setMaxIterations(12)
    parameters.setAbsoluteErrorTol(0.2)
    try:
        values = gtsam.LevenbergMarquardtOptimizer(graph, values, parameters).optimize()
        marginals = gtsam.Marginals(graph, values)
        joint = marginals.jointMarginalCovariance([B(0), G(0)])
        variances = [np.trace(marginals.marginalCovariance(key)) for key in (G(0), S(0), V(last))]
    except RuntimeError:  # GTSAM's word for a system that these poses do not determine
        return None
    misfit = float(np.sqrt(2 * graph.error(values) / (9 * len(joined) - 3 * len(nodes) + 1)))
    tilt_error, scale_error, velocity_error = max(misfit, 1) * np.sqrt(variances)
    state, down = gtsam.NavState(values.atPose3(X(last)), values.atVector(V(last))), values.atUnit3(G(0))
    slopes = np.hstack([-state.attitude().matrix(), np.zeros((3, 3)), GRAVITY_M_S2 * down.basis()])
    force_error = max(misfit, 1) * np.sqrt(np.trace(slopes @ joint.fullMatrix() @ slopes.T))
    return Estimate(
        time_s=times_s[-1],
        state=state,
        bias=values.atConstantBias(B(0)),
        up=normalised(-down.point3()),
        tilt_error_deg=float(np.degrees(tilt_error)),
        metres_per_unit=float(np.exp(values.atDouble(S(0)))),
        scale_error=float(scale_error),
        misfit=misfit,
        mean_force_m_s2=float(np.linalg.norm(np.mean(forces, axis=0))),
        acceleration_m_s2=float(np.linalg.norm(np.std(forces, axis=0))),
        velocity_error_m_s=float(velocity_error),
        force_error_m_s2=float(force_error),
    )


def _robust(error: float) -> Any:
    huber = gtsam.noiseModel.mEstimator.Huber.Create(_HUBER)
    return gtsam.noiseModel.Robust.Create(huber, gtsam.noiseModel.Isotropic.Sigma(3, error))


def _position_error(key: int, seen: Array, lever_m: Array, _: Any, values: Any, slopes: list[Array] | None) -> Array:
    """In the map's unit, where the noise is: in metres, the fit would shrink the scale to shrink the noise."""
    pose, units_per_m = values.atPose3(key).matrix(), np.exp(-np.clip(values.atDouble(S(0)), -30, 30))
    expected = units_per_m * (pose[:3, 3] - lever_m)
    if slopes is not None:
        by_pose = np.zeros((3, 6), order="F")
        by_pose[:, 3:] = units_per_m * pose[:3, :3]
        slopes[0], slopes[1] = by_pose, -expected[:, None]
    return np.asarray(expected - seen)
