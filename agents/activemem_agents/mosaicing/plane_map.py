"""Takes keyframes through the three stages, and keeps the planes that they show."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations

import cv2
import numpy as np

from activemem_agents.mosaicing import decomposition
from activemem_agents.mosaicing.canvas import CELL_PX, Canvas, PlaneView
from activemem_agents.mosaicing.comparison import sharpness_of
from activemem_agents.mosaicing.decomposition import Patch, PosedCamera
from activemem_agents.mosaicing.parallax import Parallax
from activemem_agents.mosaicing.settings import MosaicSettings
from activemem_agents.mosaicing.surfaces import Extent, Surface
from activemem_schemas.kinds.cameras import Intrinsics
from activemem_schemas.warps import Warp
from activemem_vision.arrays import Array
from activemem_vision.features import registration
from activemem_vision.features.registration import Features
from activemem_vision.geometry.boxes import corners, full_box
from activemem_vision.geometry.cameras import camera_matrix, distortion_of, intrinsics_of
from activemem_vision.geometry.homographies import mapped
from activemem_vision.geometry.motions import invert
from activemem_vision.media.pixels import resized, shrunk

_TRIAL_KEYFRAMES = 12
"""A plane that is not yet established is dropped after this many keyframes without it."""
_FORGIVEN_MISSES = 2
_MOST_CAMERAS = 16
_OUTDATED_S = 60
_UNMOVED_LEVELS, _UNMOVED_PX = 2, 2.0
"""A camera may have stood still if half its thumbnail has changed by no more, and has if its view has shifted less."""


@dataclass(frozen=True)
class Keyframe:
    camera: str
    time_s: float
    image: Array
    intrinsics: Intrinsics | None = None
    world: str | None = None
    world_from_camera: Array | None = None
    depth: Array | None = None
    baseline_m: float | None = None
    on_board: bool = False
    """Whether a board on the table defines the world."""
    published_s: float = math.inf
    by_odometry: bool = False
    """Whether its pose came with it, from something that may have begun anew without saying so."""

    def is_older_than(self, surface: Surface) -> bool:
        """Than its mosaic, which shows the present. A mosaic that is dated in the future only has a wrong time."""
        return self.time_s + _OUTDATED_S < surface.time_s <= self.published_s


@dataclass
class _CameraHistory:
    """What is kept from a camera's earlier keyframes."""

    parallax: Parallax
    thumbnail: Array | None = None
    quiet: bool = False
    """Whether another view like the last would add nothing."""
    posed: tuple[PosedCamera, Features] | None = None
    unposed: tuple[Surface, Features] | None = None
    """The plane that it last showed, and that view's features in the plane's coordinates."""
    image_from_plane: Array | None = None
    """Of that view."""


