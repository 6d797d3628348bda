"""Finds a map's landmarks among a picture's features."""

from dataclasses import replace

import numpy as np
import scipy

from activemem_vision.features.keypoints import match
from activemem_vision.geometry import Array, invert, project, transform
from activemem_vision.mapping import resection
from activemem_vision.mapping.keyframes import steps_between
from activemem_vision.mapping.map import LEAST_FIRM, Map
from activemem_vision.mapping.movers import Movers
from activemem_vision.mapping.resection import NONE, Matches, Resection
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.views import CELLS, Picture

_SLACK_PX = 4.0
"""The standard deviation of a landmark's place in the picture that the pose and the map's drift add."""
_GATE_SIGMAS = 2.5
_SAME_POINT_PX = 3
_FLOW_WITHIN_PX = 1.0
"""Optical flow is finer than a feature's place, but drifts. It is kept while the two agree this well."""
_MOST_NEAR = 40
_PROVEN_VIEWS = 3
"""Such a landmark counts even among movers, whose mark reaches past their edges."""
SCALES_AGREE = 1.25


def described(map: Map, rows: Array) -> Array:
    return rows[map.landmarks["descriptor"][rows].any(1)]


def by_appearance(map: Map, rows: Array, picture: Picture, settings: MappingSettings) -> Matches:
    """With no idea of the pose."""
    rows, features = described(map, rows), picture.features
    seen, known, squared = match(features.descriptors, map.descriptors(rows), settings.distinctness)
    alike = 1 - squared / 2 > settings.least_similarity
    return map.matches(rows[known[alike]], seen[alike], features.pixels[seen[alike]], picture, settings.noise_px)


def by_projection(map: Map, rows: Array, picture: Picture, pose: Array, settings: MappingSettings) -> Matches:
    """Near where the pose puts them, or near their epipolar lines if their distances are not known."""
    rows, features, focal_px = described(map, rows), picture.features, picture.focal_px
    positions, covariances = map.landmarks["position"][rows], map.landmarks["covariance"][rows]
    points, _, spreads = resection.projected(invert(pose), positions, covariances, focal_px)
    flat = points[:, :2] / points[:, 2:]
    inside = (abs(flat) < 1.1 * abs(features.rays[:, :2]).max(0, initial=0)).all(1)
    rows, flat, weights = rows[inside], flat[inside], resection.weights_of(spreads[inside], _SLACK_PX)
    similarity = map.descriptors(rows) @ features.descriptors.T
    known, seen = np.nonzero(similarity > settings.least_similarity)
    offsets = (features.rays[seen, :2] - flat[known]) * focal_px
    near = np.einsum("ni,nij,nj->n", offsets, weights[known], offsets) < _GATE_SIGMAS**2
    known, seen = known[near], seen[near]
    # Of two landmarks for one point the one that more keyframes saw wins, so that the map does not drift from it.
    order = np.argsort(-similarity[known, seen] - 0.01 * np.log(map.views()[rows[known]]), kind="stable")
    order = order[np.sort(np.unique(known[order], return_index=True)[1])]
    # SIFT gives a point once for each of its orientations.
    order = order[np.unique(features.pixels[seen[order]], axis=0, return_index=True)[1]]
    return map.matches(rows[known[order]], seen[order], features.pixels[seen[order]], picture, settings.noise_px)


def same_points(first: Matches, second: Matches) -> tuple[Array, Array]:
    """The rows of two sets of matches that lie on one point of the picture."""
    if not (len(first) and len(second)):
        return np.zeros(0, int), np.zeros(0, int)
    gaps = scipy.spatial.distance.cdist(first.pixels, second.pixels)
    rows = np.flatnonzero((gaps.min(1) < _SAME_POINT_PX) & (gaps.argmin(0)[gaps.argmin(1)] == np.arange(len(first))))
    return rows, gaps.argmin(1)[rows]


