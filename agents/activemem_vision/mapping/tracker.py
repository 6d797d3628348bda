"""Follows one camera through the maps that it shares with others, and extends them."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from activemem_vision.geometry import Array, angle_deg, invert, rigid
from activemem_vision.mapping import bootstrap, bundle, matching
from activemem_vision.mapping.fixes import Fix, Prediction
from activemem_vision.mapping.flow import Flow
from activemem_vision.mapping.keyframes import Keyframe, steps_between
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.mapper import Mapper
from activemem_vision.mapping.places import find_place
from activemem_vision.mapping.resection import NONE, Resection
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.views import Control, Picture, View

FindControl = Callable[[], Control | None]

_RECENT_S = 1.0
"""For so long after a pose, the camera is presumed to be near it."""
_LEAST_FEATURES = 40
"""For a new map."""


class Tracker:
    """It appends the maps that it begins to the `atlas`. One that it merges into another stays, with `merged_into`."""

    def __init__(self, atlas: list[Map], settings: MappingSettings) -> None:
        self._atlas, self._settings = atlas, settings
        self._mapper = Mapper(atlas, settings)
        self._flow: Flow | None = None
        self._reference: Fix | None = None
        """Of the flow's picture."""
        self._fixes: deque[Fix] = deque(maxlen=2)
        self._withheld: deque[Fix] = deque(maxlen=10_000)
        self._searched_s = self._depth_s = self._founded_s = -math.inf
        self._depth_every_s = math.inf
        self._is_depth_sparse = self._had_depth = False

    @property
    def map(self) -> Map | None:
        """The one in which it last gave a pose."""
        return self._given.refined().map if self._given else None

    _given: Fix | None = None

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
        picture, given = Picture(view, self._settings), self.map
        if view.depth_m is not None:
            self._depth_every_s, self._depth_s = abs(view.time_s - self._depth_s), view.time_s
            self._is_depth_sparse = not self._had_depth
        self._had_depth = view.depth_m is not None
        last = self._fixes[-1].refined() if self._fixes else None
        if last and last.map not in self._atlas and last.map.name:  # its owner has removed it
            last = self._given = self._flow = None
            self._fixes.clear()
        if last and last.map is not given:
            predicted = control = None
        found = self._follow(last, picture, predicted) if last else None
        if last and found and (step_s := abs(view.time_s - last.time_s)):
            picture.turn_rad_s = math.radians(angle_deg(last.world_from_camera, found.world_from_camera)) / max(
                step_s, 0.01
            )
        if last and found and not self._is_due(found, picture):
            return self._give(last.map, picture, found, last.keyframe)
        if last and found:
            return self._key(last.map, picture, found, control)
        return self._search(last, picture, predicted, control)

    def enter(self, map: Map, view: View, world_from_camera: Array, control: FindControl | None = None) -> Fix | None:
        """The camera is known to be here: by the `control` points, or else exactly."""
        picture = Picture(view, self._settings)
        self._fixes.clear()
        return self._key(map, picture, self._unsupported(map, picture, world_from_camera), control, is_given=True)

    def finish(self) -> None:
        """Adjusts the whole of each map, which takes seconds."""
        for map in self._atlas:
            if not map.merged_into:
                for _ in range(2):
                    bundle.adjust(map, list(map.keyframes), self._settings, steps=6)

    def _follow(self, last: Fix, picture: Picture, predicted: Prediction | None) -> Resection | None:
        if self._flow is None:
            return None
        guesses = [predicted.world_from_camera if predicted else self._extrapolated(last, picture.time_s)]
        guesses += [last.world_from_camera] if len(self._fixes) > 1 or predicted else []
        settings = bootstrap.tolerant(last.map, self._settings)
        for guess in guesses:
            found = self._flow.follow(last.map, picture, guess, settings)
            if found and len(found.inliers) < 0.5 * len(self._flow):  # from a better guess, the flow finds more
                found = self._flow.follow(last.map, picture, found.world_from_camera, settings) or found
            if found and matching.is_precise(found, self._settings):
                return found
        return None

    def _extrapolated(self, last: Fix, time_s: float) -> Array:
        before = self._fixes[0].refined()
        if before.map is not last.map or not (before.time_s < last.time_s < time_s < last.time_s + _RECENT_S):
            return last.world_from_camera
        share = min((time_s - last.time_s) / (last.time_s - before.time_s), 3)
        step = invert(before.world_from_camera) @ last.world_from_camera
        turn = Rotation.from_matrix(step[:3, :3]).as_rotvec()
        return np.asarray(last.world_from_camera @ rigid(share * turn, share * step[:3, 3]))

    def _is_due(self, found: Resection, picture: Picture) -> bool:
        """Whether to look for features. Where only some frames have depth, those are preferred."""
        assert self._flow is not None and self._reference
        reference, settings = self._reference.refined(), self._settings
        age_s = abs(picture.time_s - reference.time_s)
        steps = steps_between(reference.world_from_camera, found.world_from_camera, found.distance, settings)
        need = max(steps, (1 - len(found.inliers) / len(self._flow)) / 0.35)
        if picture.depth_m is not None and not reference.map.is_metric:
            need = max(need, 1)
        elif abs(picture.time_s - self._depth_s) < 1.5 * self._depth_every_s < _RECENT_S and self._is_depth_sparse:
            need *= 0.5 if picture.depth_m is None else 1.4
        rest_s = settings.rest_s if reference.map in self._atlas else 3 * settings.search_s
        return (need >= 1 and (age_s > 0.09 or need > 1.5)) or age_s >= rest_s

    def _search(
        self, last: Fix | None, picture: Picture, predicted: Prediction | None, control: FindControl | None
    ) -> Fix | None:
        settings, lost_s = self._settings, abs(picture.time_s - last.time_s) if last else math.inf
        if lost_s > _RECENT_S and abs(picture.time_s - self._searched_s) < settings.search_s * min(lost_s, 5):
            return None
        self._searched_s = picture.time_s
        if last and (lost_s < _RECENT_S or predicted):
            rows = matching.around(last.map, last.map.seen_by([_living(last.keyframe).id]), 6)
            found = matching.locate(last.map, rows, picture, settings)
            if found and matching.is_precise(found, settings) and _is_near(found, last, lost_s):
                return self._key(last.map, picture, found, control)
        if place := find_place((each for each in self._atlas if not each.merged_into), picture, settings):
            self._fixes.clear()
            return self._key(place[0], picture, place[1], control if place[0] is self.map else None)
        if len(picture.features.pixels) < _LEAST_FEATURES:
            return None
        if last and predicted and predicted.error < 3 * settings.largest_error * last.keyframe.distance:
            start = self._unsupported(last.map, picture, predicted.world_from_camera)
            return self._key(last.map, picture, start, control, error=predicted.error)
        if lost_s < 0.15:  # the flow may yet find its way back, after a blurred frame
            return None
        self._fixes.clear()
        map, self._founded_s = Map(), picture.time_s
        if not self._given:
            self._atlas.append(map)
        return self._key(map, picture, self._unsupported(map, picture, np.eye(4)), None, error=0)

    def _unsupported(self, map: Map, picture: Picture, world_from_camera: Array) -> Resection:
        none = np.zeros(0, int)
        return Resection(world_from_camera, np.zeros((6, 6)), map.matches(none, none, np.zeros((0, 2)), picture, 0))

    def _key(
        self,
        map: Map,
        picture: Picture,
        found: Resection,
        control: FindControl | None,
        *,
        is_given: bool = False,
        error: float | None = None,
    ) -> Fix | None:
        outcome = self._mapper.take(map, picture, found, control() if control else None, is_given=is_given)
        if outcome is None:
            return None
        map, keyframe, found = outcome
        self._flow, self._reference = Flow(picture, found.inliers), self._fix(map, picture, found, keyframe)
        return self._give(map, picture, found, keyframe, error)

    def _fix(self, map: Map, picture: Picture, found: Resection, keyframe: Keyframe) -> Fix:
        by_board = (found.inliers.landmarks == NONE).any()
        basis = "board" if by_board else "landmarks"
        return Fix(map, picture.time_s, found.world_from_camera, found.error, basis, keyframe, keyframe.frame)

    def _give(
        self, map: Map, picture: Picture, found: Resection, keyframe: Keyframe, error: float | None = None
    ) -> Fix | None:
        fix = self._fix(map, picture, found, keyframe)
        self._fixes.append(fix := replace(fix, error=max(fix.error, error or 0)))
        if map not in self._atlas:
            if not map.is_fixed and abs(picture.time_s - self._founded_s) < self._settings.probation_s:
                self._withheld.append(fix)
                return None
            self._atlas.append(map)
        self._given = fix
        return fix


def _living(keyframe: Keyframe) -> Keyframe:
    while keyframe.heir:
        keyframe = keyframe.heir[0]
    return keyframe


def _is_near(found: Resection, last: Fix, lost_s: float) -> bool:
    """So few points would not do for a place, but they may for a pose that the camera can have reached."""
    shift = np.linalg.norm(found.world_from_camera[:3, 3] - last.world_from_camera[:3, 3])
    return bool(shift < found.distance * (0.2 + lost_s))