class PlaneMap:
    def __init__(self, settings: MosaicSettings | None = None) -> None:
        self.settings = settings or MosaicSettings()
        self.surfaces: list[Surface] = []
        self.absorbed: list[Surface] = []
        """Planes that proved to be part of another. Whoever stored them takes them from this list."""
        self._histories: dict[str, _CameraHistory] = {}
        self._keyframes = 0
        self._adjusted: set[str] = set()

    def is_established(self, surface: Surface) -> bool:
        if surface.id:
            return True
        large = surface.extent is None or self.area(surface) >= self.settings.least_area_m2
        return surface.sightings >= self.settings.sightings and large and self.area(surface) > 0

    def area(self, surface: Surface) -> float:
        """Of what its mosaic shows, in the plane's units."""
        canvas = (
            surface.picture if isinstance(surface.picture, Canvas) else Canvas.unpack(surface.picture, self.settings)
        )
        return float(np.count_nonzero(canvas.quality) * (CELL_PX / canvas.pixel_from_plane[0, 0]) ** 2)

    def drop(self, surface: Surface) -> None:
        self.surfaces.remove(surface)
        self._histories.clear()

    def clear(self) -> None:
        self.surfaces, self.absorbed, self._histories = [], [], {}

    def adjust(self, warp: Warp) -> None:
        for surface in self.surfaces:
            if surface.extent and surface.world == warp.world:
                if warp.cause == "restart":
                    surface.go_back(warp.latest_s)
                surface.move(warp, self.settings)
        self._histories = {camera: each for camera, each in self._histories.items() if each.unposed}
        self._adjusted.add(warp.new_world)

    def join_doubles(self) -> None:
        """Those that adjustments have brought together become one, unless users named both."""
        adjusted, self._adjusted = self._adjusted, set()
        surfaces = sorted(self.surfaces, key=lambda each: (not each.named, not each.id, each.first_seen_s))
        for keeper, other in combinations([each for each in surfaces if each.world in adjusted], 2):
            if other.named or keeper.world != other.world or not (keeper.extent and other.extent):
                continue
            if keeper.extent.meets(other.extent, self.settings) and {keeper, other} <= set(self.surfaces):
                self._merge(keeper, other)
                keeper.time_s, keeper.unsaved = max(keeper.time_s, other.time_s), True

    def is_quiet(self, camera: str) -> bool:
        """Whether another view like that camera's last would add nothing."""
        return (history := self._histories.get(camera)) is not None and history.quiet

    def see(self, frame: Keyframe) -> None:
        history = self._histories.pop(frame.camera, _CameraHistory(Parallax(self.settings)))
        self._histories[frame.camera] = history
        if len(self._histories) > _MOST_CAMERAS:
            del self._histories[next(iter(self._histories))]
        thumbnail = resized(frame.image, (64, 48))
        change = np.full(1, 255) if history.thumbnail is None else cv2.absdiff(thumbnail, history.thumbnail)
        alike = bool(change.max() < 12)
        if alike and history.quiet:
            return
        self._keyframes += 1
        frame = _undistorted(frame)
        if frame.intrinsics and frame.world_from_camera is not None:
            size = frame.image.shape[1], frame.image.shape[0]
            camera = PosedCamera(camera_matrix(frame.intrinsics), size, frame.world_from_camera)
            shown = self._see_posed(frame, camera, history)
        else:
            shown = self._see_unposed(frame, history, may_be_unmoved=bool(np.median(change) <= _UNMOVED_LEVELS))
        history.thumbnail = thumbnail
        history.quiet = alike and not any(
            surface.sightings < self.settings.sightings or surface.canvas(self.settings).undecided for surface in shown
        )
        self._tidy(frame)

    def _see_posed(self, frame: Keyframe, camera: PosedCamera, history: _CameraHistory) -> list[Surface]:
        shown: dict[Surface, list[Patch]] = {}
        patches = self._decompose(frame, camera, history)
        if frame.depth is None and patches:
            patches = history.parallax.filter(patches[0], camera, frame.image, frame.time_s)
        checked = frame.depth is not None or history.parallax.has_measured
        for patch in patches:
            if surface := self._identify(patch, frame, camera):
                shown.setdefault(surface, []).append(patch)
        sharpness = sharpness_of(frame.image)
        shown = {s: patches for s, patches in shown.items() if s in self.surfaces and not frame.is_older_than(s)}
        for surface, patches in shown.items():
            assert surface.extent is not None
            for patch in patches:
                surface.extent.take_in(patch)
            image_from_plane = camera.projection @ surface.extent.world_from_plane[:, [0, 1, 3]]
            mask = np.logical_or.reduce([patch.mask for patch in patches])
            view = PlaneView(frame.image, image_from_plane, mask, frame.time_s, patches[0].certain, sharpness)
            if checked and surface.is_draft:
                surface.canvas(self.settings).erase(replace(view, mask=~mask))
            surface.is_draft = not checked and (surface.is_draft or not surface.sightings)
            self._integrate(surface, self._tracked(surface, view))
        if frame.depth is not None:
            self._doubt(frame.camera, list(shown))
        return list(shown)

    def _doubt(self, camera: str, shown: list[Surface]) -> None:
        """A real plane shows in most views. Stereo makes up others now and then, as on a bare wall."""
        for surface in list(self.surfaces):
            if surface.camera == camera and not surface.id and surface.sightings < self.settings.sightings:
                surface.misses += surface not in shown
                if surface.misses > _FORGIVEN_MISSES:
                    self.surfaces.remove(surface)

    def _decompose(self, frame: Keyframe, camera: PosedCamera, history: _CameraHistory) -> list[Patch]:
        if frame.depth is not None:
            return decomposition.from_depth(camera, frame.depth, self.settings, frame.baseline_m)
        if frame.on_board:
            return decomposition.from_board(camera, self.settings)
        before = history.posed
        if before and np.linalg.norm(before[0].position - camera.position) < self.settings.baseline_m:
            return []
        history.posed = camera, _describe(frame.image)
        return decomposition.from_motion(*history.posed, *before, self.settings) if before else []

    def _identify(self, patch: Patch, frame: Keyframe, camera: PosedCamera) -> Surface | None:
        """The plane that the patch is part of. If it is part of several, they become one, unless users named them."""
        same = [
            s for s in self.surfaces if s.world == frame.world and s.extent and s.extent.holds(patch, self.settings)
        ]
        known = any(surface.sightings >= self.settings.sightings for surface in same)
        if not known and self._is_explained(patch, frame):
            return None
        if not same:
            nearest_m = np.linalg.norm(patch.points - camera.position, axis=1).min()
            scale = self.settings.oversampling * camera.matrix[0, 0] / nearest_m
            return self._start(frame, Extent.of(patch, camera, squared=frame.on_board), np.diag([scale, -scale, 1]))
        keeper, *others = sorted(same, key=lambda surface: (not surface.named, not surface.id))
        if frame.by_odometry:
            keeper.checkpoint(frame.time_s, self.settings)
        for other in others:
            if not other.named:
                self._merge(keeper, other)
        return keeper

    def _is_explained(self, patch: Patch, frame: Keyframe) -> bool:
        """Whether it lies mostly on known planes. Noisy depth makes such patches across a corner."""
        covered = [
            surface.extent.covers(patch.points[::4], self.settings)
            for surface in self.surfaces
            if surface.world == frame.world and surface.extent and surface.sightings >= self.settings.sightings
        ]
        return bool(np.any(covered, axis=0).mean() > self.settings.explained_share)

    def _merge(self, keeper: Surface, other: Surface) -> None:
        assert keeper.extent is not None and other.extent is not None
        canvas = other.canvas(self.settings)
        motion = invert(other.extent.world_from_plane) @ keeper.extent.world_from_plane
        if (known := canvas.quality > 0).any():
            image_from_plane = canvas.pixel_from_plane @ motion[np.ix_([0, 1, 3], [0, 1, 3])]
            sharpness = float(np.median(canvas.quality[known])) / canvas.pixel_from_plane[0, 0]
            view = PlaneView(canvas.image, image_from_plane, known, other.time_s, True, sharpness)
            keeper.canvas(self.settings).add(view)
        keeper.extent.absorb(other.extent)
        self.surfaces.remove(other)
        if other.id:
            self.absorbed.append(other)

    def _start(self, frame: Keyframe, extent: Extent | None, pixel_from_plane: Array) -> Surface | None:
        if len(self.surfaces) >= self.settings.most_planes:
            return None
        world = frame.world if extent else None
        canvas = Canvas(pixel_from_plane, self.settings)
        self.surfaces.append(Surface(frame.camera, world, extent, canvas, first_seen_s=frame.time_s))
        return self.surfaces[-1]

    def _see_unposed(self, frame: Keyframe, history: _CameraHistory, *, may_be_unmoved: bool) -> list[Surface]:
        mask = np.ones(shrunk(frame.image, 160)[0].shape[:2], bool)
        view = PlaneView(frame.image, np.eye(3), mask, frame.time_s, certain=False, sharpness=sharpness_of(frame.image))
        own = [s for s in self.surfaces if s.extent is None and s.camera == frame.camera]
        candidates = [history.unposed] if history.unposed and history.unposed[0] in own else []
        if may_be_unmoved and candidates and (laid := self._in_place(candidates[0][0], view, history)):
            if frame.is_older_than(surface := candidates[0][0]):
                return []
            self._integrate(surface, laid)
            surface.features = None
            return [surface]
        features = _describe(frame.image)
        found = self._find(view, features, candidates)
        found = found or self._find(view, features, [(s, self._features_of(s)) for s in own])
        if found is None:
            if len(features.points) < 50 or (started := self._start_unposed(frame, own)) is None:
                return []
            found = started, view
        surface, view = found
        if frame.is_older_than(surface):
            return []
        self._integrate(surface, view)
        surface.features = None
        on_plane = mapped(np.linalg.inv(view.image_from_plane), features.points)
        history.unposed = surface, replace(features, points=on_plane)
        history.image_from_plane = view.image_from_plane
        return [surface]

    def _in_place(self, surface: Surface, view: PlaneView, history: _CameraHistory) -> PlaneView | None:
        """The view laid where the camera's last was found, if it fits there. That spares the search for features."""
        if history.image_from_plane is None or not surface.canvas(self.settings).quality.any():
            return None
        before = replace(view, image_from_plane=history.image_from_plane)
        laid = self._tracked(surface, before)
        return laid if laid.aligned and _largest_move_px(before, laid.image_from_plane) < _UNMOVED_PX else None

    def _start_unposed(self, frame: Keyframe, own: list[Surface]) -> Surface | None:
        """A stored plane whose mosaic was blanked altogether could never be found again, so it starts afresh."""
        pixel_from_plane = np.diag([self.settings.oversampling] * 2 + [1])
        for surface in own:
            if surface.id and not surface.canvas(self.settings).quality.any():
                surface.picture = Canvas(pixel_from_plane, self.settings)
                return surface
        return self._start(frame, None, pixel_from_plane) if len(own) < self.settings.most_unposed_planes else None

    def _features_of(self, surface: Surface) -> Features:
        if surface.features is None:
            canvas = surface.canvas(self.settings)
            if not canvas.quality.any():
                return Features(np.zeros((0, 2)), np.zeros((0, 128)))
            found = registration.describe(canvas.image, longest_px=1000, most=2000, mask=canvas.quality > 0)
            surface.features = replace(found, points=mapped(np.linalg.inv(canvas.pixel_from_plane), found.points))
        return surface.features

    def _find(
        self, view: PlaneView, features: Features, candidates: list[tuple[Surface, Features]]
    ) -> tuple[Surface, PlaneView] | None:
        """The plane that the view's dominant homography leads to, and the view laid on it."""
        for surface, known in candidates:
            if found := registration.find_homography(known, features):
                laid = self._tracked(surface, replace(view, image_from_plane=found[0]))
                if _is_moderate(laid):
                    return surface, laid
        return None

    def _tracked(self, surface: Surface, view: PlaneView) -> PlaneView:
        """The second stage: the view laid exactly on the plane's mosaic, which makes up for errors of pose."""
        canvas = surface.canvas(self.settings)
        if not canvas.quality.any():
            return view
        tracked = canvas.track(view)
        if tracked is None or _largest_move_px(view, tracked) > self.settings.largest_correction * view.image.shape[1]:
            return replace(view, sharpness=view.sharpness / 2, aligned=False)
        return replace(view, image_from_plane=tracked)

    def _integrate(self, surface: Surface, view: PlaneView) -> None:
        surface.canvas(self.settings).add(view)
        surface.sightings += 1
        surface.keyframe, surface.time_s = self._keyframes, view.time_s

    def _tidy(self, frame: Keyframe) -> None:
        for surface in (each for each in self.surfaces if each.world == frame.world):
            recent = (each for each in surface.checkpoints if abs(frame.time_s - each.made_s) < self.settings.undo_s)
            surface.checkpoints = list(recent)
        self.surfaces = [
            surface
            for surface in self.surfaces
            if self._keyframes - surface.keyframe < _TRIAL_KEYFRAMES or self.is_established(surface)
        ]
        opened = [surface for surface in self.surfaces if isinstance(surface.picture, Canvas)]
        for surface in sorted(opened, key=lambda each: -each.keyframe)[self.settings.most_open :]:
            if surface.canvas(self.settings).quality.size:
                surface.close(self.settings)


