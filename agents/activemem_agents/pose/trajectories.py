"""Thins the cameras' poses, which are fleeting, into lasting `trajectory` documents."""

import math
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from activemem import Placement
from activemem_agents.pose.settings import TrajectorySettings
from activemem_schemas.kinds.trajectories import Trajectory
from activemem_vision.geometry import Array, angle_deg, matrix_of

_MOST_PATHS = 256
_MOST_POSES = 1000


class _Sample(NamedTuple):
    time_s: float
    world_from_camera: Array


class TrajectoryRecorder:
    def __init__(self, settings: TrajectorySettings) -> None:
        self._settings = settings
        self._last: dict[tuple[str, str], _Sample] = {}
        """By camera and world. The one that moved last comes last."""
        self._unsaved: dict[tuple[str, str], list[Array]] = {}
        """Rows of a TUM file."""

    def add(self, camera: str, time_s: float, placement: Placement) -> None:
        path, sample = (camera, placement.world), _Sample(time_s, matrix_of(placement))
        if self._settings.keep_s and (path not in self._last or self._differ(self._last[path], sample)):
            row = sample.world_from_camera[:3, 3], Rotation.from_matrix(sample.world_from_camera[:3, :3]).as_quat()
            self._unsaved.setdefault(path, []).append(np.hstack([time_s, *row]))
            self._last.pop(path, None)
            self._last[path] = sample
            if len(self._last) > _MOST_PATHS:
                del self._last[next(iter(self._last))]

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
                time=datetime.fromtimestamp(rows[0][0], UTC),
                ttl_s=self._settings.keep_s,
                poses=(np.array(rows) - [rows[0][0], *[0] * 7]).round(4),
            )
            for (camera, world), rows in unsaved.items()
        ]
