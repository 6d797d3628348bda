"""The start of a map from one lens.

Its first landmarks are all guessed to lie at one distance, so that there is a pose at once, also for a camera that only
turns. But a scene that is mostly one plane fits two motions, and adjustment finds only the nearer. So until the camera
has gone far enough, each motion that two views allow is tried afresh, and the one that fits all views best is kept.
"""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from activemem_vision.geometry import Array, angle_between_deg, invert, normalised, rigid, transform
from activemem_vision.mapping.bundle import Bundle
from activemem_vision.mapping.keyframes import Keyframe
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.settings import MappingSettings

_MOST_KEYFRAMES = 12
_FAR_ENOUGH = 0.4
"""Of the scene's distance."""
_LEAST_SHARED = 60
_SAME_DEG = 12
_STEPS = 8


def is_young(map: Map) -> bool:
    if map.is_metric or map.is_fixed or not 0 < len(map.keyframes) <= _MOST_KEYFRAMES:
        return False
    places = np.array([each.world_from_camera[:3, 3] for each in map.keyframes.values()])
    return bool(np.linalg.norm(np.ptp(places, axis=0)) < _FAR_ENOUGH * next(iter(map.keyframes.values())).distance)


def tolerant(map: Map, settings: MappingSettings) -> MappingSettings:
    """What a wrong start calls outliers is the very evidence against it, so a young map keeps that."""
    return replace(settings, agreement_sigmas=4 * settings.agreement_sigmas) if is_young(map) else settings


def adjust(map: Map, newest: Keyframe, settings: MappingSettings) -> None:
    best = Bundle(map, list(map.keyframes), settings)
    best.triangulate()
    best.solve(_STEPS)
    seen = {id: map.observations[map.observations["keyframe"] == id] for id in map.keyframes}
    shared = {
        id: np.intersect1d(own["landmark"], seen[newest.id]["landmark"], return_indices=True)
        for id, own in seen.items()
    }
    number, first = next((n, id) for n, id in enumerate(seen) if len(shared[id][0]) >= _LEAST_SHARED or id == newest.id)
    rows, here, there = shared[first]
    rays = seen[first]["ray"][here].astype(float), seen[newest.id]["ray"][there].astype(float)
    tried = [normalised((invert(best.poses[-1]) @ best.poses[number])[:3, 3] + 1e-12)]
    for motion in _motions(*rays, 2 * float(seen[first]["noise"].mean())) if first != newest.id else ():
        direction = normalised(motion[:3, 3])
        if min(angle_between_deg(direction, each) for each in tried) < _SAME_DEG:
            continue
        tried.append(direction)
        points = cv2.triangulatePoints(np.eye(4)[:3], motion[:3], rays[0].T, rays[1].T).T
        points = points[:, :3] / np.where(points[:, 3:], points[:, 3:], np.nan)
        ahead = (points[:, 2] > 0) & (transform(motion, points)[:, 2] > 0)
        if ahead.mean() < 0.8:
            continue
        points *= map.keyframes[first].distance / np.median(points[ahead, 2])
        poses = [pose for own in seen.values() if (pose := _pose_by(rows[ahead], points[ahead], own)) is not None]
        if len(poses) == len(seen):
            other = Bundle(map, list(map.keyframes), settings)
            other.poses = [other.poses[0] @ invert(poses[0]) @ pose for pose in poses]
            other.start_afresh()
            other.solve(_STEPS)
            best = other if other.misfit() < best.misfit() else best
    best.commit()


def _motions(first: Array, second: Array, tolerance: float) -> Iterator[Array]:
    """`second_from_first`, of any scale: by the essential matrix, and by the homography of the largest plane."""
    essential, agreeing = cv2.findEssentialMat(first, second, np.eye(3), cv2.RANSAC, 0.999, tolerance)
    if essential is not None:
        _, turn, shift, _ = cv2.recoverPose(essential[:3], first, second, np.eye(3), mask=agreeing)
        yield rigid(turn, shift)
    homography, _ = cv2.findHomography(first, second, cv2.RANSAC, tolerance)
    if homography is not None:
        _, turns, shifts, _ = cv2.decomposeHomographyMat(homography, np.eye(3))
        yield from (rigid(turn, shift) for turn, shift in zip(turns, shifts, strict=True) if np.linalg.norm(shift) > 0)


def _pose_by(rows: Array, points: Array, observations: Array) -> Array | None:
    _, known, seen = np.intersect1d(rows, observations["landmark"], return_indices=True)
    try:
        rays = observations["ray"][seen].astype(float)
        found, turn, shift = cv2.solvePnP(points[known], rays, np.eye(3), np.zeros(5), flags=cv2.SOLVEPNP_SQPNP)
    except cv2.error:  # too few, or on one line
        return None
    return invert(rigid(turn, shift)) if found else None
