"""Takes `Inertial` along a flight, with the real tracker or with true poses, and compares it with the truth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from activemem_vision.geometry import angle_between_deg, invert, rigid, stepped
from activemem_vision.mapping.fixes import Fix
from activemem_vision.mapping.inertial import Inertial
from activemem_vision.mapping.keyframes import Keyframe, scaling_by, without_scale
from activemem_vision.mapping.map import LANDMARK, Map
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.tracker import Tracker
from activemem_vision.mapping.views import View
from activemem_vision.sim.flight import CAMERA_FROM_IMU

PATTERN = np.eye(8, dtype=np.uint8) * 200


class TruePoses:
    """A tracker that errs by 3 mm and 0.1°, in a tilted map. Given `units_per_m`, that has no metres."""

    def __init__(self, flight, units_per_m=None):
        self._flight, self._random, self._units_per_m = flight, np.random.default_rng(0), units_per_m or 1
        self.keyframe = Keyframe(0, 0, rigid((1, 2, 0.5), (1, 2, 3)), 3 * self._units_per_m)
        self.map, self.predictions = Map(), {}
        self.map.keyframes[0], self.map.is_metric = self.keyframe, not units_per_m
        self.map.landmarks = np.zeros(1, LANDMARK)
        self.map.landmarks["is_firm"] = True

    def update(self, view, *, predicted=None, control=None):
        self.predictions[round(view.time_s, 3)] = predicted
        if not view.image.any():
            return None
        seen = stepped(self._flight.pose(view.time_s), self._random.normal(0, np.repeat([0.001, 0.0017], 3)))
        frame, scale = self.keyframe.frame, self.keyframe.scale * self._units_per_m
        pose = without_scale(frame @ scaling_by(self._units_per_m) @ seen)
        return Fix(self.map, view.time_s, pose, 0.003 * scale, "landmarks", self.keyframe, frame)


@dataclass(frozen=True)
class Step:
    """All as it was at that moment."""

    time_s: float
    true: np.ndarray
    fix: Fix | None
    is_metric: bool
    is_level: bool
    problem: str | None

    @property
    def tilt_deg(self):
        return angle_between_deg(self.fix.world_from_camera[2, :3], self.true[2, :3])

    def drift_m(self, since):
        """Of the way from an earlier step."""
        found = invert(since.fix.refined().world_from_camera) @ self.fix.refined().world_from_camera
        return float(np.linalg.norm((found - invert(since.true) @ self.true)[:3, 3]))


def fly(
    flight,
    times_s,
    tracker=None,
    *,
    inertial=None,
    has_depth=False,
    is_dark: Callable[[float], bool] = lambda _: False,
    exposure_s: Callable[[float], float] = lambda _: 0,
    sensed=lambda samples: samples,
    camera_from_imu=CAMERA_FROM_IMU,
):
    """`sensed` may spoil each batch of samples."""
    tracker, inertial, steps = tracker or Tracker([], MappingSettings()), inertial or Inertial(), []
    for before_s, time_s in zip([2 * times_s[0] - times_s[1], *times_s], times_s, strict=False):
        inertial.add(sensed(flight.samples(before_s, time_s)), camera_from_imu)
        if isinstance(tracker, TruePoses):
            image, depth_m = PATTERN * (not is_dark(time_s)), np.ones((8, 8))
        else:
            shot = flight.shot(time_s, light=0 if is_dark(time_s) else 1, exposure_s=exposure_s(time_s))
            image, depth_m = shot.image, shot.depth_m
        fix = inertial.track(tracker, View(time_s, image, flight.intrinsics, depth_m if has_depth else None))
        flags = (fix.map.is_metric, fix.map.is_level) if fix else (False, False)
        steps.append(Step(time_s, flight.pose(time_s), fix, *flags, inertial.problem))
    return steps


def scale_of(steps):
    """The size of the path as it is now in the last one's map, over its true size."""
    fixes = [(each.fix.refined(), each.true) for each in steps if each.fix]
    pairs = [(fix.world_from_camera[:3, 3], true[:3, 3]) for fix, true in fixes if fix.map is fixes[-1][0].map]
    found, true = np.linalg.norm(np.std(pairs, axis=0), axis=1)
    return float(found / true)