def rematch(
    map: Map, picture: Picture, found: Resection, movers: Movers, settings: MappingSettings, *, held: bool
) -> Resection:
    """Adds the landmarks that should be in view to those that were followed, and fuses any that prove to be one."""
    pose, followed = found.world_from_camera, found.inliers[found.inliers.landmarks != NONE]
    if len(followed):
        near = list(map.observers(around(map, map.rows_of(followed.landmarks))))[:_MOST_NEAR]
    else:
        steps = {id: steps_between(k.world_from_camera, pose, k.distance, settings) for id, k in map.keyframes.items()}
        near = sorted(steps, key=lambda id: steps[id])[:6]
    matched = by_projection(map, map.seen_by(near), picture, pose, settings)
    matched = resection.refine(pose, matched, picture.focal_px, settings, held=True).inliers
    # One lens proves less: it takes what slides along the epipolar lines for something still, at a wrong distance.
    has_depth = any(map.keyframes[id].has_depth for id in near)
    matched = matched[~movers.cover(matched.pixels) | (has_depth & (matched.views >= _PROVEN_VIEWS))]
    _, mine, theirs = np.intersect1d(followed.landmarks, matched.landmarks, return_indices=True)
    close = np.linalg.norm(followed.pixels[mine] - matched.pixels[theirs], axis=1) < _FLOW_WITHIN_PX
    matched.pixels[theirs[close]] = followed.pixels[mine[close]]
    matched.rays[theirs[close]] = followed.rays[mine[close]]
    followed = followed[~np.isin(followed.landmarks, matched.landmarks)]
    doubles, originals = same_points(followed, matched)
    map.fuse(followed.landmarks[doubles], matched.landmarks[originals])
    together = map.current(followed + matched)
    if held or len(together) < 2 * settings.least_points:
        return replace(found, inliers=together)
    return resection.by_seniority(pose, together, picture.focal_px, settings)


def around(map: Map, rows: Array, most: int = 12) -> Array:
    """The landmarks of the keyframes that saw most of these."""
    return map.seen_by(list(map.observers(rows))[:most])


def locate(map: Map, rows: Array, picture: Picture, settings: MappingSettings) -> Resection | None:
    """The pose by these landmarks and no guess."""
    matches = by_appearance(map, rows, picture, settings)
    if (rough := resection.by_consensus(matches, picture.focal_px, settings, least=10)) is None:
        return None
    matches = by_projection(map, rows, picture, rough.world_from_camera, settings)
    found = resection.refine(rough.world_from_camera, matches, picture.focal_px, settings)
    return found if is_precise(found, settings) else None


def covers(map: Map, rows: Array, found: Resection, picture: Picture, settings: MappingSettings) -> bool:
    """Whether so much of the picture agrees that it is the place, and not one thing that was there, or a poster."""
    points = transform(invert(found.world_from_camera), map.landmarks["position"][described(map, rows)])
    expected = project(picture.intrinsics, points[abs(points[:, :2]).max(1) < 2 * points[:, 2]])
    textured, mapped, covered = (
        np.bincount(picture.cells(pixels), minlength=CELLS) >= least
        for pixels, least in (
            (picture.features.pixels, 4),
            (expected[picture.shows(expected)], 4),
            (found.inliers.pixels, 1),
        )
    )
    least = max(settings.place_cover * (textured & mapped).sum(), settings.place_cover / 2 * textured.sum())
    return len(found.inliers) >= settings.place_points and bool(covered.sum() >= least)


def is_to_scale(map: Map, found: Resection, picture: Picture, settings: MappingSettings) -> bool:
    """Whether the pose is in the map's metres. Depth can deny that, as for a picture of the place on a screen."""
    rows = map.rows_of(found.inliers.landmarks)
    if not map.is_metric or (rows < 0).any() or not len(rows):
        return True
    is_firm, depths_m = map.landmarks["is_firm"][rows], picture.depths_at(found.inliers.pixels)
    if (both := is_firm & (depths_m > 0)).sum() >= settings.least_points and map.is_measured:
        return bool(1 / SCALES_AGREE < np.median(depths_m[both] / found.depths[both]) < SCALES_AGREE)
    if (is_firm | (depths_m > 0)).sum() >= LEAST_FIRM:
        return True
    # One lens that only turns measures no distances. Landmarks with guessed ones give metres only at that spot.
    spots = np.reshape([each.world_from_camera[:3, 3] for each in map.keyframes.values() if each.has_scale], (-1, 3))
    shift = np.linalg.norm(spots - found.world_from_camera[:3, 3], axis=1).min(initial=np.inf)
    return bool(shift < settings.largest_error * found.distance)


def is_precise(found: Resection, settings: MappingSettings) -> bool:
    """With the board in view it may be less so, as such an error hardly moves what lies near that."""
    largest = settings.largest_error * (3 if (found.inliers.landmarks == NONE).any() else 1)
    return len(found.inliers) >= settings.least_points and found.error < largest * found.distance
