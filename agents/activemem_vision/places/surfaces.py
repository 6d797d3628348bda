"""The planes that objects lie on."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from activemem_schemas.kinds.planes import Plane
from activemem_vision.geometry import Array, inside_by, invert, transform

_OVERHANG_M = 0.05
_UNSEEN_M = 0.5
"""How far a plane is taken to go on past its outline, which is only what has been mapped so far."""
_GRAZING = 0.15
"""The sine of the angle under which a ray meets a plane too flatly to give a distance."""


@dataclass(frozen=True, eq=False)
class SupportPlane:
    """z = 0 of its own frame, with z on the side of the objects. One without a world is all that its camera sees."""

    id: str
    camera: str
    world: str | None
    world_from_plane: Array
    outline: Array
    """Corners (n, 2) in metres; none means that it has no known edge."""

    def outside_m(self, point: Array) -> float:
        """How far a point in the plane's frame is beyond the outline."""
        return 0 if len(self.outline) < 3 else max(0, -float(inside_by(self.outline, point[None])[0]))


def surface_of(plane: Plane) -> SupportPlane:
    world = plane.world if plane.world_from_plane else None
    world_from_plane = np.reshape(plane.world_from_plane or np.eye(4), (4, 4))
    return SupportPlane(plane.id, plane.camera, world, world_from_plane, np.reshape(plane.outline, (-1, 2)))


def range_on(
    surfaces: Iterable[SupportPlane], world: str, origin: Array, direction: Array, extent_rad: float
) -> tuple[float, float] | None:
    """The distance to the centre of an object of that apparent extent resting on a surface, and its deviation."""
    found = []
    for surface in surfaces:
        if surface.world != world:
            continue
        plane_from_world = invert(surface.world_from_plane)
        eye, heading = transform(plane_from_world, origin), plane_from_world[:3, :3] @ direction
        if eye[2] <= 0 or -heading[2] < _GRAZING:
            continue
        # The centre of something between flat and round is about a third of its extent above the plane.
        range_m = float(eye[2] / (extent_rad / 3 - heading[2]))
        outside_m = surface.outside_m(eye + range_m * heading)
        if outside_m < _UNSEEN_M:
            sigma_m = (0.01 + range_m * extent_rad / 4) / -heading[2] + outside_m / 4
            found.append((outside_m if outside_m > _OVERHANG_M else 0, range_m, float(sigma_m)))
    return min(found)[1:] if found else None


def lying_on(surfaces: Iterable[SupportPlane], world: str, position: Array, size_m: float) -> str | None:
    """The id of the surface that an object rests on."""
    found = []
    for surface in surfaces:
        if surface.world == world:
            point = transform(invert(surface.world_from_plane), position)
            if -_OVERHANG_M < point[2] < size_m + _OVERHANG_M and surface.outside_m(point) < _OVERHANG_M + size_m / 2:
                found.append((abs(point[2] - size_m / 3) + surface.outside_m(point), surface.id))
    return min(found, key=lambda pair: pair[0])[1] if found else None
