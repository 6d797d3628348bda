"""Follows one camera: a search for the board and the landmarks on keyframes, and optical flow between them."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from activemem_agents.pose import features, resection
from activemem_agents.pose.adjustment import Observations
from activemem_agents.pose.boards import BoardFinder
from activemem_agents.pose.landmarks import LandmarkMap, PosedFeatures
from activemem_agents.pose.resection import Matches, Resection
from activemem_agents.pose.settings import PoseSettings
from activemem_agents.pose.surroundings import TopView
from activemem_schemas.kinds.cameras import Intrinsics
from activemem_schemas.kinds.landmarks import Board
from activemem_vision.features.flow import follow_points
from activemem_vision.geometry import Array, angle_deg, invert, rays, scale_intrinsics, transform
from activemem_vision.media.pixels import grey_of, shrunk

_MOST_FOLLOWED = 90
_FLOW_WINDOW = (15, 15)


@dataclass(frozen=True)
class PoseFix:
    world_from_camera: Array
    error_m: float
    """The position's standard deviation, if the calibration and the landmarks are right."""
    basis: Literal["board", "landmarks"]


@dataclass
class _Keyframe:
    grey: Array
    intrinsics: Intrinsics
    time_s: float
    lasts_s: float
    fix: PoseFix
    matches: Matches
    latest_pixels: Array


