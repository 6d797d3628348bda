"""How a map gains keyframes and landmarks, and sheds them."""

import cv2
import numpy as np
import scipy

from activemem_vision.geometry import Array, rays, transform
from activemem_vision.mapping.control import SeenBoard
from activemem_vision.mapping.keyframes import Keyframe, steps_between
from activemem_vision.mapping.map import LANDMARK, LEAST_FIRM, OBSERVATION, Map, new_ids, packed
from activemem_vision.mapping.movers import Movers
from activemem_vision.mapping.resection import NONE, Matches, Resection
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.views import CELLS, Picture, rank_in_group

_SPACING_PX = 7
_NEIGHBOURS = 5
_YOUNG = 3
"""The newest keyframes, whose landmarks may yet be seen a second time."""
_ENOUGH_CONFIRMED = 80
_MOST_AT_ONE_PLACE = 3
_MOST_RELIEFS = 120
"""Each takes 130 kB of RAM."""


def add_keyframe(
    map: Map, picture: Picture, found: Resection, board: SeenBoard | None, movers: Movers, settings: MappingSettings
) -> tuple[Keyframe, Matches]:
    """With the landmarks that were `found`, and new ones where there is room. Gives all that it saw."""
    pose, is_control = found.world_from_camera, found.inliers.landmarks == NONE
    control, known = found.inliers[is_control], found.inliers[~is_control]
    rows = map.rows_of(known.landmarks)
    pixels, features = _fresh_points(picture, known.pixels, board, movers, settings)
    everywhere = np.vstack([known.pixels, pixels])
    depths, directions = picture.depths_at(everywhere), rays(picture.intrinsics, everywhere)
    is_firm = is_control.copy()
    is_firm[~is_control] = map.landmarks["is_firm"][rows]
    guessed = _guessed_depths(
        pixels,
        np.vstack([found.inliers.pixels[is_firm], everywhere[depths > 0]]),
        np.r_[found.depths[is_firm], depths[depths > 0]],
        found.distance,
    )
    fresh_depths = np.where(depths[len(known) :] > 0, depths[len(known) :], guessed)

    every_depth = np.r_[found.depths, fresh_depths]
    keyframe = Keyframe(
        new_ids(1).item(), picture.time_s, pose, float(np.median(every_depth)) if len(every_depth) else 1
    )
    keyframe.has_depth = bool((depths > 0).sum() >= settings.least_points)
    keyframe.has_scale = not map.is_metric or keyframe.has_depth or bool(is_firm.sum() >= LEAST_FIRM)
    keyframe.control, keyframe.relief = control_rows(control, picture), picture.relief
    if keyframe.relief:
        keyframe.relief.leave_out(movers.cover)
    landmarks = np.zeros(len(pixels), LANDMARK)
    landmarks["id"], landmarks["keyframe"] = new_ids(len(pixels)), keyframe.id
    landmarks["position"] = landmarks["guess"] = transform(pose, directions[len(known) :] * fresh_depths[:, None])
    landmarks["descriptor"][features != NONE] = packed(picture.features.descriptors[features[features != NONE]])
    _blend_descriptors(map, rows, known.features, picture)
    map.add([keyframe], landmarks, np.zeros(0, OBSERVATION))
    fresh = map.matches(map.rows_of(landmarks["id"]), features, pixels, picture, settings.noise_px)
    observe(map, keyframe, known + fresh, picture)
    return keyframe, found.inliers + fresh


def control_rows(corners: Matches, picture: Picture) -> Array:
    return np.column_stack([corners.points, corners.rays[:, :2], corners.noise_px / picture.focal_px])


def observe(map: Map, keyframe: Keyframe, matches: Matches, picture: Picture) -> None:
    observations = np.zeros(len(matches), OBSERVATION)
    observations["keyframe"], observations["landmark"] = keyframe.id, map.rows_of(matches.landmarks)
    observations["ray"], observations["noise"] = matches.rays[:, :2], matches.noise_px / picture.focal_px
    observations["depth"] = picture.depths_at(matches.pixels)
    map.observations = np.concatenate([map.observations, observations])


