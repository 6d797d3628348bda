"""Defines natural landmarks by their consistency over many views (the active fusion paper, section 4.2.1).

The paper clusters the points of a recorded stereo sequence afterwards. Here each cluster is a Gaussian and a mean
descriptor that grow view by view, so that it works while the camera runs, and with one camera too.
"""

import io
from dataclasses import replace

import numpy as np

from activemem_agents.pose.adjustment import Observations, WindowKeyframe, adjust, depth_noise_m
from activemem_agents.pose.features import Features
from activemem_agents.pose.resection import Matches
from activemem_agents.pose.settings import PoseSettings
from activemem_schemas.errors import InputError
from activemem_vision.features.keypoints import match
from activemem_vision.geometry import Array, angle_deg, invert, normalised, transform

_STORED = np.dtype(
    [
        ("position", "<f8", 3),
        ("covariance", "<f8", (3, 3)),
        ("descriptor", "<f2", 128),
        ("viewpoint", "<f8", 3),  # from where it was last seen
        ("views", "<i4"),
        ("misses", "<i4"),
        ("hops", "<i4"),  # 0 if it was seen together with the board
    ]
)
_FIELDS = list(_STORED.names or ())
_POINT = np.dtype(
    [
        *((name, ("<f4", 128) if name == "descriptor" else _STORED[name]) for name in _FIELDS),
        ("serial", "<i8"),  # rises along the map
        ("settled", "<f8", 3),  # a Gaussian for its place by the views that are no longer adjusted
        ("information", "<f8", (3, 3)),
    ]
)
_GATE = 11.3
"""Of a squared Mahalanobis distance in 3D: 99% of true matches pass."""
_SHARED_ERROR_M = 0.001
"""The views share the errors of their poses, so a point never becomes more certain than this."""
_USUAL_RANGE_M = 1.0
_MISPLACED_MISSES = 6
"""Seeing a point in the wrong place says more than not seeing it."""


