"""A map: keyframes, landmarks, and which saw which."""

import itertools
import secrets
import time
from collections.abc import Collection, Mapping

import numpy as np

from activemem_vision.arrays import unit
from activemem_vision.geometry import Array, rays, transform
from activemem_vision.mapping.keyframes import Keyframe, KeyframeMove
from activemem_vision.mapping.resection import Matches
from activemem_vision.mapping.views import Picture

LANDMARK = np.dtype(
    [
        ("id", "<i8"),
        ("keyframe", "<i8"),  # the one with which it moves
        ("position", "<f8", 3),
        ("covariance", "<f8", (3, 3)),
        ("guess", "<f8", 3),  # holds its distance loosely, until depth or parallax tells it
        ("is_firm", "?"),  # its distance is known
        ("descriptor", "u1", 128),  # all 0 for a corner that only optical flow can find
    ]
)
OBSERVATION = np.dtype(
    [
        ("keyframe", "<i8"),
        ("landmark", "<i4"),  # a row
        ("ray", "<f4", 2),  # x and y at z = 1
        ("noise", "<f4"),  # of the ray
        ("depth", "<f4"),  # as measured, or 0
    ]
)


LEAST_FIRM = 6
"""So many firm landmarks pass the scale on."""


_ids = itertools.count(time.time_ns() * 2 + secrets.randbits(32))
"""Copies of a map in two processes must give different ids. Later ones are larger, so that results repeat."""


def new_ids(count: int) -> Array:
    return np.fromiter(_ids, np.int64, count)


def packed(descriptors: Array) -> Array:
    return np.asarray(np.rint(descriptors * 512).clip(0, 255), np.uint8)


