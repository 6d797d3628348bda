"""Follows one camera by all that it has: its pictures, depth, an inertial sensor, and the board. It does no I/O."""

import math
from dataclasses import dataclass, replace

import numpy as np

from activemem_agents.pose.boards import BoardFinder
from activemem_agents.pose.rest import RestDetector
from activemem_agents.pose.settings import PoseSettings
from activemem_agents.pose.sightings import BoardSighting
from activemem_schemas.kinds.landmarks import Board
from activemem_vision.geometry import Array, invert
from activemem_vision.mapping.fixes import Fix
from activemem_vision.mapping.inertial import Inertial
from activemem_vision.mapping.level import levelling, up_from_depth, up_from_landmarks
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.tracker import Tracker
from activemem_vision.mapping.views import Control, View

_UNBROKEN_S = 2.0
"""After a longer gap in the footage, a board in the same place may be another one."""
_LEVEL_EVERY_S = 1.0


@dataclass(frozen=True)
class Located:
    fix: Fix | None
    board: BoardSighting | None = None
    """It is sought only now and then."""
    is_at_origin: bool = False
    """That board lies where the fix's map has its own, or has been pushed aside from there."""


class Locator:
    """`maps` are those in which it may find itself. It appends the ones that it begins."""

    def __init__(self, maps: list[Map], board: Board, settings: PoseSettings) -> None:
        self._settings = settings
        self.finder = BoardFinder(board)
        self.tracker = Tracker(maps, settings.mapping)
        self.inertial = Inertial(settings.inertial)
        self._rest = RestDetector(settings)
        self._fix: Fix | None = None
        """The latest that it gave."""
        self.is_sure_of_desk = False
        """It has been followed without a break since it entered a board's map."""
        self._sighting: BoardSighting | None = None
        self._sought_s = self._levelled_s = -math.inf

    @property
    def latest(self) -> Fix | None:
        return self._fix and self._fix.refined()

    def at_rest(self, view: View, *, has_depth: bool) -> Fix | None:
        """The last pose again if the camera has not moved, which spares an `update` and the decoding of its depth."""
        if self._rest.is_still(view, has_depth=has_depth) and (latest := self.latest):
            return replace(latest, time_s=view.time_s)
        return None

    def stay(self, time_s: float) -> Fix | None:
        """The camera is where it last had a pose, so what follows is no gap in the footage."""
        if latest := self.latest:
            self._fix = replace(latest, time_s=time_s)
            self.tracker.stay(time_s)
        return self._fix

    def update(self, view: View) -> Located:
        before, self._sighting = self.latest, None
        is_recent = before is not None and 0 <= view.time_s - before.time_s < _UNBROKEN_S

        def control() -> Control | None:
            sighting = self._seek(view)
            return sighting.control if sighting and self._is_at_origin(before, sighting) else None

        fix = self.inertial.track(self.tracker, view, control if before and before.map.is_fixed else None)
        self.is_sure_of_desk &= bool(fix and before and is_recent and fix.map is before.map)
        had_board = is_recent and before is not None and before.basis == "board"
        has_board = self.is_sure_of_desk and fix is not None and fix.basis == "board"
        is_due = (had_board and not fix) or abs(view.time_s - self._sought_s) >= self._settings.board_search_s
        if is_due and not has_board and view.time_s != self._sought_s:
            self._seek(view)
        if fix:
            self._fix = fix = self._levelled(fix, view)
        self._rest.note(view if fix and fix.basis != "inertial" else None)
        return Located(fix, self._sighting, bool(self._sighting and self._is_at_origin(fix, self._sighting)))

    def enter(self, map: Map, located: Located) -> Fix | None:
        """Takes the board that was seen for that map's. The map that it was in joins that one once they overlap."""
        fix, board = located.fix, located.board
        if board and not (fix and fix.map is map and located.is_at_origin):
            fix = self.tracker.enter(map, board.view, board.board_from_camera, lambda: board.control)
        self._fix, self.is_sure_of_desk = fix or self._fix, fix is not None
        return fix

    def _seek(self, view: View) -> BoardSighting | None:
        self._sought_s, self._sighting = view.time_s, BoardSighting.find(self.finder, view, self._settings)
        return self._sighting

    def _is_at_origin(self, fix: Fix | None, board: BoardSighting) -> bool:
        if not (fix and fix.map.is_fixed):
            return False
        origin = (fix.world_from_camera @ invert(board.board_from_camera))[:3, 3]
        return bool(np.linalg.norm(origin) < self._settings.desk_m)

    def _levelled(self, fix: Fix, view: View) -> Fix:
        if fix.map.is_level or fix.map.is_fixed or (up := self._up(fix, view)) is None:
            return fix
        fix.map.move(levelling(up))
        fix.map.is_level = True
        return fix.refined()

    def _up(self, fix: Fix, view: View) -> Array | None:
        has_depth = any(keyframe.has_depth for keyframe in fix.map.keyframes.values())
        is_new = not self._fix or self._fix.map is not fix.map
        if (has_depth and view.depth_m is None) or not (
            is_new or abs(view.time_s - self._levelled_s) >= _LEVEL_EVERY_S
        ):
            return None
        self._levelled_s = view.time_s
        if view.depth_m is None:
            poses = np.array([keyframe.world_from_camera for keyframe in fix.map.keyframes.values()])
            return up_from_landmarks(fix.map.positions, poses)
        up = up_from_depth(view.depth_m, view.intrinsics)
        return None if up is None else fix.world_from_camera[:3, :3] @ up
