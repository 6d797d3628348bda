"""Learns a device's markers from frames in which someone moves it about."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial.distance import cdist

from activemem_agents.outside_in.blobs import Cloud
from activemem_agents.outside_in.constellations import as_cloud, find_matches
from activemem_agents.outside_in.settings import OutsideInSettings
from activemem_schemas.errors import InputError
from activemem_schemas.kinds.devices import FEWEST_MARKERS, MOST_MARKERS
from activemem_vision.geometry import Array, invert, transform

_STILL_SHARE = 0.6
"""A point that keeps its place in this share of the frames is part of the room."""
_FOUND_SHARE = 0.3
"""The device must be found in this share of the frames."""
_MARKER_SHARE = 0.15
"""A point that keeps its place on the device in this share of the frames is a marker."""
_MOST_MOVING = 40
_SEED_FRAMES = 12
_CLOSEST_MARKERS_M = 0.012


def define(clouds: Sequence[Cloud], settings: OutsideInSettings | None = None) -> Array:
    """The markers (n, 3) about their centroid, of the largest rigid set of points that moves."""
    tolerance_m = (settings or OutsideInSettings()).distance_m
    if not any(len(cloud.points) >= FEWEST_MARKERS for cloud in clouds):
        raise InputError(
            f"both cameras must see at least {FEWEST_MARKERS} bright markers on the same rows, and never did: "
            "light the markers better, or calibrate the pair again"
        )
    moving = _without_the_room(clouds, tolerance_m)
    model = _seed(moving, tolerance_m)
    for _ in range(3):  # markers that the seed's frames hid give poses in more frames, which show yet more
        if len(model) >= FEWEST_MARKERS:
            model = _grow(model, moving, tolerance_m)
    if len(model) < FEWEST_MARKERS:
        raise InputError(
            f"no {FEWEST_MARKERS} markers moved together: move and turn the device in view of both cameras, "
            "or else calibrate the pair again"
        )
    if len(model) > MOST_MARKERS:
        raise InputError(f"{len(model)} markers moved together, and a device has at most {MOST_MARKERS}")
    return np.asarray(model - model.mean(axis=0))


def check_distinct(model: Array, others: Mapping[str, Array], settings: OutsideInSettings | None = None) -> None:
    """Refuses a device that could be taken for another, or for itself turned round."""
    settings = settings or OutsideInSettings()
    if np.linalg.svd(model - model.mean(axis=0), compute_uv=False)[1] < 2 * settings.distance_m:
        raise InputError("the markers lie on one line, so a turn about it cannot be seen: move one to the side")
    fewest = min(len(model), settings.markers_to_find)
    if len(find_matches(model, as_cloud(model), max(fewest, len(model) - 1), settings.distance_m)) > 1:
        raise InputError("the markers are symmetric, so the device would flip: move one by 2 cm or more")
    for name, other in others.items():
        if find_matches(model, as_cloud(other), min(fewest, len(other)), settings.distance_m):
            raise InputError(f"these markers are laid out like those of {name}: move one or two by 2 cm or more")


def _without_the_room(clouds: Sequence[Cloud], tolerance_m: float) -> list[Cloud]:
    sample = clouds[:: max(len(clouds) // 30, 1)]
    moving = []
    for cloud in clouds:
        stays = sum((cdist(cloud.points, other.points) < tolerance_m).any(axis=1) for other in sample)
        moving.append(cloud.where(np.flatnonzero(stays < _STILL_SHARE * len(sample))[:_MOST_MOVING]))
    return moving


def _seed(clouds: Sequence[Cloud], tolerance_m: float) -> Array:
    """The most points that two frames far apart in time agree on."""
    best = np.zeros((0, 3))
    for first in np.unique(np.linspace(0, len(clouds) - 1, _SEED_FRAMES).astype(int)):
        points, later = clouds[first].points, clouds[(first + len(clouds) // 3) % len(clouds)]
        if len(points) >= FEWEST_MARKERS:
            matches = find_matches(points, later, FEWEST_MARKERS, tolerance_m)
            if matches and len(matches[0].markers) > len(best):
                best = points[matches[0].markers]
    return best


def _grow(model: Array, clouds: Sequence[Cloud], tolerance_m: float) -> Array:
    """Moves each frame's points onto the device, and keeps the places where they gather."""
    carried = []
    for cloud in clouds:
        if matches := find_matches(model, cloud, FEWEST_MARKERS, tolerance_m):
            own = matches[0].points
            ghosts = (cloud.blobs[:, None] == cloud.blobs[own]).any(axis=(1, 2))
            ghosts[own] = False
            carried.append(transform(invert(matches[0].pose), cloud.points[~ghosts]))
    if len(carried) < _FOUND_SHARE * len(clouds):
        return np.zeros((0, 3))
    carried = carried[:: len(carried) // 60 + 1]
    points, markers = np.concatenate(carried), []
    apart = cdist(points, points)
    free = np.ones(len(points), bool)
    while free.any():
        support = np.where(free, ((apart < tolerance_m) & free).sum(axis=1), 0)
        densest = support.argmax()
        if support[densest] < max(_MARKER_SHARE * len(carried), 4):
            break
        markers.append(np.median(points[apart[densest] < tolerance_m], axis=0))
        free &= apart[densest] > _CLOSEST_MARKERS_M
    return np.array(markers).reshape(-1, 3)