class Map:
    def __init__(self, name: str = "") -> None:
        self.name = name
        self.is_metric = False
        self.is_level = False
        """Whether z is up."""
        self.is_fixed = False
        """Its frame is given from outside, by a board or a robot, so it never merges into another."""
        self.changes = 0
        self.merged_into: Map | None = None
        self.keyframes: dict[int, Keyframe] = {}
        """In the order of their coming."""
        self.landmarks = np.zeros(0, LANDMARK)
        """By rising id."""
        self.observations = np.zeros(0, OBSERVATION)
        self._before_moves: dict[Keyframe, tuple[Array, Array, float]] = {}

    @property
    def positions(self) -> Array:
        return np.asarray(self.landmarks["position"][self.landmarks["is_firm"]])

    @property
    def is_measured(self) -> bool:
        """Its metres come from depth or from outside, and so outrank those of an inertial sensor or a given length."""
        return self.is_metric and (self.is_fixed or any(keyframe.has_depth for keyframe in self.keyframes.values()))

    def rows_of(self, ids: Array) -> Array:
        """-1 for those that are gone."""
        if not len(known := np.ascontiguousarray(self.landmarks["id"])):
            return np.full(len(ids), -1)
        rows = np.searchsorted(known, ids).clip(max=len(known) - 1)
        return np.where(known[rows] == ids, rows, -1)

    def descriptors(self, rows: Array) -> Array:
        return unit(self.landmarks["descriptor"][rows].astype(np.float32))

    def matches(self, rows: Array, features: Array, pixels: Array, picture: Picture, noise_px: float) -> Matches:
        ids, points, covariances = (self.landmarks[name][rows] for name in ("id", "position", "covariance"))
        noise = np.full(len(rows), noise_px)
        directions = rays(picture.intrinsics, pixels)
        return Matches(ids, features, points, covariances, self.views()[rows], pixels, directions, noise)

    def current(self, matches: Matches) -> Matches:
        """With the landmarks as they are now, and without those that have been dropped."""
        rows = self.rows_of(matches.landmarks)
        kept = (rows >= 0) | (matches.landmarks < 0)
        matches, is_landmark, rows = matches[kept], rows[kept] >= 0, rows[rows >= 0]
        matches.points[is_landmark] = self.landmarks["position"][rows]
        matches.covariances[is_landmark] = self.landmarks["covariance"][rows]
        matches.views[is_landmark] = self.views()[rows]
        return matches

    def observers(self, rows: Array) -> dict[int, int]:
        """The keyframes that saw any of these landmarks, and how many. The best first, and of equals the newest."""
        wanted = np.zeros(len(self.landmarks), bool)
        wanted[rows[rows >= 0]] = True
        ids, counts = np.unique(
            self.observations["keyframe"][wanted[self.observations["landmark"]]], return_counts=True
        )
        found = dict(zip(ids.tolist(), counts.tolist(), strict=True))
        return {
            id: found[id]
            for id in sorted((id for id in reversed(self.keyframes) if id in found), key=lambda id: -found[id])
        }

    def seen_by(self, keyframes: Collection[int]) -> Array:
        """Rows of landmarks."""
        return np.unique(self.observations["landmark"][np.isin(self.observations["keyframe"], list(keyframes))])

    def views(self) -> Array:
        """For each landmark, the number of keyframes that saw it."""
        return np.bincount(self.observations["landmark"], minlength=len(self.landmarks))

    def add(self, keyframes: Collection[Keyframe], landmarks: Array, observations: Array) -> None:
        """The observations' rows count on from the landmarks that are here into the new ones."""
        self.keyframes |= {keyframe.id: keyframe for keyframe in keyframes}
        self.landmarks = np.concatenate([self.landmarks, landmarks])
        self.observations = np.concatenate([self.observations, observations])
        if (np.diff(self.landmarks["id"]) < 0).any():
            self._keep(np.argsort(self.landmarks["id"]))
        self.changes += 1

    def fuse(self, doubles: Array, originals: Array) -> None:
        """Landmarks, by their ids, that have turned out to be others."""
        doubles, originals = self.rows_of(doubles), self.rows_of(originals)
        usable = (doubles >= 0) & (originals >= 0) & ~np.isin(doubles, originals)
        if usable.any():
            rows = np.arange(len(self.landmarks))
            rows[doubles[usable]] = originals[usable]
            self.observations["landmark"] = rows[self.observations["landmark"]]
            touched = np.flatnonzero(np.isin(self.observations["landmark"], originals[usable]))
            pairs = np.column_stack([self.observations[name][touched] for name in ("keyframe", "landmark")])
            self.forget(np.delete(touched, np.unique(pairs, axis=0, return_index=True)[1]))

    def forget(self, observations: Array) -> None:
        """Drops these observations, and the landmarks that then have none."""
        self.observations = np.delete(self.observations, observations)
        if not (views := self.views()).all():
            self._keep(np.flatnonzero(views))

    def drop(self, keyframe: Keyframe, heir: Keyframe) -> None:
        keyframe.heir = heir, np.linalg.inv(heir.frame) @ keyframe.frame
        keyframe.relief, keyframe.alignments = None, {}
        del self.keyframes[keyframe.id]
        self.forget(np.flatnonzero(self.observations["keyframe"] == keyframe.id))
        self.landmarks["keyframe"][self.landmarks["keyframe"] == keyframe.id] = heir.id

    def _keep(self, rows: Array) -> None:
        new_rows = np.zeros(len(self.landmarks), int)
        new_rows[rows] = np.arange(len(rows))
        self.landmarks, self.observations["landmark"] = self.landmarks[rows], new_rows[self.observations["landmark"]]

    def move(self, new_from_old: Array) -> None:
        """By a similarity."""
        self.bend(dict.fromkeys(self.keyframes, new_from_old))
        for keyframe in self.keyframes.values():
            keyframe.control[:, :3] = transform(new_from_old, keyframe.control[:, :3])

    def bend(self, moves: Mapping[int, Array]) -> None:
        """Moves each keyframe by its own similarity, and its landmarks with it."""
        self.note_poses()
        ids = np.array(sorted(moves))
        for id in ids:
            self.keyframes[id].move(moves[id])
        each = np.reshape([moves[id] for id in ids], (-1, 4, 4))[np.searchsorted(ids, self.landmarks["keyframe"])]
        turns = each[:, :3, :3]
        for name in ("position", "guess"):
            self.landmarks[name] = (turns @ self.landmarks[name][..., None])[..., 0] + each[:, :3, 3]
        self.landmarks["covariance"] = turns @ self.landmarks["covariance"] @ turns.mT
        self.changes += 1

    def note_poses(self) -> None:
        """What happens to the keyframes from now on will be told by `take_moves`."""
        for keyframe in self.keyframes.values():
            self._before_moves.setdefault(keyframe, (keyframe.frame, keyframe.centre, keyframe.distance))

    def take_moves(self) -> list[KeyframeMove]:
        """How its parts have moved since the last call, by loop closure, a merge or `move`."""
        before, self._before_moves = self._before_moves, {}
        return [
            KeyframeMove(keyframe.time_s, centre, distance, keyframe.frame @ np.linalg.inv(frame))
            for keyframe, (frame, centre, distance) in before.items()
        ]

    def absorb(self, other: "Map") -> None:
        """Takes in the keyframes that it lacks, from a map in the same frame."""
        new = [keyframe for id, keyframe in other.keyframes.items() if id not in self.keyframes]
        if not new:
            return
        observations = other.observations[np.isin(other.observations["keyframe"], [each.id for each in new])]
        theirs, places = np.unique(observations["landmark"], return_inverse=True)
        rows = self.rows_of(other.landmarks["id"][theirs])
        landmarks = other.landmarks[theirs[rows < 0]]
        rows[rows < 0] = len(self.landmarks) + np.arange(len(landmarks))
        observations["landmark"] = rows[places]
        self.add(new, landmarks, observations)
