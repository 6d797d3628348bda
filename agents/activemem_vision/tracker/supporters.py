"""Corners whose motion is coupled to the object's vote for its position (Grabner et al., CVPR 2010)."""

from dataclasses import dataclass

import cv2
import numpy as np

from activemem_vision.features.flow import follow_both_ways
from activemem_vision.geometry import Array
from activemem_vision.tracker.picture import Pyramid, RotatedBox

_CORNERS = 160
_FLOW_WIDTH_PX = 400
_REFILL_EVERY = 8

_MEMORY = 0.2
"""The weight of the newest frame in a corner's coupling."""
_UNPROVEN = 0.1**2
_COUPLED = 0.06**2
"""Mean squared slip against the object in one frame, in object sizes, under which a corner supports it."""
_LEAST_VOTES = 4


@dataclass(frozen=True)
class Corners:
    """A corner keeps its id for as long as it is followed. Ids ascend."""

    ids: Array
    points: Array


class CornerFlow:
    """Follows corners over the whole image. One serves all the objects of a camera."""

    def __init__(self) -> None:
        self._previous: Array | None = None
        self._ids, self._points = np.empty(0, np.int64), np.empty((0, 2), np.float32)
        self._frames = self._issued = 0

    def update(self, picture: Pyramid) -> Corners:
        halvings = picture.halvings_to(_FLOW_WIDTH_PX)
        grey = picture.level(halvings, grey=True)
        if self._previous is not None and len(self._ids):
            self._follow(self._previous, grey)
        if self._frames % _REFILL_EVERY == 0 and len(self._ids) < 0.9 * _CORNERS:
            self._refill(grey)
        self._previous, self._frames = grey, self._frames + 1
        return Corners(self._ids, self._points * 2**halvings)

    def _follow(self, before: Array, after: Array) -> None:
        stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.05)
        ahead, kept = follow_both_ways(before, after, self._points, winSize=(9, 9), criteria=stop)
        self._ids, self._points = self._ids[kept], ahead[kept]

    def _refill(self, grey: Array) -> None:
        free = np.full(grey.shape, 255, np.uint8)
        for x, y in self._points:
            cv2.circle(free, (int(x), int(y)), 8, 0, -1)
        fresh = cv2.goodFeaturesToTrack(grey, _CORNERS - len(self._ids), 0.003, 8, mask=free)
        if fresh is not None:
            self._points = np.concatenate([self._points, fresh.reshape(-1, 2)])
            self._ids = np.concatenate([self._ids, self._issued + np.arange(len(fresh))])
            self._issued += len(fresh)


class Supporters:
    """For each corner, where the object lies from it and how steady that has been."""

    def __init__(self) -> None:
        self._ids, self._offsets, self._slip = np.empty(0, np.int64), np.empty((0, 2)), np.empty(0)

    def learn(self, corners: Corners, region: RotatedBox) -> None:
        """The object is seen at `region`."""
        known, now = self._match(corners)
        offsets = np.array([region.x, region.y]) - corners.points
        slip = np.full(len(offsets), _UNPROVEN)
        slipped = ((offsets[now] - self._offsets[known]) ** 2).sum(axis=1) / region.size**2
        slip[now] = (1 - _MEMORY) * self._slip[known] + _MEMORY * slipped
        self._ids, self._offsets, self._slip = corners.ids, offsets, slip

    def vote(self, corners: Corners, size: float) -> tuple[float, float] | None:
        """The mode of the votes, each as sharp as its coupling is strong; None if too few agree."""
        known, now = self._match(corners)
        coupled = self._slip[known] < _COUPLED
        known, now = known[coupled], now[coupled]
        if len(known) < _LEAST_VOTES:
            return None
        votes = corners.points[now] + self._offsets[known]
        # Near corners count for more, as parallax and the camera's roll spoil the offsets of far ones.
        weights = 1 / ((self._slip[known] + 0.01**2) * (1 + (self._offsets[known] ** 2).sum(axis=1) / size**2))
        agreement = np.exp(-0.5 * ((votes[:, None] - votes) ** 2).sum(axis=2) / (0.2 * size) ** 2)
        nearby = agreement[(agreement @ weights).argmax()]
        if (nearby > 0.3).sum() < _LEAST_VOTES:
            return None
        x, y = np.average(votes, axis=0, weights=nearby * weights)
        return float(x), float(y)

    def _match(self, corners: Corners) -> tuple[Array, Array]:
        _, known, now = np.intersect1d(self._ids, corners.ids, assume_unique=True, return_indices=True)
        return known, now
