"""What follows when a keyframe shows a known place: a loop is closed, or two maps become one."""

import itertools

import numpy as np
import scipy

from activemem_vision.geometry import Array, angle_deg, invert, transform
from activemem_vision.mapping import HAS_GTSAM, solver
from activemem_vision.mapping.keyframes import Keyframe, scaling_by
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.matching import SCALES_AGREE, same_points
from activemem_vision.mapping.resection import Matches, Resection
from activemem_vision.mapping.settings import MappingSettings

_LEAST_SHARED = 15
_LEAST_PAIRS = 8
_MOST_EDGES = 6


class Overlap:
    """One picture that has a pose by its own landmarks and by others."""

    def __init__(self, map: Map, keyframe: Keyframe, own: Matches, other: Map, found: Resection) -> None:
        self.map, self.keyframe, self.other, self.found = map, keyframe, other, found
        mine, theirs = same_points(own, found.inliers)
        rows, other_rows = map.rows_of(own.landmarks[mine]), other.rows_of(found.inliers.landmarks[theirs])
        alive = (rows >= 0) & (other_rows >= 0)
        self._mine, self._theirs = map.landmarks[rows[alive]], other.landmarks[other_rows[alive]]

    def _scale(self, chosen: Array) -> float | None:
        if chosen.sum() < _LEAST_PAIRS:
            return None
        here = transform(invert(self.keyframe.world_from_camera), self._mine["position"][chosen])
        there = transform(invert(self.found.world_from_camera), self._theirs["position"][chosen])
        return float(np.median(np.linalg.norm(there, axis=1) / np.linalg.norm(here, axis=1)))

    def _other_from_own(self, scale: float) -> Array:
        return np.asarray(self.found.world_from_camera @ scaling_by(scale) @ invert(self.keyframe.world_from_camera))

    def close(self, settings: MappingSettings) -> bool:
        """Within one map. False if drift cannot explain the gap."""
        scale = self._scale(self._mine["is_firm"] & self._theirs["is_firm"])
        old = self.map.keyframes[next(iter(self.map.observers(self.map.rows_of(self.found.inliers.landmarks))))]
        measured = self.keyframe.has_depth and old.has_depth
        if measured and scale and abs(np.log(scale)) > np.log(SCALES_AGREE):
            return False
        if not close_loop(self.map, self.keyframe, old, self._other_from_own(1 if measured else scale or 1), settings):
            return False
        self.map.fuse(self._mine["id"], self._theirs["id"])
        return True

    def merge(self, is_older: bool) -> Map | None:
        """Of two maps. Gives the one that is left: one with a given frame, or with metres, or else the older."""
        map, other = self.map, self.other
        mine, theirs = ((each.is_fixed, each.is_measured, each.is_metric) for each in (map, other))
        stays = (mine, is_older) > (theirs, not is_older)
        scale = self._scale(self._mine["is_firm"] & self._theirs["is_firm"])
        if map.is_measured and other.is_measured:
            scale = None if scale and abs(np.log(scale)) > np.log(SCALES_AGREE) else 1
        elif scale is None and len((other if stays else map).positions) < _LEAST_PAIRS:
            scale = self._scale(np.ones(len(self._mine), bool))  # it has seen no parallax, so a guess loses nothing
        if scale is None:
            return None
        move = self._other_from_own(scale)
        kept, merged = (map, other) if stays else (other, map)
        merged.move(np.linalg.inv(move) if stays else move)
        kept.absorb(merged)
        merged.merged_into = kept
        kept.fuse(*((self._theirs["id"], self._mine["id"]) if stays else (self._mine["id"], self._theirs["id"])))
        return kept


def close_loop(map: Map, keyframe: Keyframe, old: Keyframe, correction: Array, settings: MappingSettings) -> bool:
    """Spreads the `correction`, which puts the keyframe right as seen from the `old` one, over the way between them."""
    keyframes = list(map.keyframes.values())
    poses, ends = [each.world_from_camera for each in keyframes], (keyframes.index(old), keyframes.index(keyframe))
    shared = _shared_landmarks(map)
    corrected = correction @ keyframe.world_from_camera
    gap = float(np.linalg.norm(transform(correction, keyframe.centre) - keyframe.centre))
    turn_deg = angle_deg(corrected / np.linalg.norm(corrected[:3, 0]), keyframe.world_from_camera)
    # A step that hardly any landmarks vouch for may hide a slip, and counts as a long way.
    steps = [
        np.linalg.norm(keyframes[a].centre - keyframes[b].centre)
        + keyframes[a].distance * (1e-6 if count >= _LEAST_SHARED else 3)
        for (a, b), count in shared.items()
    ]
    graph = scipy.sparse.csr_array(
        (steps, np.array(list(shared), np.int32).reshape(-1, 2).T), shape=(len(poses), len(poses))
    )
    way = scipy.sparse.csgraph.dijkstra(graph, directed=False, indices=ends[0])[ends[1]] + keyframe.distance
    if (
        not HAS_GTSAM
        or gap > settings.most_drift * way
        or turn_deg > 45 * settings.most_drift * way / keyframe.distance
    ):
        return False

    def edge(first: int, second: int, pose: Array, count: int) -> solver.Edge:
        has_depth = keyframes[first].has_depth and keyframes[second].has_depth
        sigmas = np.array([1, keyframes[first].distance, 0.1 if has_depth else 2]) * 0.03 / np.sqrt(count + 1)
        return solver.Edge(first, second, invert(poses[first]) @ pose, sigmas)

    edges = [edge(first, second, poses[second], count) for (first, second), count in shared.items()]
    edges.append(edge(*ends, corrected, 1000))
    held = {n for n, each in enumerate(keyframes) if (each.is_pinned or len(each.control)) and each is not keyframe}
    relaxed = solver.relax(poses, held or {0}, edges)
    map.bend({each.id: new @ invert(pose) for each, pose, new in zip(keyframes, poses, relaxed, strict=True)})
    return True


def _shared_landmarks(map: Map) -> dict[tuple[int, int], int]:
    """For pairs of keyframes by number: each with its best neighbours, and with the next even if they share none."""
    ids, observations = np.array(list(map.keyframes)), map.observations
    order = np.argsort(ids)
    numbers = order[np.searchsorted(ids[order], observations["keyframe"])]
    seen = scipy.sparse.csr_array(
        (np.ones(len(numbers)), (numbers, observations["landmark"])), (len(ids), len(map.landmarks))
    )
    counts = scipy.sparse.triu(seen @ seen.T, 1).toarray().astype(int)
    pairs = set(itertools.pairwise(range(len(ids))))
    for second, column in enumerate(counts.T):
        pairs |= {(int(first), second) for first in np.argsort(-column)[:_MOST_EDGES] if column[first] >= _LEAST_SHARED}
    return {pair: int(counts[pair]) for pair in sorted(pairs)}
