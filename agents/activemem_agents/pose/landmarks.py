"""Defines natural landmarks by their consistency over many views (the active fusion paper, section 4.2.1).

The paper clusters the points of a recorded stereo sequence afterwards. Here each cluster is a Gaussian and a mean
descriptor that grow view by view, so that it works while the camera runs, and with one camera too.
"""

import io

import numpy as np

from activemem_agents.pose.features import Features
from activemem_agents.pose.resection import Matches
from activemem_agents.pose.settings import PoseSettings
from activemem_agents.vision.geometry import Array, invert, transform
from activemem_schemas.errors import InputError

_POINT = np.dtype(
    [
        ("position", "<f8", 3),
        ("covariance", "<f8", (3, 3)),
        ("descriptor", "<f4", 128),
        ("viewpoint", "<f8", 3),  # from where its position was last measured
        ("views", "<i4"),
        ("misses", "<i4"),
        ("hops", "<i4"),  # 0 if it was seen together with the board
    ]
)
_STORED = np.dtype(
    [(name, "<f2", 128) if name == "descriptor" else (name, _POINT[name]) for name in _POINT.names or ()]
)
_GATE = 11.3
"""Of a squared Mahalanobis distance in 3D: 99% of true matches pass."""
_LEAST_PARALLAX = 0.015
"""Radians. Rays from one spot meet at the camera, so a view from nearer the last one does not move a point."""
_USUAL_RANGE_M = 1.0
_MISPLACED_MISSES = 6
"""Seeing a point in the wrong place says more than not seeing it."""


class LandmarkMap:
    """Landmarks and the candidates for them."""

    def __init__(self, settings: PoseSettings, stored: bytes | None = None) -> None:
        self._settings = settings
        self._points = np.zeros(0, _POINT) if stored is None else _decode(stored)
        self.changes = 0
        """How many landmarks have come and gone."""

    @property
    def positions(self) -> Array:
        return self._points["position"][self._confirmed]

    @property
    def _confirmed(self) -> Array:
        return np.asarray(self._points["views"] >= self._settings.least_views)

    def __len__(self) -> int:
        return int(self._confirmed.sum())

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.save(buffer, self._points[self._confirmed].astype(_STORED))
        return buffer.getvalue()

    def pair(self, features: Features) -> Array:
        """Rows of (point, feature) that look alike. A feature may have several, of which the place decides."""
        if len(features.pixels) < 2 or not len(self._points):
            return np.zeros((0, 2), int)
        similarity = np.ascontiguousarray(self._points["descriptor"]) @ features.descriptors.T
        rows, best = np.arange(len(similarity)), similarity.argmax(1)
        first = similarity[rows, best]
        similarity[rows, best] = -1
        distinct = 1 - first < self._settings.distinctness**2 * (1 - similarity.max(1))
        kept = np.flatnonzero(distinct & (first > self._settings.least_similarity))
        kept = kept[np.lexsort((-first[kept], ~self._confirmed[kept]))]
        return np.column_stack([kept, best[kept]])

    def matches(self, pairs: Array, features: Features) -> tuple[Matches, Array]:
        """The best landmark for each feature that has one, and its hops from the board."""
        pairs = _one_for_each_feature(pairs[self._confirmed[pairs[:, 0]]])
        points, seen = self._points[pairs[:, 0]], pairs[:, 1]
        noise = np.full(len(pairs), self._settings.feature_noise_px)
        found = Matches(points["position"], points["covariance"], features.pixels[seen], features.rays[seen], noise)
        return found[np.arange(len(found))], points["hops"]

    def learn(
        self,
        pairs: Array,
        features: Features,
        depths_m: Array,
        eligible: Array,
        world_from_camera: Array,
        focal_px: float,
        hops: int,
    ) -> None:
        """Take in a view whose pose is known. `depths_m` is 0 where unknown; only `eligible` features may be added."""
        view = _View(features, depths_m, world_from_camera, 1.5 * self._settings.feature_noise_px / focal_px)
        before = self._confirmed
        expected = view.should_show(self._points)
        agreeing = view.distances(self._points[pairs[:, 0]], pairs[:, 1]) < _GATE
        self._points["misses"][expected] += 1
        misplaced = pairs[~agreeing, 0]
        self._points["misses"][misplaced[expected[misplaced]]] += _MISPLACED_MISSES
        taken = _one_for_each_feature(pairs[agreeing])
        self._points[taken[:, 0]] = view.merged(self._points[taken[:, 0]], taken[:, 1], hops)
        after = self._confirmed
        limits = np.where(after, self._settings.most_landmark_misses, self._settings.most_candidate_misses)
        kept = (self._points["misses"] < limits) & (after | expected | (self._points["misses"] == 0))
        self.changes += int((before != (after & kept)).sum())
        self._points = self._points[kept]
        if hops <= self._settings.most_hops:
            fresh = np.setdiff1d(np.flatnonzero(eligible), taken[:, 1])
            self._points = np.concatenate([self._points, view.candidates(fresh, hops)])
        self._trim()

    def _trim(self) -> None:
        """Candidates have a quarter of the room, newest first; landmarks the rest, the most often seen first."""
        room, confirmed = self._settings.most_points // 4, self._confirmed
        landmarks = np.flatnonzero(confirmed)
        worth = np.minimum(self._points["views"][landmarks], 30) - self._points["misses"][landmarks]
        best = landmarks[np.lexsort((landmarks, worth))[-3 * room :]]
        self._points = self._points[np.union1d(best, np.flatnonzero(~confirmed)[-room:])]


