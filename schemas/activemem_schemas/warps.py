"""Where an `adjustment` takes each point and pose of its world."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from activemem_schemas.arrays import Array
from activemem_schemas.kinds.worlds import Adjustment

_ROUNDING_S = 0.002
_NEARLY_AS_NEAR = 1.5
"""What no keyframe saw chooses among those that are at most this much farther from it than the nearest."""
_SIGHT_IN_REACHES = 4
"""How far along its axis a camera counts as looking at what a keyframe saw."""
_PAIRS = 2**18
"""Of a point and a move, in one array."""


class Warp:
    """A place goes by the moves whose keyframes saw it: by the latest that was taken by the time it was seen itself.

    Each method takes one point or pose, or an array of them with one time or a time for each. No time means now.
    """

    def __init__(self, adjustment: Adjustment) -> None:
        self.world, self.cause = adjustment.world, adjustment.cause
        self.new_world = adjustment.into or adjustment.world
        self.revision = adjustment.revision or 0
        moves = adjustment.moves
        self._new_from_old = np.reshape([move.new_from_old for move in moves], (-1, 4, 4))
        self._centres = np.array([move.centre for move in moves], float)
        self._reaches_m = np.array([move.reach_m for move in moves], float)
        self._seen_s = np.array([move.seen.timestamp() - _ROUNDING_S if move.seen else -np.inf for move in moves])
        self.latest_s = float(self._seen_s.max())
        """The time of its last keyframe. For a restart, that is when the new coordinates began."""
        self._order = np.unique(self._seen_s, return_inverse=True)[1]

    @classmethod
    def of(cls, adjustment: Adjustment) -> "Warp":
        return cls(adjustment)

    def at(self, point: ArrayLike, time_s: ArrayLike | None = None) -> Array:
        """`new_from_old`, a 4x4 similarity."""
        return self._choose(np.asarray(point, float), None, time_s)

    def at_camera(self, world_from_camera: ArrayLike, time_s: ArrayLike | None = None) -> Array:
        """A camera goes with what it looks at."""
        poses = np.asarray(world_from_camera, float)
        return self._choose(poses[..., :3, 3], poses[..., :3, 2], time_s)

    def point(self, point: ArrayLike, time_s: ArrayLike | None = None) -> Array:
        return moved_points(self.at(point, time_s), point)

    def pose(self, world_from_camera: ArrayLike, time_s: ArrayLike | None = None) -> Array:
        return moved_poses(self.at_camera(world_from_camera, time_s), world_from_camera)

    def _choose(self, points: Array, axes: Array | None, time_s: ArrayLike | None) -> Array:
        shape, points = points.shape[:-1], points.reshape(-1, 3)
        times_s = np.broadcast_to(np.asarray(np.inf if time_s is None else time_s, float), shape).reshape(-1, 1)
        chosen, step = np.zeros(len(points), int), max(_PAIRS // len(self._centres), 1)
        for start in range(0, len(points) if len(self._centres) > 1 else 0, step):
            rows = slice(start, start + step)
            distances_m = self._distances_m(points[rows], None if axes is None else axes.reshape(-1, 3)[rows])
            gaps_m = np.maximum(distances_m - self._reaches_m, 0)
            saw = gaps_m <= _NEARLY_AS_NEAR * gaps_m.min(axis=1, keepdims=True)
            # The latest so far, or else the first to come; and of equals, the nearest.
            merit = np.where(self._seen_s <= times_s[rows], self._order, -self._order - 1)
            chosen[rows] = np.where(saw, merit + 1 / (2 + distances_m), -np.inf).argmax(axis=1)
        return self._new_from_old[chosen].reshape(*shape, 4, 4)

    def _distances_m(self, points: Array, axes: Array | None) -> Array:
        """To each centre: from the points, or from the lines of sight that start at them."""
        origin = self._centres[0]  # far from zero, the difference of squares would lose the centimetres
        points, centres = points - origin, self._centres - origin
        squares = (points**2).sum(axis=1, keepdims=True) - 2 * points @ centres.T + (centres**2).sum(axis=1)
        if axes is not None:
            ahead_m = axes @ centres.T - (axes * points).sum(axis=1, keepdims=True)
            along_m = np.clip(ahead_m, 0, _SIGHT_IN_REACHES * self._reaches_m)
            squares += along_m * (along_m - 2 * ahead_m)
        return np.asarray(np.sqrt(np.maximum(squares, 0)))


def scale_of(new_from_old: Array) -> Array:
    return np.asarray(np.linalg.norm(new_from_old[..., :3, 0], axis=-1))


def moved_points(new_from_old: Array, points: ArrayLike) -> Array:
    turned = new_from_old[..., :3, :3] @ np.asarray(points, float)[..., None]
    return np.asarray(turned[..., 0] + new_from_old[..., :3, 3])


def moved_poses(new_from_old: Array, poses: ArrayLike) -> Array:
    """They stay rigid."""
    moved: Array = new_from_old @ np.asarray(poses, float)
    moved[..., :3, :3] /= scale_of(new_from_old)[..., None, None]
    return moved


def later(warps: Sequence[Warp], revision: int) -> list[Warp]:
    return [warp for warp in warps if warp.revision > revision]
