"""The view sphere round an object: its cells, directions in a world, and how to tell a person where to go."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from activemem_vision.geometry import Array, angle_between_deg, normalised, plane_frame

TURNS = 16
"""Steps of azimuth, which are also the poses that an object can have."""
STEP_DEG = 360 / TURNS
RINGS = 5
"""Steps of elevation, from level with the object to straight above it."""


class Viewpoint(NamedTuple):
    """Where a camera stands, seen from the object. Azimuth grows as the camera moves to its right."""

    azimuth_deg: float
    elevation_deg: float

    @classmethod
    def of_cell(cls, cell: int) -> "Viewpoint":
        return cls(cell % TURNS * STEP_DEG, cell // TURNS * STEP_DEG)

    @classmethod
    def towards(cls, direction: ArrayLike, up: ArrayLike = (0, 0, 1)) -> "Viewpoint":
        x, y, z = _axes(up) @ np.asarray(direction, float)
        return cls(float(np.degrees(np.arctan2(y, x)) % 360), float(np.degrees(np.arctan2(z, np.hypot(x, y)))))

    @property
    def cell(self) -> int:
        ring = min(max(round(self.elevation_deg / STEP_DEG), 0), RINGS - 1)
        return ring * TURNS + round(self.azimuth_deg / STEP_DEG) % TURNS

    def direction(self, up: ArrayLike | None = None) -> Array:
        azimuth, elevation = np.radians(self)
        local = np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])
        return local if up is None else np.asarray(local @ _axes(up))

    def angle_deg(self, other: "Viewpoint") -> float:
        return angle_between_deg(self.direction(), other.direction())


DIRECTIONS = np.array([Viewpoint.of_cell(cell).direction() for cell in range(RINGS * TURNS)])
_CELLS = np.arange(RINGS * TURNS)[:, None]
ON_OBJECT = _CELLS // TURNS * TURNS + (_CELLS - np.arange(TURNS)) % TURNS
"""For a camera's cell and an object's pose, the cell in the frame in which the object was taught."""


def _axes(up: ArrayLike) -> Array:
    """Rows: azimuth 0, azimuth 90, and up. For the usual z they are the world's own axes."""
    return plane_frame(0, normalised(up))[:3, :3].T


def hint(now: Viewpoint, wanted: Viewpoint) -> str:
    turn_deg = (wanted.azimuth_deg - now.azimuth_deg + 180) % 360 - 180
    rise_deg = wanted.elevation_deg - now.elevation_deg
    height = "higher up" if rise_deg > 0 else "lower down"
    if abs(turn_deg) < STEP_DEG / 2:
        return f"look from {height}"
    side = "behind" if abs(turn_deg) > 150 else f"the {'right' if turn_deg > 0 else 'left'}"
    how_far = "" if side == "behind" else f", about {5 * round(abs(turn_deg) / 5)}° round"
    return f"look from {side}{how_far}" + (f", and {height}" if abs(rise_deg) > 0.75 * STEP_DEG else "")