class LandmarkMap:
    """Landmarks and the candidates for them."""

    def __init__(self, settings: PoseSettings, stored: bytes | None = None) -> None:
        self._settings = settings
        self._points = np.zeros(0, _POINT) if stored is None else _decode(stored)
        self._next_serial = len(self._points)
        self._keyframes: list[WindowKeyframe] = []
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
        np.save(buffer, self._points[self._confirmed][_FIELDS].astype(_STORED))
        return buffer.getvalue()

    def pair(self, features: Features) -> Array:
        """Rows of (point, feature) that look alike. A feature may have several, of which the place decides."""
        known = np.ascontiguousarray(self._points["descriptor"])
        points, seen, squared = match(known, features.descriptors, self._settings.distinctness, mutual=False)
        order = np.lexsort((squared, ~self._confirmed[points]))
        return np.column_stack([points, seen])[order[1 - squared[order] / 2 > self._settings.least_similarity]]

    def matches(self, pairs: Array, features: Features) -> tuple[Matches, Array]:
        """The best landmark for each feature that has one, and its hops from the board."""
        pairs = _one_for_each_feature(pairs[self._confirmed[pairs[:, 0]]])
        points, seen = self._points[pairs[:, 0]], pairs[:, 1]
        noise = np.full(len(pairs), self._settings.feature_noise_px)
        found = Matches(points["position"], points["covariance"], features.pixels[seen], features.rays[seen], noise)
        return found[np.arange(len(found))], points["hops"]

    def learn(self, pairs: Array, view: "PosedFeatures", eligible: Array, hops: int) -> Array:
        """Take in a view, of whose features only `eligible` ones may be added. Returns its pose, adjusted."""
        before = self._confirmed
        expected = view.should_show(self._points)
        agreeing = view.distances(self._points[pairs[:, 0]], pairs[:, 1]) < _GATE
        self._points["misses"][expected] += 1
        misplaced = pairs[~agreeing, 0]
        self._points["misses"][misplaced[expected[misplaced]]] += _MISPLACED_MISSES
        taken = _one_for_each_feature(pairs[agreeing])
        self._points[taken[:, 0]] = view.merged(self._points[taken[:, 0]], taken[:, 1], hops)
        serials = self._points["serial"][taken[:, 0]]
        after = self._confirmed
        limits = np.where(after, self._settings.most_landmark_misses, self._settings.most_candidate_misses)
        kept = (self._points["misses"] < limits) & (after | expected | (self._points["misses"] == 0))
        self.changes += int((before != (after & kept)).sum())
        self._points = self._points[kept]
        fresh = np.setdiff1d(np.flatnonzero(eligible & (hops <= self._settings.most_hops)), taken[:, 1])
        return self._measure(view, serials, taken[:, 1], fresh, hops)

    def _measure(self, view: "PosedFeatures", serials: Array, matched: Array, fresh: Array, hops: int) -> Array:
        """The `matched` features show the points with these `serials`, and the `fresh` ones become candidates."""
        candidates = view.candidates(fresh, hops)
        candidates["serial"] = self._next_serial + np.arange(len(fresh))
        self._next_serial += len(fresh)
        self._points = np.concatenate([self._points, candidates])
        self._trim()
        if not self._is_new_viewpoint(view):
            # Its observations would only repeat the last ones, and with them their errors.
            self._settle(view.keyframe(candidates["serial"], fresh))
            return view.world_from_camera
        self._keyframes.append(view.keyframe(np.r_[serials, candidates["serial"]], np.r_[matched, fresh]))
        if len(self._keyframes) > self._settings.adjusted_views:
            self._settle(self._keyframes.pop(0))
        self._adjust()
        return invert(self._keyframes[-1].camera_from_world)

    def _is_new_viewpoint(self, view: "PosedFeatures") -> bool:
        if not self._keyframes:
            return True
        last, pose = invert(self._keyframes[-1].camera_from_world), view.world_from_camera
        shift_m = float(np.linalg.norm(last[:3, 3] - pose[:3, 3]))
        return shift_m > self._settings.keyframe_m / 2 or angle_deg(last, pose) > self._settings.keyframe_deg / 2

    def _rows_of(self, keyframe: WindowKeyframe) -> Array:
        """Where its points are in the map. It forgets those that have been dropped."""
        kept = np.isin(keyframe.serials, self._points["serial"])
        keyframe.serials, seen = keyframe.serials[kept], keyframe.observations
        keyframe.observations = replace(seen, rays=seen.rays[kept], depths_m=seen.depths_m[kept])
        return np.searchsorted(self._points["serial"], keyframe.serials)

    def _adjust(self) -> None:
        rows = [self._rows_of(keyframe) for keyframe in self._keyframes]
        seen = np.unique(np.concatenate(rows))
        known = (self._points[name][seen] for name in ("position", "settled", "information"))
        positions, covariances = adjust(self._keyframes, [np.searchsorted(seen, own) for own in rows], *known)
        self._points["position"][seen] = positions
        self._points["covariance"][seen] = covariances + _SHARED_ERROR_M**2 * np.eye(3)

    def _settle(self, keyframe: WindowKeyframe) -> None:
        """Take its pose as final, and fold what it saw into its points."""
        rows = self._rows_of(keyframe)
        positions, settled, before = (self._points[name][rows] for name in ("position", "settled", "information"))
        residuals, _, slopes = keyframe.observations.linearise(keyframe.camera_from_world, positions)
        after = before + slopes.mT @ slopes
        pull = before @ (settled - positions)[..., None] + slopes.mT @ residuals[..., None]
        self._points["settled"][rows] = positions + np.linalg.solve(after, pull)[..., 0]
        self._points["information"][rows] = np.linalg.inv(np.linalg.inv(after) + (_SHARED_ERROR_M / 4) ** 2 * np.eye(3))

    def _trim(self) -> None:
        """Candidates have a quarter of the room, newest first; landmarks the rest, the most often seen first."""
        room, confirmed = self._settings.most_points // 4, self._confirmed
        landmarks = np.flatnonzero(confirmed)
        worth = np.minimum(self._points["views"][landmarks], 30) - self._points["misses"][landmarks]
        best = landmarks[np.lexsort((landmarks, worth))[-3 * room :]]
        self._points = self._points[np.union1d(best, np.flatnonzero(~confirmed)[-room:])]


