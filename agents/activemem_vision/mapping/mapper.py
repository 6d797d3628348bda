"""What is done with a picture whose features have been found: it is tied to the map, and may become a keyframe."""

from dataclasses import replace

import numpy as np

from activemem_vision.geometry import Array, invert
from activemem_vision.mapping import bootstrap, bundle, growth, loops, matching, resection
from activemem_vision.mapping.flow import current
from activemem_vision.mapping.keyframes import Keyframe, scaling_by, steps_between
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.places import find_place
from activemem_vision.mapping.resection import NONE, Matches, Resection
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.views import Control, Picture

_NEIGHBOURLY = 15
"""A keyframe that saw so many of a picture's landmarks is its neighbour, and closes no loop with it."""
_FLOW_WITHIN_PX = 1.5
"""Optical flow is finer than a feature's place, but drifts. It is kept while the two agree this well."""


class Mapper:
    def __init__(self, atlas: list[Map], settings: MappingSettings) -> None:
        self._atlas, self._settings = atlas, settings
        self.control_has_moved = False

    def take(
        self, map: Map, picture: Picture, found: Resection, control: Control | None, *, is_given: bool
    ) -> tuple[Map, Keyframe, Resection] | None:
        """Gives the map that it ends up in, the keyframe on which its pose hangs, and that pose."""
        settings, is_pinned = bootstrap.tolerant(map, self._settings), is_given and not control
        found = self._take_scale(map, picture, found)
        found = self._rematch(map, picture, found, held=is_given or not len(found.inliers))
        by_board = self._by_board(map, picture, found, control, is_given) if control else None
        if by_board:
            together = found.inliers + by_board.inliers
            found = resection.refine(by_board.world_from_camera, together, picture.focal_px, settings)
            found = replace(found, inliers=found.inliers[found.inliers.landmarks != NONE] + by_board.inliers)
        observers = map.observers(map.rows_of(found.inliers.landmarks))
        neighbours = [id for id, count in observers.items() if count >= _NEIGHBOURLY]
        others = [each for each in self._atlas if not each.merged_into and not (each.is_fixed and map.is_fixed)]
        place = (
            None
            if is_pinned
            else find_place([map, *(each for each in others if each is not map)], picture, settings, neighbours)
        )

        def steps_to(id: int) -> float:
            return steps_between(map.keyframes[id].world_from_camera, found.world_from_camera, found.distance, settings)

        if neighbours and not place:
            nearest = map.keyframes[min(neighbours, key=steps_to)]
            own = len(map.seen_by([nearest.id]))
            is_known = len(found.inliers) > 0.6 * own and (
                nearest.has_depth or picture.depth_m is None or (steps_to(nearest.id) < 0.3 and map.is_metric)
            )
            if steps_to(nearest.id) < 0.8 and is_known and bool(by_board) <= bool(len(nearest.control)):
                return map, nearest, found

        outline = control.outline if control else None
        keyframe, seen = growth.add_keyframe(map, picture, found, outline, settings)
        keyframe.is_pinned, keyframe.relief = is_pinned, picture.relief
        if bootstrap.is_young(map):
            bootstrap.adjust(map, keyframe, settings)
        else:
            self._adjust(map, keyframe)
        if place and (joined := self._join(map, keyframe, seen, *place)):
            map, seen = joined, self._tie(joined, keyframe, seen, place[1], picture)
            self._adjust(map, keyframe, 2)
        growth.prune(map, keyframe, settings)
        return (
            map,
            keyframe,
            resection.refine(keyframe.world_from_camera, current(map, seen), picture.focal_px, settings, held=True),
        )

    def _take_scale(self, map: Map, picture: Picture, found: Resection) -> Resection:
        """From the first depth that a map meets."""
        if map.is_metric or picture.depth_m is None:
            return found
        if not map.keyframes:
            map.is_metric = bool((picture.depths_at(picture.features.pixels) > 0).sum() >= self._settings.least_points)
            return found
        depths_m, least = picture.depths_at(found.inliers.pixels), self._settings.least_points
        usable = (depths_m > 0) & map.landmarks["is_firm"][map.rows_of(found.inliers.landmarks)]
        usable = usable if usable.sum() >= least else depths_m > 0
        if usable.sum() < least:
            return found
        scale = float(np.median(depths_m[usable] / found.depths[usable]))
        map.move(scaling_by(scale))
        map.is_metric = True
        pose = scaling_by(scale) @ found.world_from_camera @ scaling_by(1 / scale)
        return replace(found, world_from_camera=pose, inliers=current(map, found.inliers))

    def _rematch(self, map: Map, picture: Picture, found: Resection, *, held: bool) -> Resection:
        """Adds the landmarks that should be in view, and fuses those that prove to be one."""
        settings, pose = bootstrap.tolerant(map, self._settings), found.world_from_camera
        followed = found.inliers[found.inliers.landmarks != NONE]
        if len(followed):
            near = list(map.observers(matching.around(map, map.rows_of(followed.landmarks))))[:40]
        else:
            near = sorted(map.keyframes, key=lambda id: _steps(map.keyframes[id], pose, settings))[:6]
        matched = matching.by_projection(map, map.seen_by(near), picture, pose, settings)
        if not held:
            matched = resection.refine(pose, matched, picture.focal_px, settings, held=True).inliers
        _, mine, theirs = np.intersect1d(followed.landmarks, matched.landmarks, return_indices=True)
        close = np.linalg.norm(followed.pixels[mine] - matched.pixels[theirs], axis=1) < _FLOW_WITHIN_PX
        matched.pixels[theirs[close]], matched.rays[theirs[close]] = (
            followed.pixels[mine[close]],
            followed.rays[mine[close]],
        )
        followed = followed[~np.isin(followed.landmarks, matched.landmarks)]
        doubles, originals = loops.same_points(followed, matched)
        map.fuse(followed.landmarks[doubles], matched.landmarks[originals])
        together = current(map, followed + matched)
        return resection.refine(pose, together, picture.focal_px, settings, held=held)

    def _by_board(
        self, map: Map, picture: Picture, found: Resection, control: Control, is_given: bool
    ) -> Resection | None:
        """None if it has been moved: landmarks that were measured beside it outvote it, and the world stays."""
        settings, corners = self._settings, Matches.of_control(control, picture, self._settings)
        beside = map.seen_by([id for id, each in map.keyframes.items() if len(each.control)])
        witness: Resection | None = found
        if is_given:
            witness = matching.locate(map, beside, picture, settings)
        witnesses = np.isin(map.rows_of(witness.inliers.landmarks), beside).sum() if witness else 0
        self.control_has_moved = bool(
            witness
            and witnesses >= 2 * settings.least_points
            and matching.is_precise(witness, settings)
            and resection.contradicts(witness, corners, picture.focal_px, settings)
        )
        if self.control_has_moved:
            return None
        return resection.refine(found.world_from_camera, corners, picture.focal_px, settings)

    def _adjust(self, map: Map, keyframe: Keyframe, reach: int = 1) -> None:
        neighbours = list(map.observers(map.seen_by([keyframe.id])))
        shaped = [each for id in neighbours if (each := map.keyframes[id]).relief and each is not keyframe]
        for other in [*shaped[:2], *shaped[2 :: max(len(shaped) // 4, 1)]] if keyframe.relief else []:
            found = other.relief.align(keyframe.relief, invert(other.world_from_camera) @ keyframe.world_from_camera)
            if found and found.share > 0.6:
                keyframe.alignments[other] = found
        free = neighbours[: reach * self._settings.adjusted_keyframes]
        bundle.adjust(map, free, self._settings, 3 * reach)

    def _join(self, map: Map, keyframe: Keyframe, seen: Matches, other: Map, found: Resection) -> Map | None:
        found = replace(found, inliers=current(other, found.inliers))
        if len(found.inliers) < self._settings.least_points:
            return None
        overlap = loops.Overlap(map, keyframe, seen[seen.landmarks != NONE], other, found)
        if other is map:
            return map if overlap.close(self._settings) else None
        return overlap.merge(is_older=map in self._atlas and self._atlas.index(map) < self._atlas.index(other))

    def _tie(self, map: Map, keyframe: Keyframe, seen: Matches, found: Resection, picture: Picture) -> Matches:
        """Lets the keyframe observe the old landmarks by which the place was known."""
        old = current(map, found.inliers)
        growth.observe(map, keyframe, old[~np.isin(map.rows_of(old.landmarks), map.seen_by([keyframe.id]))], picture)
        return current(map, seen) + old


def _steps(keyframe: Keyframe, pose: Array, settings: MappingSettings) -> float:
    return steps_between(keyframe.world_from_camera, pose, keyframe.distance, settings)
