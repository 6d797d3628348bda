"""Takes viewpoints and measurements through an adjustment of their world."""

from dataclasses import replace

from activemem_schemas.warps import Warp
from activemem_vision.arrays import Array
from activemem_vision.places.measurements import Measurement, Viewpoint


def moved_viewpoint(viewpoint: Viewpoint, warp: Warp) -> Viewpoint:
    if viewpoint.placement is None or viewpoint.world != warp.world:
        return viewpoint
    stamp = viewpoint.placement.map_revision
    placement = viewpoint.placement.changed(
        world=warp.new_world,
        world_from_camera=warp.pose(viewpoint.world_from_camera, viewpoint.time_s),
        map_revision=None if stamp is None else max(stamp, warp.revision),
    )
    return replace(viewpoint, placement=placement)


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
