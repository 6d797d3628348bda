"""What is known of one plane: where it lies, how far it reaches, and its mosaic."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import numpy as np

from activemem_agents.mosaicing.canvas import Canvas, PackedCanvas
from activemem_agents.mosaicing.decomposition import Patch, PosedCamera
from activemem_agents.mosaicing.settings import MosaicSettings
from activemem_schemas.warps import Warp, moved_poses, scale_of
from activemem_vision.features.registration import Features
from activemem_vision.geometry import Array, inside_by, invert, normal_of, plane_frame, transform

_LARGE_M2 = 0.25
_MEMORY = 40.0
"""The fit weighs about this many views, so that it settles, yet follows poses that drift."""
_MOST_CHECKPOINTS = 12
_OTHER_SCALE = 0.1
"""A smaller change of scale is within the steps in which a mosaic's quality is stored."""


class Extent:
    """A plane's frame in the world, and a convex outline in that frame."""

    def __init__(self, world_from_plane: Array, outline: Array, views: float = _MEMORY / 2) -> None:
        self.world_from_plane, self.outline = world_from_plane, outline.astype(np.float32)
        self._moments = views * _moments(self._corners())

    @classmethod
    def of(cls, patch: Patch, camera: PosedCamera, *, squared: bool) -> "Extent":
        """Its x runs to the camera's right, so that the mosaic is upright for whoever first saw it.

        If `squared`, x is then turned onto the nearest of the world's axes: a board mostly lies square on its desk.
        """
        z, centre = patch.normal, patch.points.mean(axis=0)
        right, down = camera.world_from_camera[:3, :2].T
        if squared:
            along = right - (right @ z) * z
            right = np.where(abs(along) == abs(along).max(), np.sign(along), 0)
        frame = plane_frame(centre, z, right if abs(right @ z) < 0.9 else np.cross(z, down))
        return cls(frame, _hull(transform(invert(frame), patch.points)[:, :2]), views=0)

    def _corners(self) -> Array:
        return transform(self.world_from_plane, np.pad(self.outline, ((0, 0), (0, 1))))

    def moved(self, new_from_old: Array) -> "Extent":
        extent = Extent(moved_poses(new_from_old, self.world_from_plane), self.outline * scale_of(new_from_old))
        extent._moments = new_from_old @ self._moments @ new_from_old.T
        return extent

    def move_in(self, warp: Warp, first_seen_s: float) -> Array:
        """The `new_from_old` by which it goes, as the server chooses it."""
        return warp.at(self._corners().mean(axis=0), first_seen_s)

    def holds(self, patch: Patch, settings: MosaicSettings) -> bool:
        return self._holds(patch.normal, patch.points[::4], settings)

    def meets(self, other: "Extent", settings: MosaicSettings) -> bool:
        """Whether the two are parts of one plane."""
        corners, shares = other._corners(), np.linspace(0, 1, 8)[:, None, None]
        spokes = corners + shares * (corners.mean(axis=0) - corners)
        return self._holds(other.world_from_plane[:3, 2], spokes.reshape(-1, 3), settings)

    def _holds(self, normal: Array, points_in_world: Array, settings: MosaicSettings) -> bool:
        if normal @ self.world_from_plane[:3, 2] < np.cos(np.radians(settings.same_angle_deg)):
            return False
        points = transform(invert(self.world_from_plane), points_in_world)
        close = inside_by(self.outline, points) > -settings.same_gap_m
        shared_m2 = cv2.intersectConvexConvex(self.outline, _hull(points[:, :2]))[0]
        if not close.any() and shared_m2 <= 0:
            return False
        # Heights are compared where the two meet, since a small tilt adds up far from there.
        height = abs(np.median(points[close if close.any() else slice(None), 2]))
        # Nothing as large as the plane itself hovers just over it: there the pose is at fault.
        return bool(height < settings.same_height_m * (2 if shared_m2 > _LARGE_M2 else 1))

    def covers(self, points: Array, settings: MosaicSettings) -> Array:
        """Which of these points in the world lie on it."""
        local = transform(invert(self.world_from_plane), points)
        within = inside_by(self.outline, local) > -settings.same_gap_m
        return np.asarray(within & (abs(local[:, 2]) < settings.flat_m))

    def take_in(self, patch: Patch) -> None:
        """Refit, turning and lifting the frame as little as possible, so that the mosaic stays in its place."""
        self._moments = self._moments * (1 - 1 / _MEMORY) + _moments(patch.points)
        mean = self._moments[3, :3] / self._moments[3, 3]
        x, _, z, origin = self.world_from_plane[:3].T
        z = normal_of(self._moments[:3, :3] / self._moments[3, 3] - np.outer(mean, mean), z)
        self.world_from_plane = plane_frame(origin - ((origin - mean) @ z) * z, z, x)
        self._reach(patch.points)

    def _reach(self, points: Array) -> None:
        self.outline = _hull(np.vstack([self.outline, transform(invert(self.world_from_plane), points)[:, :2]]))

    def absorb(self, other: "Extent") -> None:
        self._reach(other._corners())

    def departs_from(self, other: "Extent") -> bool:
        """Whether the difference is worth storing."""
        lifted = abs(transform(invert(other.world_from_plane), self._corners())[:, 2]).max()
        return bool(lifted > 0.01 or cv2.contourArea(self.outline) > 1.05 * cv2.contourArea(other.outline))


