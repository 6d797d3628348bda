"""Places a recording's frames as the pose agent would, without a memory."""

from collections import Counter
from dataclasses import dataclass

from activemem_agents.pose.locator import Locator
from activemem_agents.pose.settings import PoseSettings
from activemem_agents.pose.sightings import board_map
from activemem_schemas.kinds.landmarks import Board
from activemem_vision.geometry import Array
from activemem_vision.mapping.fixes import Fix
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.views import View


@dataclass(frozen=True)
class CameraPath:
    poses: dict[float, Array]
    """`world_from_camera` by time, all in one map."""
    is_metric: bool = False
    is_level: bool = False
    on_board: bool = False
    elsewhere: int = 0
    """How many frames were placed in other maps, which never joined this one."""


class OfflinePlacer:
    """Every board that it sees is taken for the same one."""

    def __init__(self, board: Board, settings: PoseSettings | None = None) -> None:
        self._desk = board_map()
        self.locator = Locator([self._desk], board, settings or PoseSettings())
        self._fixes: list[tuple[Fix, tuple[bool, bool]]] = []
        """Each with whether its map had metres, and was level, at the time."""

    def add(self, view: View) -> Fix | None:
        if not (fix := self.locator.at_rest(view, has_depth=view.depth_m is not None)):
            located = self.locator.update(view)
            fix = self.locator.enter(self._desk, located) if located.board else located.fix
        if fix:
            self._fixes.append((fix, (fix.map.is_metric, fix.map.is_level)))
        return fix

    def refined(self) -> CameraPath:
        """With all that was learnt later, after a last adjustment of each map."""
        self.locator.tracker.finish()
        fixes = [*self.locator.tracker.earlier_fixes(), *(fix for fix, _ in self._fixes)]
        return _in_largest_map([fix.refined() for fix in fixes])

    def live(self) -> CameraPath:
        """Each pose as it was when its frame came. Those from before its map was scaled or levelled are left out."""
        return _in_largest_map([fix for fix, was in self._fixes if was == (fix.map.is_metric, fix.map.is_level)])


def _in_largest_map(fixes: list[Fix]) -> CameraPath:
    latest = {fix.time_s: fix for fix in fixes}
    if not (counts := Counter[Map](fix.map for fix in latest.values())):
        return CameraPath({})
    [(map, count)] = counts.most_common(1)
    poses = {time_s: fix.world_from_camera for time_s, fix in sorted(latest.items()) if fix.map is map}
    return CameraPath(poses, map.is_metric, map.is_level, map.is_fixed, len(latest) - count)
