"""What the tracker says of a frame."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from activemem_schemas.warps import scale_of
from activemem_vision.geometry import Array
from activemem_vision.mapping.keyframes import Keyframe, without_scale
from activemem_vision.mapping.map import Map

Basis = Literal["board", "landmarks", "inertial"]


@dataclass(frozen=True)
class Prediction:
    """Where another sensor puts the camera, in the tracker's map."""

    world_from_camera: Array
    error: float


@dataclass(frozen=True)
class Fix:
    map: Map
    time_s: float
    world_from_camera: Array
    error: float
    """The position's standard deviation in the map's units, if the calibration and the landmarks are right."""
    basis: Basis
    keyframe: Keyframe
    keyframe_frame: Array
    """The keyframe's `frame` at that moment."""

    def refined(self) -> "Fix":
        """The same frame's pose, now that its keyframe may have been adjusted, moved or merged into another map."""
        map, frame = self.map, self.keyframe.frame
        while map.merged_into:
            map = map.merged_into
        if map is self.map and np.array_equal(frame, self.keyframe_frame):
            return self
        move = frame @ np.linalg.inv(self.keyframe_frame)
        pose, error = without_scale(move @ self.world_from_camera), self.error * float(scale_of(move))
        return replace(self, map=map, world_from_camera=pose, error=error, keyframe_frame=frame)