class _View:
    """What one posed picture says of the places of its features."""

    def __init__(self, features: Features, depths_m: Array, world_from_camera: Array, noise_rad: float) -> None:
        self._features, self._noise_rad = features, noise_rad
        self._camera_from_world, self._eye = invert(world_from_camera), world_from_camera[:3, 3]
        lengths = np.linalg.norm(features.rays, axis=1)
        self._directions = features.rays / lengths[:, None] @ world_from_camera[:3, :3].T
        self._ranges_m = depths_m * lengths

    def _measure(self, chosen: Array, guessed_m: Array, doubt: float) -> tuple[Array, Array]:
        """Positions and covariances. Without depth, the range is the guess, uncertain by `doubt` times itself."""
        measured, directions = self._ranges_m[chosen], self._directions[chosen]
        ranges = np.where(measured > 0, measured, guessed_m)
        along = np.where(measured > 0, 0.004 + 0.015 * measured**2, doubt * ranges)[:, None, None]
        across = (self._noise_rad * ranges)[:, None, None]
        ray = directions[:, :, None] * directions[:, None]
        return self._eye + directions * ranges[:, None], across**2 * (np.eye(3) - ray) + along**2 * ray

    def _innovate(self, points: Array, chosen: Array) -> tuple[Array, Array]:
        ranges = np.maximum(((points["position"] - self._eye) * self._directions[chosen]).sum(1), 0.05)
        positions, covariances = self._measure(chosen, ranges, 10)
        return positions - points["position"], np.linalg.inv(covariances + points["covariance"])

    def distances(self, points: Array, chosen: Array) -> Array:
        offsets, weights = self._innovate(points, chosen)
        return np.asarray(np.einsum("ni,nij,nj->n", offsets, weights, offsets))

    def merged(self, points: Array, chosen: Array, hops: int) -> Array:
        """The points after a Kalman step with their features."""
        offsets, weights = self._innovate(points, chosen)
        informative = self._parallax(points) > _LEAST_PARALLAX
        informative |= (self._ranges_m[chosen] > 0) & (np.trace(points["covariance"], axis1=1, axis2=2) > 0.05**2)
        informative &= hops <= points["hops"] + 1
        gains = points["covariance"] @ weights * informative[:, None, None]
        points["position"] += np.einsum("nij,nj->ni", gains, offsets)
        shrunk = points["covariance"] - gains @ points["covariance"]
        # The views share the errors of their poses, so a point never becomes quite certain.
        points["covariance"] = (shrunk + shrunk.mT) / 2 + informative[:, None, None] * 0.0002**2 * np.eye(3)
        points["viewpoint"][informative] = self._eye
        share = 1 / np.minimum(points["views"] + 1, 6)[:, None]
        mean = (1 - share) * points["descriptor"] + share * self._features.descriptors[chosen]
        points["descriptor"] = mean / np.linalg.norm(mean, axis=1, keepdims=True)
        points["views"] += 1
        points["misses"] = 0
        points["hops"] = np.minimum(points["hops"], hops)
        return points

    def candidates(self, chosen: Array, hops: int) -> Array:
        """A feature without depth is guessed to lie on the table, until another viewpoint tells better."""
        to_table = self._eye[2] / np.maximum(-self._directions[chosen, 2], 1e-6)
        guessed = np.clip(to_table, 0.1, max(_USUAL_RANGE_M, 1.5 * float(np.linalg.norm(self._eye))))
        points = np.zeros(len(chosen), _POINT)
        points["position"], points["covariance"] = self._measure(chosen, guessed, 0.4)
        points["descriptor"] = self._features.descriptors[chosen]
        points["viewpoint"], points["views"], points["hops"] = self._eye, 1, hops
        return points

    def should_show(self, points: Array) -> Array:
        """Those well inside the picture, and seen from about where they were before."""
        seen = transform(self._camera_from_world, points["position"])
        flat = seen[:, :2] / np.maximum(seen[:, 2:], 1e-6)
        low, high = self._features.rays[:, :2].min(0, initial=0), self._features.rays[:, :2].max(0, initial=0)
        inside = (seen[:, 2] > 0) & ((flat >= low) & (flat <= high)).all(1)
        shift_m = np.linalg.norm(points["viewpoint"] - self._eye, axis=1)
        return np.asarray(inside & (shift_m < 0.4 * seen[:, 2]))

    def _parallax(self, points: Array) -> Array:
        now, then = points["position"] - self._eye, points["position"] - points["viewpoint"]
        lengths = np.linalg.norm(now, axis=1) * np.linalg.norm(then, axis=1)
        return np.asarray(np.linalg.norm(np.cross(now, then), axis=1) / np.maximum(lengths, 1e-9))


def _one_for_each_feature(pairs: Array) -> Array:
    return pairs[np.unique(pairs[:, 1], return_index=True)[1]]


def _decode(stored: bytes) -> Array:
    try:
        points = np.load(io.BytesIO(stored), allow_pickle=False)
    except (ValueError, EOFError, OSError):
        points = None
    if not isinstance(points, np.ndarray) or points.dtype != _STORED or points.ndim != 1:
        raise InputError("the stored landmarks are not in the pose agent's format")
    return points.astype(_POINT)
