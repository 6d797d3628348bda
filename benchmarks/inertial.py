"""Measures inertial fusion with the real tracker: "up", the scale for one lens, and poses in the dark.

    python -m benchmarks.inertial [--euroc MAV0] [--seeds N] [--dark S] [--blur S]

All pictures are rendered. With `--euroc`, they are also rendered along the true path of that EuRoC flight, shifted
into the room and through its real mount, and the samples are those of its real sensor.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, RotationSpline

from activemem_agents.camera.footage.inertial import motion_in
from activemem_vision.geometry import Array, invert
from activemem_vision.geometry.calibration import load_fields
from activemem_vision.mapping.inertial import Inertial
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.tracker import Tracker
from activemem_vision.sim.flight import CAMERA_FROM_IMU, Flight, swaying, walking
from activemem_vision.sim.room import Room
from tests.vision.mapping.flying import fly, scale_of

FPS, SECONDS, SIZE = 20, 16, (480, 360)
DARK_AT_S = (8, 11, 14)


class RealFlight(Flight):
    def __init__(self, folder: Path, start_s: float) -> None:
        truth, self._rows = (
            np.loadtxt(folder / name / "data.csv", delimiter=",") for name in ("state_groundtruth_estimate0", "imu0")
        )
        origin_ns = truth[0, 0] + start_s * 1e9
        self._rows[:, 0], times_s = (self._rows[:, 0] - origin_ns) / 1e9, (truth[:, 0] - origin_ns) / 1e9
        body_from_camera = motion_in(load_fields(folder / "cam0/sensor.yaml"), "T_BS", folder)
        assert body_from_camera is not None
        self.camera_from_imu = invert(body_from_camera)
        turns = RotationSpline(times_s, Rotation.from_quat(truth[:, 4:8], scalar_first=True))
        places = CubicSpline(times_s, truth[:, 1:4] - np.r_[truth[:, 1:3].mean(axis=0), 0])

        def path(times_s: Array) -> Array:
            poses = np.tile(np.eye(4), (len(times_s), 1, 1))
            poses[:, :3, :3], poses[:, :3, 3] = turns(times_s).as_matrix(), places(times_s)
            return np.asarray(poses @ body_from_camera)

        super().__init__(path, size=SIZE, room=Room(0, (9, 10, 3.5), has_block=False))

    def samples(self, after_s: float, until_s: float) -> Array:
        return np.asarray(self._rows[slice(*np.searchsorted(self._rows[:, 0], (after_s, until_s), "right"))])


class Timed:
    def __init__(self, call: Callable[..., Any]) -> None:
        self._call, self.spent_s = call, 0.0

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        start_s, result = time.process_time(), self._call(*arguments, **options)
        self.spent_s += time.process_time() - start_s
        return result


def measure(flight: Flight, has_depth: bool, dark_s: float, blur_s: float) -> dict[str, list[float]]:
    def is_in_spell(time_s: float) -> bool:
        return any(0.01 < time_s - each < dark_s + 0.01 for each in DARK_AT_S)

    tracker: Any = Tracker([], MappingSettings())
    inertial: Any = Inertial()
    tracker.update, inertial.track = Timed(tracker.update), Timed(inertial.track)
    steps = fly(
        flight,
        np.arange(SECONDS * FPS) / FPS,
        tracker,
        inertial=inertial,
        has_depth=has_depth,
        is_dark=lambda time_s: not blur_s and is_in_spell(time_s),
        exposure_s=lambda time_s: blur_s * is_in_spell(time_s),
        camera_from_imu=getattr(flight, "camera_from_imu", CAMERA_FROM_IMU),
    )
    spells = [(steps[each * FPS], steps[round((each + dark_s) * FPS)]) for each in DARK_AT_S]
    bridged = [(first, last) for first, last in spells if first.fix and last.fix]
    judged = [(last.drift_m(first), last.fix.error) for first, last in bridged if last.is_metric]
    level, metric = [each for each in steps if each.is_level], [each for each in steps if each.is_metric]
    return {
        "level after, s": [each.time_s for each in level[:1]],
        "tilt, deg": [np.mean([each.tilt_deg for each in level])] if level else [],
        "metres after, s": [each.time_s for each in metric[:1]],
        "scale error, %": [100 * abs(scale_of(steps) - 1)] if metric else [],
        "dark spells bridged": [len(judged)],
        "drift in the dark, cm": [100 * drift_m for drift_m, _ in judged],
        "drift / stated error": [drift_m / error_m for drift_m, error_m in judged],
        "maps": [len({each.fix.refined().map for each in steps if each.fix})],
        "frames with a complaint": [sum(bool(each.problem) for each in steps)],
        "CPU a frame, ms": [1000 * (inertial.track.spent_s - tracker.update.spent_s) / len(steps)],
    }


def flights(seeds: int, euroc: Path | None) -> Iterator[tuple[str, list[Flight]]]:
    for name, path in (("swaying", swaying()), ("walking", walking())):
        yield name, [Flight(path, seed=seed, size=SIZE) for seed in range(seeds)]
    if euroc:
        yield "EuRoC's path and sensor", [RealFlight(euroc, 5 + 40 * number) for number in range(seeds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--euroc", type=Path, help="the mav0 folder of a flight; its pictures are not needed")
    parser.add_argument("--seeds", type=int, default=2, help="the number of flights of each kind")
    parser.add_argument("--dark", type=float, default=0.5, help="the seconds of each of the three dark spells")
    parser.add_argument("--blur", type=float, default=0, help="an exposure in seconds, in place of the darkness")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    for name, some in flights(options.seeds, options.euroc):
        for has_depth in (True, False):
            results = [measure(flight, has_depth, options.dark, options.blur) for flight in some]
            print(f"\n{name}, {'depth' if has_depth else 'one lens'}: median, least and most (how many)")
            for key in results[0]:
                values = [value for result in results for value in result[key]]
                figures = " ".join(f"{each:6.2f}" for each in np.percentile(values, (50, 0, 100))) if values else ""
                print(f"  {key:24} {figures} ({len(values)})", flush=True)


if __name__ == "__main__":
    main()
