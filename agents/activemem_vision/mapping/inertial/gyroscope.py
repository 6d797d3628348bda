"""Compares a gyroscope with how the pictures turn: for its bias, its clock and its axes."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from activemem_vision.geometry import Array, align, angle_deg, rigid
from activemem_vision.mapping.inertial.samples import Signal
from activemem_vision.mapping.inertial.settings import InertialSettings

_LONGEST_SPAN_S = 1.1
"""Over more, the mean rate no longer tells how far the sensor has turned."""
ENOUGH_SPANS = 6
_LIVELY = 4
"""How many times the pictures' noise the rate of turning must vary, to say anything of clock and axes."""
_MOST_DISAGREEMENT = 0.35
"""As a share of that variation. Axes that are 20° off reach it."""


@dataclass(frozen=True)
class Calibration:
    """What is known of the sensor. What motion does not show stays as it was."""

    camera_from_imu: Array | None = None
    is_stated: bool = False
    """Otherwise the rotation is found from the pictures, and the sensor is taken to sit at the camera."""
    offset_s: float = 0.0
    """Is added to a frame's time to get the sensor's."""
    turn_bias: Array | tuple[float, float, float] = (0, 0, 0)
    is_confirmed: bool = False
    """The camera has turned, and the gyroscope agreed."""
    is_refuted: bool = False
    """It disagreed. Only more turning can clear it."""
    problem: str | None = None


def compared(
    known: Calibration, turns: Signal, times_s: Array, poses: Array, settings: InertialSettings
) -> Calibration:
    """With the camera's poses at those times."""
    spans_s, sensor_s = np.diff(times_s), times_s + known.offset_s
    usable = turns.covers(sensor_s[:-1], sensor_s[1:], settings.longest_gap_s) & (spans_s < _LONGEST_SPAN_S)
    if usable.sum() < 2:
        return known
    steps = scipy.spatial.transform.Rotation.from_matrix(poses[:-1, :3, :3].mT @ poses[1:, :3, :3]).as_rotvec()
    seen, felt = (steps / spans_s[:, None])[usable], turns.means(sensor_s)[usable]
    noise = np.radians(settings.picture_error_deg) / np.median(spans_s)
    is_lively = len(seen) >= ENOUGH_SPANS and max(_spread(seen), _spread(felt)) > _LIVELY * noise
    best_mount = _best_mount(seen, felt, noise) if is_lively else None
    mount = known.camera_from_imu if known.is_stated or best_mount is None else best_mount
    if mount is None:
        return known
    expected, offset_s = seen @ mount[:3, :3], known.offset_s
    if is_lively:
        offsets_s = np.linspace(-settings.most_offset_s, settings.most_offset_s, 51)
        shifted = turns.means(times_s + offsets_s[:, None])[:, usable]
        best = np.argmin(_spread(shifted - expected))
        if _spread(shifted[best] - expected) < 0.8 * _spread(felt - expected):
            offset_s, felt = float(offsets_s[best]), shifted[best]
    bias = np.median(felt - expected, axis=0)
    disagrees = is_lively and _spread(felt - expected) > _MOST_DISAGREEMENT * max(_spread(seen), _spread(felt))
    if disagrees or np.linalg.norm(bias) > settings.most_turn_bias_rad_s:
        is_news = best_mount is not None or not known.problem
        problem = _diagnosis(seen, felt, mount, best_mount) if is_news else known.problem
        return replace(known, is_confirmed=False, is_refuted=known.is_refuted or bool(disagrees), problem=problem)
    if is_lively:
        return Calibration(mount, known.is_stated, offset_s, bias, is_confirmed=True)
    return known if known.is_refuted else replace(known, turn_bias=bias, problem=None)


def turn_between(
    known: Calibration, turns: Signal, start_s: float, end_s: float, settings: InertialSettings
) -> Array | None:
    """The camera at `end_s` as seen from that at `start_s`, if it had only turned."""
    times_s = np.linspace(start_s, end_s, 9) + known.offset_s
    if not known.is_confirmed or not turns.covers(times_s[0], times_s[-1], settings.longest_gap_s):
        return None
    assert known.camera_from_imu is not None
    steps = (turns.means(times_s) - known.turn_bias) @ known.camera_from_imu[:3, :3].T * np.diff(times_s)[:, None]
    return rigid(np.linalg.multi_dot(scipy.spatial.transform.Rotation.from_rotvec(steps).as_matrix()), (0, 0, 0))


def _spread(rates: Array) -> Array:
    """The usual distance from the usual value, which a few wrong poses do not change."""
    distances = np.linalg.norm(rates - np.median(rates, axis=-2, keepdims=True), axis=-1)
    return np.asarray(np.sort(distances)[..., : max(round(0.8 * distances.shape[-1]), 1)].mean(axis=-1))


def _best_mount(seen: Array, felt: Array, noise: float) -> Array | None:
    """It takes turns about two axes."""
    second = np.linalg.svd(seen - seen.mean(axis=0), compute_uv=False)[1] / np.sqrt(len(seen))
    return rigid(align(felt, seen)[:3, :3], (0, 0, 0)) if second > _LIVELY * noise else None


def _diagnosis(seen: Array, felt: Array, mount: Array, best_mount: Array | None) -> str:
    ratio = _spread(felt) / max(float(_spread(seen)), 1e-9)
    if best_mount is not None and not 0.6 < ratio < 1.6:
        return f"the gyroscope turns {ratio:.2g} times as fast as the pictures: it must be in rad/s"
    if best_mount is not None and _spread(felt - seen @ best_mount[:3, :3]) < _MOST_DISAGREEMENT * _spread(seen):
        return f"the gyroscope's axes are {angle_deg(mount, best_mount):.0f}° from where camera_from_imu puts them"
    return "the gyroscope does not turn as the pictures do: check camera_from_imu, its clock, and that it is in rad/s"