def _moments(points: Array) -> Array:
    lifted = np.pad(points, ((0, 0), (0, 1)), constant_values=1)
    return np.asarray(lifted.T @ lifted / len(points))


def _hull(points: Array) -> Array:
    """Within a centimetre, which keeps the corners few."""
    return np.asarray(cv2.approxPolyDP(cv2.convexHull(points.astype(np.float32)), 0.01, True)).reshape(-1, 2)


class Checkpoint(NamedTuple):
    """A surface as its views up to `time_s` had made it. It was put aside at `made_s`."""

    made_s: float
    time_s: float
    extent: Extent
    picture: PackedCanvas


@dataclass(eq=False)
class Surface:
    """`extent` and `world` are None for a plane seen without a pose. An `id` is given when it is first stored."""

    camera: str
    world: str | None
    extent: Extent | None
    picture: Canvas | PackedCanvas
    id: str = ""
    named: bool = False
    sightings: int = 0
    misses: int = 0
    """Keyframes that did not show it while it was on trial."""
    keyframe: int = 0
    """The number of the last keyframe that showed it."""
    time_s: float = 0.0
    first_seen_s: float = 0.0
    checkpoints: list[Checkpoint] = field(default_factory=list, repr=False)
    """To go back to, if the poses since turn out to have been in another frame."""
    unsaved: bool = False
    """Whether its mosaic had news when it was packed."""
    is_draft: bool = False
    """Whether it was only ever seen from one place and without depth, so that its mosaic has what is off it too."""
    features: Features | None = field(default=None, repr=False)
    """In the plane's coordinates, by which it is found again without a pose."""

    def canvas(self, settings: MosaicSettings) -> Canvas:
        if isinstance(self.picture, PackedCanvas):
            self.picture = Canvas.unpack(self.picture, settings)
        return self.picture

    def has_news(self, settings: MosaicSettings) -> bool:
        return self.unsaved or (isinstance(self.picture, Canvas) and self.picture.news >= settings.write_share)

    def packed(self) -> PackedCanvas:
        return self.picture.pack() if isinstance(self.picture, Canvas) else self.picture

    def checkpoint(self, now_s: float, settings: MosaicSettings) -> None:
        """Call before a view changes it."""
        is_due = not self.checkpoints or abs(now_s - self.checkpoints[-1].made_s) >= settings.write_every_s
        if is_due and self.extent and self.id:
            self.checkpoints.append(Checkpoint(now_s, self.time_s, self.extent.moved(np.eye(4)), self.packed()))
            del self.checkpoints[:-_MOST_CHECKPOINTS]

    def go_back(self, before_s: float) -> None:
        if earlier := [each for each in self.checkpoints if each.time_s < before_s <= self.time_s]:
            _, self.time_s, self.extent, self.picture = earlier[-1]
            self.unsaved = True

    def move(self, warp: Warp, settings: MosaicSettings) -> None:
        assert self.extent
        new_from_old = self.extent.move_in(warp, self.first_seen_s)
        self.world, self.extent, self.checkpoints = warp.new_world, self.extent.moved(new_from_old), []
        scale = float(scale_of(new_from_old))
        if abs(np.log(scale)) > _OTHER_SCALE:
            self.canvas(settings).quality /= scale
            self.unsaved = True
        pixel_from_plane = self.picture.pixel_from_plane / (scale, scale, 1)
        if isinstance(self.picture, Canvas):
            self.picture.pixel_from_plane = pixel_from_plane
        else:
            self.picture = replace(self.picture, pixel_from_plane=pixel_from_plane)

    def close(self, settings: MosaicSettings) -> None:
        self.unsaved, self.picture = self.has_news(settings), self.packed()

    def mark_saved(self) -> None:
        self.unsaved = False
        if isinstance(self.picture, Canvas):
            self.picture.news = 0
