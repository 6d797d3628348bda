"""Fits a part of a map to what its keyframes saw, and drops what does not fit."""

from collections.abc import Collection, Sequence

import numpy as np

from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import Array, invert, projection_slopes, rays
from activemem_vision.mapping import HAS_GTSAM, solver
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.relief import inverse_depth_noise
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.solver import Rays

_GUESS_DOUBT = 0.6
"""Of a guessed inverse depth."""
_SLACK = 8
"""So much wider it is once the landmark is firm. Thousands of guesses together would hold the map against its rays."""
_FIRM = 0.06
"""A landmark is firm once its standard deviation is below this share of its distance."""
_MOST_WITNESSES = 10
_LENS_KEYFRAMES = 20
"""Fewer say too little of the lens."""


class Bundle:
    """The `free` keyframes, their landmarks, and the best of the other keyframes that saw those, which stay."""

    def __init__(self, map: Map, free: Collection[int], settings: MappingSettings) -> None:
        self._map, self._settings = map, settings
        self._rows = map.seen_by(free)
        witnesses = [id for id in map.observers(self._rows) if id not in free]
        # The best observers are recent ones, and with only those an old landmark could creep.
        witnesses = witnesses[:: max(-(-len(witnesses) // _MOST_WITNESSES), 1)]
        chosen = {*free, *witnesses}
        self.keyframes = [keyframe for id, keyframe in map.keyframes.items() if id in chosen]
        self._held = {n for n, each in enumerate(self.keyframes) if each.is_pinned or each.id not in free}
        if not any(len(each.control) for each in self.keyframes):
            is_origin = self.keyframes[0].id == next(iter(map.keyframes))
            self._held |= {0} if is_origin or not self._held else set()
        ids, everything = np.array([each.id for each in self.keyframes]), map.observations
        self._used = np.flatnonzero(np.isin(everything["landmark"], self._rows) & np.isin(everything["keyframe"], ids))
        used, order = everything[self._used], np.argsort(ids)
        self._observers = order[np.searchsorted(ids[order], used["keyframe"])]
        self._observed = np.searchsorted(self._rows, used["landmark"])
        self.poses = [each.world_from_camera for each in self.keyframes]
        self.points = map.landmarks["position"][self._rows]
        self._loose = ~map.landmarks["is_firm"][self._rows]
        self._seen = self._rays(used)

    def _in_cameras(self, points: Array) -> tuple[Array, Array]:
        """For each observation, its point in its camera's frame and the rotation into that."""
        cameras = np.array([invert(pose) for pose in self.poses])[self._observers]
        seen = (cameras[:, :3, :3] @ points[self._observed, :, None])[..., 0] + cameras[:, :3, 3]
        return seen, cameras[:, :3, :3]

    def _rays(self, used: Array) -> Rays:
        """A landmark with no measured depth has its guess for one, in its first observation."""
        depths = used["depth"].astype(float)
        noise = inverse_depth_noise(np.where(depths > 0, depths, 1))
        first = np.unique(self._observed, return_index=True)[1]
        guessing = first[np.bincount(self._observed, depths)[self._observed[first]] == 0]
        guesses = self._in_cameras(self._map.landmarks["guess"][self._rows])[0]
        depths[guessing] = np.maximum(np.linalg.norm(guesses[guessing], axis=1) / 10, guesses[guessing, 2])
        noise[guessing] = np.where(self._loose[self._observed[guessing]], 1, _SLACK) * _GUESS_DOUBT / depths[guessing]
        inverse_depths = np.divide(1, depths, out=np.zeros(len(depths)), where=depths > 0)
        return Rays(self._observers, self._observed, used["ray"].astype(float), used["noise"], inverse_depths, noise)

    def solve(self, steps: int) -> None:
        """A landmark that one keyframe saw says nothing of the poses, and is carried along."""
        shared = np.bincount(self._observed, minlength=len(self.points)) > 1
        numbers, usable = np.cumsum(shared) - 1, shared[self._observed]
        seen = Rays(*(each[usable] for each in self._seen._replace(points=numbers[self._observed])))
        control = np.vstack([each.control for each in self.keyframes])
        known, none = shared.sum() + np.arange(len(control)), np.zeros(len(control))
        observers = np.repeat(np.arange(len(self.keyframes)), [len(each.control) for each in self.keyframes])
        seen = Rays(
            *map(np.concatenate, zip(seen, (observers, known, control[:, 3:5], control[:, 5], none, none), strict=True))
        )
        if not (HAS_GTSAM and len(seen.poses)):
            return
        in_cameras = self._in_cameras(self.points)[0][~usable]
        points = np.vstack([self.points[shared], control[:, :3]])
        numbered = {each: number for number, each in enumerate(self.keyframes)}
        ties = [
            solver.Tie(numbered[other], number, tie.first_from_second, tie.information)
            for each, number in numbered.items()
            for other, tie in each.alignments.items()
            if other in numbered
        ]
        self.poses, points = solver.adjust_bundle(self.poses, self._held, points, known, seen, ties, steps)
        self.points[shared] = points[: shared.sum()]
        poses = np.array(self.poses)[self._observers[~usable]]
        self.points[self._observed[~usable]] = (poses[:, :3, :3] @ in_cameras[..., None])[..., 0] + poses[:, :3, 3]

    def solve_with_lens(self, steps: int) -> None:
        """Corrects the rays as well, as a calibration that is slightly off bends the whole map of one lens."""
        self.poses, self.points, (focal, k1, k2) = solver.adjust_lens(self.poses, self.points, self._seen, steps)
        corrected = rays(Intrinsics(fx=focal, fy=focal, cx=0, cy=0, distortion=(k1, k2)), self._seen.rays)[:, :2]
        self._map.observations["ray"][self._used], self._seen = corrected, self._seen._replace(rays=corrected)

    def start_afresh(self) -> None:
        """From poses that have been set otherwise. What was known of the landmarks rested on the old ones."""
        self._loose[:] = True
        distances = np.array([each.distance for each in self.keyframes])[self._observers]
        inverse_depths = (self._seen.inverse_depths > 0) / distances
        self._seen = self._seen._replace(inverse_depths=inverse_depths, inverse_depth_noise=_GUESS_DOUBT / distances)
        self.triangulate()

    def misfit(self) -> float:
        """Of the rays alone, with a bound on each, so that outliers cost every solution alike."""
        points, seen = self._in_cameras(self.points)[0], self._seen
        sigmas = np.linalg.norm(points[:, :2] / np.maximum(points[:, 2:], 1e-6) - seen.rays, axis=1) / seen.noise
        return float(np.log1p(np.minimum(sigmas, 10) ** 2).sum())

    def triangulate(self) -> None:
        """Puts each landmark that is not firm where its rays meet, as a start from which few steps are needed.

        The unknown is its inverse depth on its first ray, in which the other rays and the depths are linear.
        """
        seen, poses = self._seen, np.array(self.poses)
        first = np.unique(self._observed, return_index=True)[1]
        origins = poses[self._observers[first], :3, 3]
        directions = (poses[self._observers[first], :3, :3] @ np.c_[seen.rays[first], np.ones(len(first))][..., None])[
            ..., 0
        ]
        shifts, turns = self._in_cameras(origins)
        turned = (turns @ directions[self._observed, :, None])[..., 0]
        slopes, offsets = ((each[:, :2] - seen.rays * each[:, 2:]) / seen.noise[:, None] for each in (shifts, turned))
        doubts = np.where(seen.inverse_depths > 0, seen.inverse_depth_noise, np.inf)
        depth_slopes = (1 - seen.inverse_depths * shifts[:, 2]) / doubts
        pulls = depth_slopes * seen.inverse_depths * turned[:, 2] / doubts - (slopes * offsets).sum(1)
        weights = (slopes**2).sum(1) + depth_slopes**2
        inverse_depths = np.bincount(self._observed, pulls) / np.maximum(np.bincount(self._observed, weights), 1e-12)
        farthest = 30 * max(each.distance for each in self.keyframes)
        self.points[self._loose] = (origins + directions / np.maximum(inverse_depths, 1 / farthest)[:, None])[
            self._loose
        ]

    def commit(self) -> None:
        map, seen, gate = self._map, self._seen, self._settings.agreement_sigmas
        for keyframe, pose in zip(self.keyframes, self.poses, strict=True):
            keyframe.world_from_camera = pose
        points, turns = self._in_cameras(self.points)
        points[:, 2] = depths = np.maximum(points[:, 2], 1e-6)
        fitting = np.linalg.norm(points[:, :2] / points[:, 2:] - seen.rays, axis=1) < gate * seen.noise
        wrong_depth = abs(1 / depths - seen.inverse_depths) > gate * seen.inverse_depth_noise
        map.observations["depth"][self._used[wrong_depth]] = 0

        slopes = np.zeros((len(points), 3, 3))
        slopes[:, :2] = projection_slopes(points) / seen.noise[:, None, None]
        slopes[:, 2, 2] = (seen.inverse_depths > 0) / (depths**2 * seen.inverse_depth_noise)
        slopes = (slopes @ turns)[fitting]
        distances = np.bincount(self._observed, np.linalg.norm(points, axis=1)) / np.bincount(self._observed)
        information = np.eye(3) / (2 * distances[:, None, None]) ** 2
        np.add.at(information, self._observed[fitting], slopes.mT @ slopes)
        covariances = np.linalg.inv(information)
        is_firm = np.trace(covariances, axis1=1, axis2=2) < (_FIRM * distances) ** 2
        landmarks, rows = map.landmarks, self._rows
        scaled = np.array([each.has_scale for each in self.keyframes])[self._observers] & fitting
        is_firm &= np.bincount(self._observed, scaled) > 0
        landmarks["guess"][rows[is_firm]] = self.points[is_firm]
        landmarks["position"][rows], landmarks["covariance"][rows] = self.points, covariances
        landmarks["is_firm"][rows] = is_firm
        map.forget(self._used[~fitting])


def finish(map: Map, settings: MappingSettings) -> None:
    """For the end of one camera's recording, after which the map may no longer fit its calibration."""
    adjust(map, list(map.keyframes), settings, steps=6)
    if HAS_GTSAM and not map.is_metric and len(map.keyframes) >= _LENS_KEYFRAMES:
        bundle = Bundle(map, list(map.keyframes), settings)
        bundle.solve_with_lens(steps=12)
        bundle.commit()
    else:
        adjust(map, list(map.keyframes), settings, steps=6)


def adjust(map: Map, free: Sequence[int], settings: MappingSettings, steps: int = 3) -> None:
    if len(map.seen_by(free)):
        bundle = Bundle(map, free, settings)
        bundle.triangulate()
        bundle.solve(steps)
        bundle.commit()