def _blend_descriptors(map: Map, rows: Array, features: Array, picture: Picture) -> None:
    rows, seen = rows[features != NONE], picture.features.descriptors[features[features != NONE]]
    share = 1 / np.minimum(map.views()[rows] + 1, 5)[:, None]
    map.landmarks["descriptor"][rows] = packed((1 - share) * map.descriptors(rows) + share * seen)


def _fresh_points(
    picture: Picture, taken: Array, board: SeenBoard | None, movers: Movers, settings: MappingSettings
) -> tuple[Array, Array]:
    """Features first. Plain corners fill what those leave."""
    pixels = np.vstack([picture.features.pixels, picture.corners])
    free, chosen = np.ones(picture.grey.shape, np.uint8), []
    for x, y in taken.astype(int).tolist():
        cv2.circle(free, (x, y), _SPACING_PX, 0, -1)
    allowed = picture.shows(pixels, 6) & ~movers.cover(pixels)
    if board:
        allowed &= ~board.covers(rays(picture.intrinsics, pixels))
    for number in np.flatnonzero(allowed).tolist():
        x, y = pixels[number].astype(int).tolist()
        if free[y, x]:
            chosen.append(number)
            cv2.circle(free, (x, y), _SPACING_PX, 0, -1)
    numbers = np.array(chosen, int)
    ranks = rank_in_group(picture.cells(np.vstack([taken, pixels[numbers]])))[len(taken) :]
    # Each cell has its share, and may take up to twice that of what the bare cells leave.
    share = settings.tracks // CELLS
    count = np.clip(settings.tracks - len(taken), (ranks < share - 1).sum(), (ranks < 2 * share).sum())
    numbers = numbers[np.argsort(ranks, kind="stable")[:count]]
    return pixels[numbers], np.where(numbers < len(picture.features.pixels), numbers, NONE)


def _guessed_depths(pixels: Array, known_pixels: Array, known_depths: Array, usual: float) -> Array:
    if len(known_depths) <= _NEIGHBOURS:
        return np.full(len(pixels), usual)
    nearest = scipy.spatial.KDTree(known_pixels).query(pixels, _NEIGHBOURS)[1]
    return np.asarray(np.median(known_depths[nearest], axis=1))


def prune(map: Map, newest: Keyframe, settings: MappingSettings) -> None:
    """Drops the landmarks that were never seen again, and the keyframes that are too many."""
    ids, observations = list(map.keyframes), map.observations
    if len(ids) > _YOUNG:
        own = np.flatnonzero(observations["keyframe"] == ids[-_YOUNG - 1])
        alone = map.views()[observations["landmark"][own]] == 1
        if (~alone).sum() >= _ENOUGH_CONFIRMED:
            map.forget(own[alone])
    if len(ids) > _MOST_RELIEFS:
        map.keyframes[ids[-_MOST_RELIEFS - 1]].relief = None
    # The oldest stays, so that a camera which stands still in a changing scene does not wander.
    here = [
        each
        for each in map.keyframes.values()
        if steps_between(each.world_from_camera, newest.world_from_camera, newest.distance, settings) < 0.3
    ]
    if len(here) > _MOST_AT_ONE_PLACE and here[1] is not newest:
        map.drop(here[1], here[0])
    while len(map.keyframes) > settings.most_keyframes:
        keyframes = list(map.keyframes.values())
        places = np.array([np.r_[each.world_from_camera[:3, 3], each.centre] for each in keyframes])
        gaps = scipy.spatial.distance.cdist(places, places) + np.diag(np.full(len(places), np.inf))
        crowding = np.partition(gaps, 1)[:, :2].sum(1) / [each.distance for each in keyframes]
        victim = 1 + int(crowding[1:-_YOUNG].argmin())
        map.drop(keyframes[victim], keyframes[int(gaps[victim].argmin())])
