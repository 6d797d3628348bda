"""Finds a map's landmarks among a picture's features."""

import numpy as np

from activemem_vision.features.keypoints import match
from activemem_vision.geometry import Array, invert
from activemem_vision.mapping import resection
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.resection import Matches, Resection
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.views import Picture

_SLACK_PX = 4.0
"""The standard deviation of a landmark's place in the picture that the pose and the map's drift add."""
_GATE_SIGMAS = 2.5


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


def around(map: Map, rows: Array, most: int = 12) -> Array:
    """The landmarks of the keyframes that saw most of these."""
    return map.seen_by(list(map.observers(rows))[:most])


def locate(map: Map, rows: Array, picture: Picture, settings: MappingSettings) -> Resection | None:
    """The pose by these landmarks and no guess."""
    matches = by_appearance(map, rows, picture, settings)
    if (rough := resection.by_consensus(matches, picture.focal_px, settings, least=10)) is None:
        return None
    matches = by_projection(map, rows, picture, rough.world_from_camera, settings)
    return resection.refine(rough.world_from_camera, matches, picture.focal_px, settings)


def covers(found: Resection, picture: Picture, settings: MappingSettings) -> bool:
    """Whether so much of the picture agrees that it is the place, and not one thing that was there."""
    textured = np.bincount(picture.cells(picture.features.pixels)) >= 4
    covered = len(np.unique(picture.cells(found.inliers.pixels)))
    return len(found.inliers) >= settings.place_points and covered >= settings.place_cover * textured.sum()


def is_precise(found: Resection, settings: MappingSettings) -> bool:
    return len(found.inliers) >= settings.least_points and found.error < settings.largest_error * found.distance