def _describe(image: Array) -> Features:
    return registration.describe(image, longest_px=480, most=800)


def _largest_move_px(view: PlaneView, tracked: Array) -> float:
    rows, columns = np.nonzero(view.mask[::4, ::4])
    pixels = np.column_stack([columns, rows]) * (4 * view.image.shape[1] / view.mask.shape[1])
    moved = np.linalg.norm(mapped(tracked @ np.linalg.inv(view.image_from_plane), pixels) - pixels, axis=1)
    return float(moved.max(initial=0))


def _is_moderate(view: PlaneView) -> bool:
    """Whether the view lies before the plane's horizon, and at a scale near that of the first view."""
    plane_from_image = np.linalg.inv(view.image_from_plane)
    depths = corners(full_box(view.image)) @ plane_from_image[2, :2] + plane_from_image[2, 2]
    if depths.min() <= 0:
        return False
    areas = np.linalg.det(plane_from_image) / depths**3
    return bool(areas.min() > 1 / 50 and areas.max() < 50)


@lru_cache(maxsize=4)
def _undistortion(intrinsics: Intrinsics, size: tuple[int, int]) -> tuple[Array, Array, Intrinsics]:
    matrix, distortion = camera_matrix(intrinsics), distortion_of(intrinsics)
    ideal = cv2.getOptimalNewCameraMatrix(matrix, distortion, size, 0)[0]
    x, y = cv2.initUndistortRectifyMap(matrix, distortion, np.eye(3), ideal, size, cv2.CV_32FC1)
    return x, y, intrinsics_of(ideal)


def _undistorted(frame: Keyframe) -> Keyframe:
    """Only through an ideal lens is a plane's image a homography of it."""
    if frame.intrinsics is None or not any(frame.intrinsics.distortion):
        return frame
    size = frame.image.shape[1], frame.image.shape[0]
    x, y, ideal = _undistortion(frame.intrinsics, size)
    depth = None if frame.depth is None else cv2.remap(frame.depth, x, y, cv2.INTER_NEAREST)
    return replace(frame, image=cv2.remap(frame.image, x, y, cv2.INTER_LINEAR), depth=depth, intrinsics=ideal)
