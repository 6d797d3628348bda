"""Places a recording's frames as the pose agent would, without a memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from activemem_agents.pose.locator import Locator
from activemem_schemas.kinds.cameras import Intrinsics
from activemem_schemas.kinds.landmarks import Board
from activemem_vision.geometry import Array


class View(NamedTuple):
    time_s: float
    image: Array
    intrinsics: Intrinsics
    depth_m: Array | None


def place(views: Iterable[View], board: Board) -> Iterator[tuple[float, Array]]:
    """The time and `world_from_camera` of each view that gets a pose."""
    locator = Locator(board)
    for view in views:
        if fix := locator.update(view.image, view.intrinsics, view.time_s, view.depth_m):
            yield view.time_s, fix.world_from_camera
