"""What is done with a picture whose features have been found: it is tied to the map, and may become a keyframe."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from activemem_vision.geometry import invert
from activemem_vision.mapping import bootstrap, bundle, growth, loops, matching, resection
from activemem_vision.mapping.control import SeenBoard, beside_board
from activemem_vision.mapping.keyframes import Keyframe, scaling_by, steps_between
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.movers import Movers
from activemem_vision.mapping.places import find_place
from activemem_vision.mapping.resection import NONE, Matches, Resection
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.views import Control, Picture

_NEIGHBOURLY = 15
"""A keyframe that saw so many of a picture's landmarks is its neighbour, and closes no loop with it."""
_LEAST_FIT = 0.6
"""Of two reliefs."""


class Mapped(NamedTuple):
    map: Map
    keyframe: Keyframe
    """The one on which the pose hangs: its own, or one that is so near that it needed none."""
    found: Resection


class Mapper:
    def __init__(self, atlas: list[Map], settings: MappingSettings) -> None:
        self._atlas, self._settings = atlas, settings
        self.control_has_moved = False

    def take(
        self,
        map: Map,
        picture: Picture,
        found: Resection,
        control: Control | None,
        movers: Movers,
        *,
        is_given: bool = False,
    ) -> Mapped:
        """A pose that `is_given` comes from the control points or, if there are none, is exact."""
        settings, is_pinned = bootstrap.tolerant(map, self._settings), is_given and not control
        board = SeenBoard.of(control, picture, settings) if control else None
        known = matching.locate(map, beside_board(map), picture, settings) if is_given and board else None
        if known and matching.covers(map, beside_board(map), known, picture, settings):
            found, is_given = known, False
        found = self._take_scale(map, picture, found)
        if not map.is_metric:  # too little depth to give the scale, which must not mix metres with the map's units
            picture.depth_m = picture.relief = None
        if is_given or len(found.inliers):
            found = matching.rematch(map, picture, found, movers, settings, held=is_given)
        is_apart = False
        if board:
            found, is_apart = self._with_board(map, picture, found, board, is_given)
        has_drifted = is_apart and not self.control_has_moved

        observers = map.observers(map.rows_of(found.inliers.landmarks))
        neighbours = [id for id, count in observers.items() if count >= _NEIGHBOURLY]
        maps = [each for each in self._atlas if not (each is map or each.merged_into or each.is_fixed & map.is_fixed)]
        place = None if is_pinned else find_place([map, *maps], picture, settings, neighbours)
        near = self._stands_in(map, neighbours, picture, found)
        if near and (near.was_refused or not (place or has_drifted)):
            return Mapped(map, near, found)

        keyframe, seen = growth.add_keyframe(map, picture, found, board, movers, settings)
        keyframe.is_pinned, keyframe.has_scale = is_pinned, keyframe.has_scale or is_pinned
        self._adjust(map, keyframe)
        if board and has_drifted:
            seen = self._close_at_board(map, keyframe, seen, board, picture)
        elif place and (joined := self._join(map, keyframe, seen, *place)):
            map, found = joined, place[1] if joined is place[0] else found
            seen = self._tie(map, keyframe, seen, place[1].inliers, picture)
            if board:
                board.forget_print(map, keyframe.world_from_camera)
            self._adjust(map, keyframe, reach=2)
        elif place:
            keyframe.was_refused = True
        growth.prune(map, keyframe, settings)
        return Mapped(map, keyframe, self._as_adjusted(map, keyframe, seen, found, picture))

    def _with_board(
        self, map: Map, picture: Picture, found: Resection, board: SeenBoard, is_given: bool
    ) -> tuple[Resection, bool]:
        """The pose by both, or by the landmarks alone if the two are apart; and whether they are."""
        settings = self._settings
        board.forget_print(map, found.world_from_camera)
        found = replace(found, inliers=map.current(found.inliers))
        is_apart = not is_given and board.contradicts(found, picture, settings)
        witnesses = np.isin(map.rows_of(found.inliers.landmarks), beside_board(map)).sum()
        self.control_has_moved = bool(is_apart and witnesses >= 2 * settings.least_points)
        return found if is_apart else board.joined(found, picture, settings), is_apart

    def _tie(self, map: Map, keyframe: Keyframe, seen: Matches, old: Matches, picture: Picture) -> Matches:
        """Lets the keyframe observe the `old` landmarks by which its place was known. Gives all that it now sees."""
        old = map.current(old)
        growth.observe(map, keyframe, old[~np.isin(map.rows_of(old.landmarks), map.seen_by([keyframe.id]))], picture)
        return map.current(seen) + old[~np.isin(old.landmarks, seen.landmarks)]

    def _as_adjusted(
        self, map: Map, keyframe: Keyframe, seen: Matches, found: Resection, picture: Picture
    ) -> Resection:
        settings, seen = bootstrap.tolerant(map, self._settings), map.current(seen)
        adjusted = resection.refine(keyframe.world_from_camera, seen, picture.focal_px, settings, held=True)
        kept = adjusted.inliers[adjusted.inliers.landmarks != NONE] + seen[seen.landmarks == NONE]
        # Its new landmarks fit it by their making, and say nothing of how well it is placed.
        return Resection(keyframe.world_from_camera, found.covariance, kept)

    def _stands_in(self, map: Map, neighbours: list[int], picture: Picture, found: Resection) -> Keyframe | None:
        """A keyframe from about here, to which the picture has nothing to add."""
        pose, has_board = found.world_from_camera, bool((found.inliers.landmarks == NONE).any())
        has_depth = (picture.depths_at(found.inliers.pixels) > 0).sum() >= self._settings.least_points
        keyframes = [map.keyframes[id] for id in neighbours or (map.keyframes if has_board else ())]
        steps = {
            each: steps_between(each.world_from_camera, pose, found.distance, self._settings) for each in keyframes
        }
        for keyframe in sorted((each for each in keyframes if steps[each] < 0.8), key=lambda each: steps[each]):
            offers_more = has_depth > keyframe.has_depth or has_board > bool(len(keyframe.control))
            if not offers_more and len(found.inliers) > 0.6 * len(map.seen_by([keyframe.id])):
                return keyframe
        return None

    def _take_scale(self, map: Map, picture: Picture, found: Resection) -> Resection:
        """From the first depth that a map meets."""
        least = self._settings.least_points
        if picture.depth_m is None or map.is_measured:
            return found
        if not map.keyframes:
            map.is_metric = bool((picture.depths_at(picture.corners) > 0).sum() >= least)
            return found
        depths_m = picture.depths_at(found.inliers.pixels)
        usable = (depths_m > 0) & map.landmarks["is_firm"][map.rows_of(found.inliers.landmarks)]
        usable = usable if usable.sum() >= least else depths_m > 0
        if usable.sum() < least:
            return found
        scale = float(np.median(depths_m[usable] / found.depths[usable]))
        map.move(scaling_by(scale))
        map.is_metric = True
        pose = scaling_by(scale) @ found.world_from_camera @ scaling_by(1 / scale)
        return Resection(pose, found.covariance * scale**2, map.current(found.inliers))

    def _adjust(self, map: Map, keyframe: Keyframe, reach: int = 1) -> None:
        if bootstrap.is_young(map):
            bootstrap.adjust(map, keyframe, self._settings)
            return
        ids = list(dict.fromkeys([keyframe.id, *map.observers(map.seen_by([keyframe.id]))]))
        if keyframe.relief:
            shaped = [map.keyframes[id] for id in ids[1:] or list(map.keyframes)[-2:-1] if map.keyframes[id].relief]
            for other in [*shaped[:2], *shaped[2 :: max(len(shaped) // 3, 1)]]:
                assert other.relief
                fit = other.relief.align(keyframe.relief, invert(other.world_from_camera) @ keyframe.world_from_camera)
                if fit and fit.share > _LEAST_FIT:
                    keyframe.alignments[other] = fit
        bundle.adjust(map, ids[: reach * self._settings.adjusted_keyframes], self._settings, 3 * reach)

    def _join(self, map: Map, keyframe: Keyframe, seen: Matches, other: Map, found: Resection) -> Map | None:
        found = replace(found, inliers=other.current(found.inliers))
        if len(found.inliers) < self._settings.least_points:
            return None
        overlap = loops.Overlap(map, keyframe, seen[seen.landmarks != NONE], other, found)
        if other is map:
            return map if overlap.close(self._settings) else None
        return overlap.merge(is_older=map in self._atlas and self._atlas.index(map) < self._atlas.index(other))

    def _close_at_board(
        self, map: Map, keyframe: Keyframe, seen: Matches, board: SeenBoard, picture: Picture
    ) -> Matches:
        """Back at the board by another way, with landmarks that have drifted from it."""
        old = next((each for each in map.keyframes.values() if len(each.control)), None)
        correction = board.found.world_from_camera @ invert(keyframe.world_from_camera)
        if not (old and loops.close_loop(map, keyframe, old, correction, self._settings)):
            keyframe.was_refused = True
            return seen
        keyframe.control = growth.control_rows(board.found.inliers, picture)
        self._adjust(map, keyframe, reach=2)
        return seen + board.found.inliers
