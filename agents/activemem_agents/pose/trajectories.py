"""Thins the cameras' poses, which are fleeting, into lasting `trajectory` documents."""

import math
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from activemem import Placement
from activemem_agents.pose.settings import TrajectorySettings
from activemem_schemas.kinds.trajectories import Trajectory
from activemem_schemas.warps import Warp
from activemem_vision.geometry import Array, angle_deg, matrix_of, quaternions_of

_MOST_PATHS = 256
_MOST_POSES = 1000


class _Sample(NamedTuple):
    time_s: float
    world_from_camera: Array

    def tum_row(self, start_s: float) -> Array:
        pose = self.world_from_camera
        return np.hstack([self.time_s - start_s, pose[:3, 3], quaternions_of(pose[:3, :3])])


class TrajectoryRecorder:
    def __init__(self, settings: TrajectorySettings) -> None:
        self._settings = settings
        self._last: dict[tuple[str, str], _Sample] = {}
        """By camera and world. The one that moved last comes last."""
        self._unsaved: dict[tuple[str, str], list[_Sample]] = {}

    def add(self, camera: str, time_s: float, placement: Placement) -> None:
        path, sample = (camera, placement.world), _Sample(time_s, matrix_of(placement))
        if self._settings.keep_s and (path not in self._last or self._differ(self._last[path], sample)):
            self._unsaved.setdefault(path, []).append(sample)
            self._last.pop(path, None)
            self._last[path] = sample
            if len(self._last) > _MOST_PATHS:
                del self._last[next(iter(self._last))]

    def move(self, warp: Warp) -> None:
        """What is not yet stored goes with its world."""
        for camera, world in [path for path in self._unsaved if path[1] == warp.world]:
            samples = self._unsaved.pop((camera, world))
            moved = [_Sample(time_s, warp.pose(pose, time_s)) for time_s, pose in samples]
            path = camera, warp.new_world
            self._unsaved[path] = sorted([*self._unsaved.get(path, []), *moved], key=lambda each: each.time_s)

    def _differ(self, old: _Sample, new: _Sample) -> bool:
        settings, before, after = self._settings, old.world_from_camera, new.world_from_camera
        return abs(new.time_s - old.time_s) >= settings.interval_s and (
            math.dist(before[:3, 3], after[:3, 3]) >= settings.step_m or angle_deg(before, after) >= settings.step_deg
        )

    @property
    def is_full(self) -> bool:
        return sum(map(len, self._unsaved.values())) >= _MOST_POSES

    def take(self) -> list[Trajectory]:
        """What has been added since the last call."""
        unsaved, self._unsaved = self._unsaved, {}
        return [
            Trajectory(
                camera=camera,
                world=world,
                time=datetime.fromtimestamp(samples[0].time_s, UTC),
                ttl_s=self._settings.keep_s,
                poses=np.round([each.tum_row(samples[0].time_s) for each in samples], 4),
            )
            for (camera, world), samples in unsaved.items()
        ]
