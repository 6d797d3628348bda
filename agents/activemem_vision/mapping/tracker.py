"""Follows one camera through the maps that it shares with others, and extends them."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from activemem_vision.geometry import Array
from activemem_vision.mapping import bundle, matching
from activemem_vision.mapping.fixes import Basis, Fix, Prediction
from activemem_vision.mapping.follower import RECENT_S, DepthCadence, Follower
from activemem_vision.mapping.keyframes import Keyframe
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.mapper import Mapper
from activemem_vision.mapping.movers import Movers
from activemem_vision.mapping.places import find_place
from activemem_vision.mapping.resection import NONE, Resection
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.views import Control, Picture, View

FindControl = Callable[[], Control | None]

_LEAST_CORNERS = 40
"""For a new map."""
_BLINK_S = 0.15
"""For so long the flow may yet find its way back, as after a blurred frame, and no new map is begun."""
_HOPEFUL_S = 3.0
"""For so long a camera in a new map keeps searching the old ones, even if it stands still."""


class Tracker:
    """It appends the maps that it begins to the `atlas`. One that it merges into another stays, with `merged_into`."""

    def __init__(self, atlas: list[Map], settings: MappingSettings) -> None:
        self._atlas, self._settings = atlas, settings
        self._mapper, self._cadence = Mapper(atlas, settings), DepthCadence()
        self._follower: Follower | None = None
        self._given: Fix | None = None
        self._withheld: deque[Fix] = deque(maxlen=2000)
        self._on_probation: Map | None = None
        self._searched_s = self._founded_s = -math.inf

    @property
    def map(self) -> Map | None:
        """The one in which it last gave a pose."""
        return self._given.refined().map if self._given else None

    @property
    def control_has_moved(self) -> bool:
        """Whether the board, when last seen, was not where the landmarks round it say that it lay."""
        return self._mapper.control_has_moved

    def earlier_fixes(self) -> list[Fix]:
        """For frames that got none, as it was in a new map and still hoped to find an old one."""
        return list(self._withheld)

    def update(
        self, view: View, *, predicted: Prediction | None = None, control: FindControl | None = None
    ) -> Fix | None:
        """None if the camera is lost. `predicted` and `control` are in the frame of `map`."""
        picture = Picture(view, self._settings)
        eagerness, follower = self._cadence.eagerness(picture), self._follower
        last = follower.latest if follower else None
        if last and last.map not in self._atlas and last.map is not self._on_probation:  # its owner has removed it
            last = follower = self._follower = self._given = None
        if last and last.map is not self.map:
            predicted = control = None
        found = follower.follow(picture, predicted) if follower else None
        if not (follower and last and found and matching.is_to_scale(last.map, found, picture, self._settings)):
            return self._search(last, picture, predicted, control)
        is_hopeful = abs(view.time_s - self._founded_s) < _HOPEFUL_S and any(m is not last.map for m in self._atlas)
        rest_s = 3 * self._settings.search_s if is_hopeful else self._settings.rest_s
        if picture.depth_m is not None and not last.map.is_metric:
            rest_s = self._settings.search_s
        if eagerness * follower.need(found, picture) >= 1 or follower.age_s(picture) >= rest_s:
            return self._key(last.map, picture, found, control, before=last)
        follower.note(fix := _fix(last.map, picture, found, last.keyframe))
        return self._give(fix)

    def stay(self, time_s: float) -> None:
        """In place of an `update` with the same picture as the last."""
        if self._follower:
            self._follower.note(replace(self._follower.latest, time_s=time_s))

    def enter(self, map: Map, view: View, world_from_camera: Array, control: FindControl | None = None) -> Fix | None:
        """The camera is known to be here: by the `control` points, or else exactly."""
        picture = Picture(view, self._settings)
        return self._key(map, picture, _taken(map, picture, world_from_camera), control, is_given=True)

    def finish(self) -> None:
        """At the end of a recording: adjusts the whole of each map, which takes seconds."""
        for map in self._atlas:
            if not map.merged_into:
                bundle.finish(map, self._settings)

    def _search(
        self, last: Fix | None, picture: Picture, predicted: Prediction | None, control: FindControl | None
    ) -> Fix | None:
        settings, lost_s = self._settings, abs(picture.time_s - last.time_s) if last else math.inf
        pause_s = settings.search_s * np.clip(lost_s, 1, 5) if lost_s > _BLINK_S else 0
        if picture.is_blank or abs(picture.time_s - self._searched_s) < pause_s:
            return None
        self._searched_s = picture.time_s
        if last and (lost_s < RECENT_S or predicted):
            rows = matching.around(last.map, last.map.seen_by([last.keyframe.living.id]), 6)
            found = matching.locate(last.map, rows, picture, settings)
            if found and _is_near(found, last, lost_s) and matching.is_to_scale(last.map, found, picture, settings):
                return self._key(last.map, picture, found, control, before=last)
        if place := find_place((each for each in self._atlas if not each.merged_into), picture, settings):
            return self._key(place[0], picture, place[1], control if place[0] is self.map else None)
        if len(picture.corners) < _LEAST_CORNERS:
            return None
        if last and predicted and predicted.error < 4 * settings.largest_error * last.keyframe.distance:
            if picture.depth_m is None:
                return None  # new landmarks would have no scale, and the old ones may yet come back
            start = _taken(last.map, picture, predicted.world_from_camera, predicted.error)
            return self._key(last.map, picture, start, control, before=last)
        if lost_s < _BLINK_S:
            return None
        while self._withheld and self._withheld[-1].refined().map is self._on_probation:  # it came to nothing
            self._withheld.pop()
        map, self._founded_s = Map(), picture.time_s
        self._on_probation = map
        return self._key(map, picture, _taken(map, picture, np.eye(4)), None)

    def _key(
        self,
        map: Map,
        picture: Picture,
        found: Resection,
        control: FindControl | None,
        *,
        before: Fix | None = None,
        is_given: bool = False,
    ) -> Fix | None:
        follower = self._follower  # what moved a moment ago must not be what a new map is built on
        movers = follower.movers if follower and abs(picture.time_s - follower.latest.time_s) < RECENT_S else Movers()
        map, keyframe, found = self._mapper.take(map, picture, found, control and control(), movers, is_given=is_given)
        fix, suspects = _fix(map, picture, found, keyframe), movers.suspects(picture, found, self._settings.noise_px)
        movers = Movers(suspects.pixels, found.inliers.pixels)
        self._follower = Follower(picture, found.inliers + suspects, movers, fix, before, self._settings)
        return self._give(fix)

    def _give(self, fix: Fix) -> Fix | None:
        if fix.map not in self._atlas:
            waits = self._given and abs(fix.time_s - self._founded_s) < self._settings.probation_s
            # With metres it may have taken in an old map that had none.
            if fix.map is self._on_probation and waits and all(m.merged_into is not fix.map for m in self._atlas):
                self._withheld.append(fix)
                return None
            self._atlas.append(fix.map)
        self._given, self._on_probation = fix, None
        return fix


def _fix(map: Map, picture: Picture, found: Resection, keyframe: Keyframe) -> Fix:
    basis: Basis = "board" if (found.inliers.landmarks == NONE).any() else "landmarks"
    return Fix(map, picture.time_s, found.world_from_camera, found.error, basis, keyframe, keyframe.frame)


def _taken(map: Map, picture: Picture, world_from_camera: Array, error: float = 0) -> Resection:
    """A pose that rests on no landmarks."""
    none = np.zeros(0, int)
    covariance = np.diag(np.repeat([0, error**2 / 3], 3))
    return Resection(world_from_camera, covariance, map.matches(none, none, np.zeros((0, 2)), picture, 0))


def _is_near(found: Resection, last: Fix, lost_s: float) -> bool:
    """So few points would not do for a place, but they may for a pose that the camera can have reached."""
    shift = np.linalg.norm(found.world_from_camera[:3, 3] - last.world_from_camera[:3, 3])
    return bool(shift < found.distance * (0.2 + lost_s))
