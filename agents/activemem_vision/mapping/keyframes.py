"""Keyframes, and poses that hang on them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from activemem_schemas.warps import scale_of
from activemem_vision.geometry import Array, angle_deg, invert, rigid, transform
from activemem_vision.mapping.relief import Alignment, Relief
from activemem_vision.mapping.settings import MappingSettings


def without_scale(similarity: Array) -> Array:
    u, _, vt = np.linalg.svd(similarity[:3, :3])
    return rigid(u @ vt, similarity[:3, 3])


def scaling_by(scale: float) -> Array:
    return np.diag([scale, scale, scale, 1])


@dataclass(eq=False)
class Keyframe:
    id: int
    time_s: float
    world_from_camera: Array
    distance: float
    """The median depth of what it saw."""
    is_pinned: bool = False
    """Its pose is given from outside."""
    has_depth: bool = False
    has_scale: bool = True
    """False in a map with metres, if all that it saw lay at guessed distances."""
    control: Array = field(default_factory=lambda: np.zeros((0, 6)))
    """For each control point `x y z`, its ray's `x y`, and the noise of that."""
    relief: Relief | None = None
    alignments: "dict[Keyframe, Alignment]" = field(default_factory=dict, repr=False)
    """Of its relief with those of earlier keyframes. Neither is stored."""
    was_refused: bool = False
    """It showed a known place, but could not be joined to that."""
    scale: float = 1
    """How much the map has grown here since it was taken or loaded."""
    heir: "tuple[Keyframe, Array] | None" = field(default=None, repr=False)
    """Once it has been dropped: another keyframe, and its own `frame` in that one's."""

    @property
    def frame(self) -> Array:
        """The similarity into the map from its own coordinates, in which what hangs on it stays the same."""
        keyframe, frame = self, np.eye(4)
        while keyframe.heir:
            keyframe, heir_from_own = keyframe.heir
            frame = heir_from_own @ frame
        return np.asarray(keyframe.world_from_camera @ scaling_by(keyframe.scale) @ frame)

    @property
    def living(self) -> "Keyframe":
        """Itself, or the one that has stood in for it since it was dropped."""
        keyframe = self
        while keyframe.heir:
            keyframe = keyframe.heir[0]
        return keyframe

    @property
    def centre(self) -> Array:
        """Of what it saw."""
        return transform(self.world_from_camera, (0, 0, self.distance))

    def move(self, new_from_old: Array) -> None:
        scale = float(scale_of(new_from_old))
        self.world_from_camera = without_scale(new_from_old @ self.world_from_camera)
        self.scale, self.distance = self.scale * scale, self.distance * scale


class KeyframeMove(NamedTuple):
    time_s: float
    centre: Array
    reach: float
    new_from_old: Array


def steps_between(first: Array, second: Array, distance: float, settings: MappingSettings) -> float:
    """How far two poses are apart, where 1 calls for a new keyframe."""
    shift = float(np.linalg.norm((invert(first) @ second)[:3, 3])) / distance
    return float(np.hypot(shift / settings.keyframe_shift, angle_deg(first, second) / settings.keyframe_deg))