class PosedFeatures:
    """What one posed picture says of the places of its features."""

    def __init__(
        self,
        features: Features,
        depths_m: Array,
        world_from_camera: Array,
        noise_rad: float,
        board: tuple[Array, Observations] | None,
    ) -> None:
        """`depths_m` is 0 where unknown. `board` has the corners from which the pose came, if it did."""
        self._features, self._depths_m, self._noise_rad, self._board = features, depths_m, noise_rad, board
        self.world_from_camera = world_from_camera
        self._camera_from_world, self._eye = invert(world_from_camera), world_from_camera[:3, 3]
        lengths = np.linalg.norm(features.rays, axis=1)
        self._directions = features.rays / lengths[:, None] @ world_from_camera[:3, :3].T
        self._ranges_m = depths_m * lengths

    def _measure(self, chosen: Array, guessed_m: Array, doubt: float) -> tuple[Array, Array]:
        """Positions and covariances. Without depth, the range is the guess, uncertain by `doubt` times itself."""
        measured, directions = self._ranges_m[chosen], self._directions[chosen]
        ranges = np.where(measured > 0, measured, guessed_m)
        along = np.where(measured > 0, depth_noise_m(measured), doubt * ranges)[:, None, None]
        across = (self._noise_rad * ranges)[:, None, None]
        ray = directions[:, :, None] * directions[:, None]
        return self._eye + directions * ranges[:, None], across**2 * (np.eye(3) - ray) + along**2 * ray

    def distances(self, points: Array, chosen: Array) -> Array:
        """Squared Mahalanobis, between points and their features."""
        ranges = np.maximum(((points["position"] - self._eye) * self._directions[chosen]).sum(1), 0.05)
        positions, covariances = self._measure(chosen, ranges, 10)
        offsets, weights = positions - points["position"], np.linalg.inv(covariances + points["covariance"])
        return np.asarray(np.einsum("ni,nij,nj->n", offsets, weights, offsets))

    def keyframe(self, serials: Array, chosen: Array) -> WindowKeyframe:
        observations = Observations(self._features.rays[chosen], self._depths_m[chosen], self._noise_rad)
        return WindowKeyframe(self._camera_from_world, serials, observations, self._board)

    def merged(self, points: Array, chosen: Array, hops: int) -> Array:
        """The points after being seen as these features."""
        points["viewpoint"] = self._eye
        share = 1 / np.minimum(points["views"] + 1, 6)[:, None]
        mean = (1 - share) * points["descriptor"] + share * self._features.descriptors[chosen]
        points["descriptor"] = normalised(mean)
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
        points["settled"] = points["position"]
        points["information"] = np.eye(3) / ((points["position"] - self._eye) ** 2).sum(1)[:, None, None]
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


def _one_for_each_feature(pairs: Array) -> Array:
    return pairs[np.unique(pairs[:, 1], return_index=True)[1]]


def _decode(stored: bytes) -> Array:
    try:
        points = np.load(io.BytesIO(stored), allow_pickle=False)
    except (ValueError, EOFError, OSError):
        points = None
    if not isinstance(points, np.ndarray) or points.dtype != _STORED or points.ndim != 1:
        raise InputError("the stored landmarks are not in the pose agent's format")
    recalled = np.zeros(len(points), _POINT)
    recalled[_FIELDS] = points
    recalled["serial"] = np.arange(len(points))
    recalled["settled"], recalled["information"] = points["position"], np.linalg.inv(points["covariance"])
    return recalled
