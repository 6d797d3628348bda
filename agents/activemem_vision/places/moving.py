"""Takes viewpoints and measurements through an adjustment of their world."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from activemem_schemas.kinds.cameras import Placement
from activemem_schemas.warps import Warp
from activemem_vision.arrays import Array
from activemem_vision.places.measurements import Measurement, Viewpoint


def moved_viewpoints(viewpoints: Sequence[Viewpoint], warp: Warp) -> list[Viewpoint]:
    """All at once, as there may be a hundred thousand."""
    placed = {each: each.placement for each in viewpoints if each.placement and each.placement.world == warp.world}
    poses = np.reshape([each.world_from_camera for each in placed.values()], (-1, 4, 4))
    moved = {}
    for (old, placement), pose in zip(placed.items(), warp.pose(poses, [each.time_s for each in placed]), strict=True):
        stamp = None if placement.map_revision is None else max(placement.map_revision, warp.revision)
        moved[old] = replace(old, placement=Placement(world=warp.new_world, world_from_camera=pose, map_revision=stamp))
    return [moved.get(each, each) for each in viewpoints]


def moved_viewpoint(viewpoint: Viewpoint, warp: Warp) -> Viewpoint:
    return moved_viewpoints([viewpoint], warp)[0]


class PlaceMover:
    """For one place, whose rays all go by `new_from_old`. What was one viewpoint or measurement stays one."""

    def __init__(self, warp: Warp, new_from_old: Array) -> None:
        self._warp, self._new_from_old = warp, new_from_old
        self._viewpoints: dict[Viewpoint, Viewpoint] = {}
        self._measurements: dict[Measurement, Measurement] = {}

    def viewpoint(self, old: Viewpoint) -> Viewpoint:
        if old not in self._viewpoints:
            self._viewpoints[old] = moved_viewpoint(old, self._warp)
        return self._viewpoints[old]

    def measurement(self, old: Measurement) -> Measurement:
        if old not in self._measurements:
            bearing = old.bearing
            if bearing and bearing.world == self._warp.world:
                bearing = bearing.moved(self._new_from_old, self._warp.new_world)
            self._measurements[old] = replace(old, viewpoint=self.viewpoint(old.viewpoint), bearing=bearing)
        return self._measurements[old]