class Locator:
    def __init__(self, board: Board, stored: bytes | None = None, settings: PoseSettings | None = None) -> None:
        settings = settings or PoseSettings()
        """`stored` comes from an earlier `landmarks.to_bytes()`."""
        self._settings = settings
        self.finder = BoardFinder(board)
        self.landmarks = LandmarkMap(settings, stored)
        self.board_has_moved = False
        """Whether the board, when last seen, was not where the landmarks around it say that it lay."""
        self.followed = False
        """Whether the last picture went on from the one before."""
        self._keyframe: _Keyframe | None = None
        self._searched_s = self._located_s = -np.inf

    def wants(self, time_s: float) -> bool:
        """False for most frames of a camera that has long had no pose, so that they need not even be decoded."""
        lately = abs(time_s - self._located_s) < self._settings.rest_s
        return lately or abs(time_s - self._searched_s) >= self._settings.search_s

    def update(self, image: Array, intrinsics: Intrinsics, time_s: float, depth: Array | None = None) -> PoseFix | None:
        grey, intrinsics = self._working_picture(image, intrinsics)
        key = self._keyframe
        fix = self._follow(key, grey) if key and key.intrinsics == intrinsics and key.grey.shape == grey.shape else None
        self.followed = fix is not None and 0 <= time_s - self._located_s < self._settings.rest_s
        at_rest = key is not None and fix is not None and not self._has_moved(key.fix, fix)
        if not (key and at_rest and 0 <= time_s - key.time_s < key.lasts_s):
            lasts_s = min(2 * key.lasts_s, self._settings.rest_s) if key and at_rest else self._settings.keyframe_s
            self._searched_s = time_s
            if found := self._search(grey, intrinsics, depth):
                fix, matches = found
                self._keyframe = _Keyframe(grey, intrinsics, time_s, lasts_s, fix, matches, matches.pixels.copy())
        if fix:
            self._located_s = time_s
        else:
            self._keyframe = None
        return fix

    def top_view(self, image: Array, intrinsics: Intrinsics, fix: PoseFix) -> TopView:
        grey, intrinsics = self._working_picture(image, intrinsics)
        return TopView(grey, intrinsics, fix.world_from_camera, self.finder.half_size_m, self._settings)

    def _working_picture(self, image: Array, intrinsics: Intrinsics) -> tuple[Array, Intrinsics]:
        grey, small_from_image = shrunk(grey_of(image), self._settings.widest_px)
        scale = float(small_from_image[0, 0])
        return grey, scale_intrinsics(intrinsics, scale) if scale < 1 else intrinsics

    def _has_moved(self, first: PoseFix, second: PoseFix) -> bool:
        before, after = first.world_from_camera, second.world_from_camera
        shift_m = float(np.linalg.norm(before[:3, 3] - after[:3, 3]))
        return shift_m > self._settings.keyframe_m or angle_deg(before, after) > self._settings.keyframe_deg

    def _follow(self, key: _Keyframe, grey: Array) -> PoseFix | None:
        """The flow is always from the keyframe's picture, so that its errors do not add up."""
        pixels, found = follow_points(key.grey, grey, key.matches.pixels, key.latest_pixels, winSize=_FLOW_WINDOW)
        found = np.flatnonzero(found)
        pixels = pixels[found].astype(float)
        matches = replace(key.matches[found], pixels=pixels, rays=rays(key.intrinsics, pixels))
        result = resection.by_consensus(matches, key.intrinsics.fx, self._settings)
        if not result or result.agreeing.sum() < 0.6 * len(key.matches) or not self._is_firm(result):
            return None
        key.latest_pixels[found[result.agreeing]] = pixels[result.agreeing]
        return PoseFix(result.world_from_camera, max(result.error_m, key.fix.error_m), key.fix.basis)

    def _search(self, grey: Array, intrinsics: Intrinsics, depth: Array | None) -> tuple[PoseFix, Matches] | None:
        settings, focal_px = self._settings, intrinsics.fx
        corners = self._board_in(grey, intrinsics)
        by_board = resection.from_plane(corners, focal_px, settings) if corners else None
        if not by_board and not len(self.landmarks):
            return None
        seen = features.detect(grey, intrinsics, settings)
        pairs = self.landmarks.pair(seen)
        matches, hops = self.landmarks.matches(pairs, seen)
        result = resection.by_consensus(matches, focal_px, settings)
        if corners and (start := by_board or result):
            # Landmarks that were measured beside the board outvote it, so that picking it up leaves the world in place.
            self.board_has_moved = bool(
                result
                and self._is_firm(result)
                and (hops[result.agreeing] == 0).sum() >= 2 * settings.least_points
                and resection.contradicts(result, corners, focal_px, settings)
            )
            if not self.board_has_moved:
                matches = matches[hops == 0] + corners
                result = resection.refine(start.world_from_camera, matches, focal_px, settings)
        from_board = corners is not None and not self.board_has_moved
        if not result or not (result.error_m < settings.largest_board_error_m if from_board else self._is_firm(result)):
            return None
        pose = result.world_from_camera
        depths_m = np.zeros(len(seen.pixels))
        if depth is not None:
            depths_m = features.depth_at(depth, seen.pixels * depth.shape[1] / grey.shape[1])
        eligible = self._off_the_board(seen.rays, by_board) if by_board else np.ones(len(seen.pixels), bool)
        own_hops = 0 if from_board else 1 + int(np.quantile(hops[result.agreeing], 0.25))
        board = None
        if corners and from_board:
            noise_rad = settings.corner_noise_px / focal_px
            board = corners.points, Observations(corners.rays, np.zeros(len(corners)), noise_rad)
        view = PosedFeatures(seen, depths_m, pose, 1.5 * settings.feature_noise_px / focal_px, board)
        pose = self.landmarks.learn(pairs, view, eligible, own_hops)
        fix = PoseFix(pose, result.error_m, "board" if from_board else "landmarks")
        return fix, self._to_follow(matches[result.agreeing], pose)

    def _is_firm(self, result: Resection) -> bool:
        return result.error_m < self._settings.largest_error_m

    def _board_in(self, grey: Array, intrinsics: Intrinsics) -> Matches | None:
        if (corners := self.finder.find(grey)) is None:
            return None
        count = len(corners.points)
        noise = np.full(count, self._settings.corner_noise_px)
        return Matches(corners.points, np.zeros((count, 3, 3)), corners.pixels, rays(intrinsics, corners.pixels), noise)

    def _off_the_board(self, feature_rays: Array, by_board: Resection) -> Array:
        """The board's own print must not become landmarks, as it goes where the board goes."""
        directions, eye = feature_rays @ by_board.world_from_camera[:3, :3].T, by_board.world_from_camera[:3, 3]
        on_plane = eye[:2] + directions[:, :2] * eye[2] / np.maximum(-directions[:, 2:], 1e-6)
        return np.asarray((abs(on_plane) > self.finder.half_size_m * 1.35).any(1))

    def _to_follow(self, matches: Matches, world_from_camera: Array) -> Matches:
        """Each point is put exactly on its ray, so that a camera which stands still keeps exactly its pose."""
        matches = matches[np.linspace(0, len(matches) - 1, min(len(matches), _MOST_FOLLOWED)).astype(int)]
        depths_m = transform(invert(world_from_camera), matches.points)[:, 2:]
        noise = np.full(len(matches), 2.5 * self._settings.corner_noise_px)
        return replace(matches, points=transform(world_from_camera, matches.rays * depths_m), noise_px=noise)
