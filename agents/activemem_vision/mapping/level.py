"""Which way is up, from floors, tables and walls, for a camera that has no inertial sensor.

Shapes alone cannot tell a floor from a wall, so the camera is taken to be held about upright. One that looks straight
down sees what one that faces a wall sees, and gets no answer.
"""

from dataclasses import dataclass

import numpy as np

from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import Array, fit_plane, invert, normal_of, plane_frame, rays


@dataclass(frozen=True)
class LevelSettings:
    points: int = 1200
    """How many are looked at. More finds smaller surfaces, and takes longer."""
    trials: int = 400
    """Planes tried, each through three points. More misses fewer, and takes longer."""
    depth_thickness: float = 0.008
    """How far a point may be off a plane, as a share of its distance. Higher bears more noise, and joins clutter."""
    landmark_thickness: float = 0.012
    """The same for landmarks, which are noisier."""
    least_points: int = 25
    """On a plane. Fewer answers sooner, and takes chance for a surface."""
    least_contrast: float = 2.5
    """How much denser points are in a plane than just beside it. Lower takes a slice through clutter for a surface."""
    least_width: float = 0.04
    """A plane's deviation along its narrow side, as a share of its distance. Lower trusts strips, which tilt freely."""
    least_level_share: float = 0.1
    """Of the points, on level surfaces. Lower answers more often, and takes a keyboard or a lid for the table."""
    square_deg: float = 6
    """How far a surface may be from level or plumb. Higher bears a warped map, and lets leaning things tilt it."""
    most_down_deg: float = 65
    """How steeply the camera may look down. Higher takes a monitor or a leaning board for a table."""
    most_up_deg: float = 20
    """How steeply it may look up. Higher takes a wall for the floor when it really looks down."""
    most_roll_deg: float = 25
    """How far its x axis may dip. Higher answers more often, and takes a wall for the floor if it lies on its side."""
    least_lead: float = 3
    """How many times more points must speak for an answer than for any other. Lower guesses between floor and ramp."""


_DEFAULTS = LevelSettings()


def up_from_depth(depth_m: Array, intrinsics: Intrinsics, settings: LevelSettings = _DEFAULTS) -> Array | None:
    """A unit vector in the camera's frame, or None if unsure. Unknown depths are 0 or not finite."""
    step = max(1, int(np.sqrt(depth_m.size / (8 * settings.points))))
    coarse = depth_m[::step, ::step]
    known = _some(np.argwhere(np.isfinite(coarse) & (coarse > 0)), settings.points)
    points = rays(intrinsics, step * known[:, ::-1]) * coarse[*known.T, None]
    return _up(points, np.eye(4)[None], settings.depth_thickness, settings)


def up_from_landmarks(
    positions: Array, world_from_cameras: Array | list[Array], settings: LevelSettings = _DEFAULTS
) -> Array | None:
    """A unit vector in the map, which may have any scale, or None if unsure."""
    points, cameras = _some(positions, settings.points), _some(np.asarray(world_from_cameras), 50)
    return _up(points, cameras, settings.landmark_thickness, settings)


def levelling(up: Array) -> Array:
    """`new_from_old`: the turn about the origin after which z is up. The x axis keeps its bearing, if it has one."""
    return invert(plane_frame(np.zeros(3), up, np.eye(3)[int(abs(up[0]) > 0.9)]))


def _up(points: Array, cameras: Array, thickness: float, settings: LevelSettings) -> Array | None:
    if len(points) < settings.least_points or not len(cameras):
        return None
    normals, counts = _planes(points, cameras[:, :3, 3], thickness, settings)
    cosines, slack = normals @ normals.T, np.radians(settings.square_deg)
    level, plumb = cosines > np.cos(slack), abs(cosines) < np.sin(slack)
    agree = level | plumb | (cosines < -np.cos(slack))
    possible = [n for n, normal in enumerate(normals) if _holds_upright(normal, cameras, settings)]
    if not possible:
        return None
    best = max(possible, key=lambda n: counts @ agree[n] + counts @ level[n])
    if counts @ level[best] < settings.least_level_share * len(points) or counts @ agree[best] < counts.sum() / 2:
        return None
    for rival in possible:
        if not level[best, rival]:
            ours, theirs = level[best] | (agree[best] & ~agree[rival]), level[rival] | (agree[rival] & ~agree[best])
            if counts @ ours < settings.least_lead * (counts @ theirs):
                return None
    # Least squares: along the normals of what is level, and across those of what is plumb.
    weights = counts * (plumb[best].astype(int) - level[best])
    return normal_of((normals.T * weights) @ normals, normals[best])


def _some(rows: Array, most: int) -> Array:
    return rows if len(rows) <= most else rows[np.random.default_rng(0).choice(len(rows), most, replace=False)]


def _holds_upright(up: Array, cameras: Array, settings: LevelSettings) -> bool:
    right, down, forward = (up @ cameras[:, :3, :3]).T
    pitch_deg = np.degrees(np.arctan2(-forward, -down))
    upright = (abs(right) < np.sin(np.radians(settings.most_roll_deg))) & (pitch_deg > -settings.most_up_deg)
    return bool(np.mean(upright & (pitch_deg < settings.most_down_deg)) > 0.5)


def _planes(points: Array, eyes: Array, thickness: float, settings: LevelSettings) -> tuple[Array, Array]:
    """By RANSAC, largest first: their normals, toward the cameras, and how many points each has."""
    ranges = np.linalg.norm(points[:, None] - eyes, axis=2)
    distances, nearest = np.maximum(ranges.min(axis=1), 1e-9), eyes[ranges.argmin(axis=1)]
    tolerances = thickness * distances
    members = _trials(points, tolerances, settings.trials)
    free, normals, counts = np.ones(len(points), bool), [], []
    for _ in range(10):
        votes = members @ free.astype(np.float32)
        if votes.max() < settings.least_points:
            break
        trial = votes.argmax()
        on = free & (members[trial] > 0)
        members[trial] = 0
        for _ in range(3):
            centre, normal = fit_plane(points[on], nearest[on].mean(axis=0))
            off = abs((points - centre) @ normal) / tolerances
            on = free & (off < 1)
            if on.sum() < settings.least_points:
                break
        else:
            beside = (free & (off >= 1) & (off < 3)).sum() / 2
            width = np.sqrt(max(0, np.linalg.eigvalsh(np.cov(points[on].T))[1])) / np.median(distances[on])
            if on.sum() > settings.least_contrast * beside and width > settings.least_width:
                normals.append(normal)
                counts.append(on.sum())
                free &= off >= 2
            else:
                free &= ~on
    return np.reshape(normals, (-1, 3)), np.array(counts)


def _trials(points: Array, tolerances: Array, count: int) -> Array:
    """For planes through three points that are near each other, 1 for each point on it and 0 for the others."""
    drawn = points[np.random.default_rng(0).integers(len(points), size=(count, 24))]
    spokes = drawn[:, 1:] - drawn[:, :1]
    shortest = np.argsort((spokes**2).sum(axis=2), axis=1)
    first, second = spokes[np.arange(count), shortest[:, :2].T]
    normals = np.cross(first, second)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    planes = np.c_[normals, -(normals * drawn[:, 0]).sum(axis=1)]
    # One array, changed in place: to allocate one of this size takes longer than the arithmetic.
    off = planes.astype(np.float32) @ (np.c_[points, np.ones(len(points))].T / tolerances).astype(np.float32)
    return np.asarray(np.less(np.abs(off, out=off), normals.any(axis=1, keepdims=True), out=off))
