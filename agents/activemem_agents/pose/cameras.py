"""One camera as the agent follows it: through the shared maps, and from desk to desk."""

import asyncio
import time
from functools import partial

from activemem import Memory, NotFound
from activemem_agents.pose.atlas import Atlas
from activemem_agents.pose.desks import DeskIdentifier
from activemem_agents.pose.locator import Located, Locator
from activemem_agents.pose.settings import PoseSettings
from activemem_schemas.kinds.landmarks import Board
from activemem_schemas.kinds.maps import WorldMap
from activemem_vision.mapping.fixes import Fix
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.views import View

_NO_SCALE = "is followed, but has no scale and so no positions: show it the {}, or see `activemem world scale`"


class FollowedCamera:
    def __init__(self, board: Board, desk: DeskIdentifier | None, atlas: Atlas, settings: PoseSettings) -> None:
        """`desk` is None if the user has named the world."""
        self.board, self._desk, self._atlas, self._settings = board, desk, atlas, settings
        self._maps: list[Map] = []
        self.locator = Locator(self._maps, board, settings)
        self.is_in_doubt = False
        """It sees a board, and cannot yet tell on which desk."""

    @classmethod
    async def recall(cls, name: str, memory: Memory, atlas: Atlas, settings: PoseSettings) -> "FollowedCamera":
        try:
            board = await memory.get(Board.id_for(name), Board)
        except NotFound:
            board = Board(camera=name)
        board.check_for_poses()
        if desk := None if board.world else DeskIdentifier(memory, board):
            await desk.recall()
        return cls(board, desk, atlas, settings)

    @property
    def _world(self) -> str:
        return self._desk.world if self._desk else self.board.world or ""

    async def see(self, view: View) -> Fix | None:
        """Whatever this does to a world is stored by the time it returns."""
        self._maps[:] = self._atlas.open_to(self.board, self._world)
        located = await asyncio.to_thread(self.locator.update, view)
        self._atlas.take_in(self._maps, self.board)
        try:
            fix = await self._by_board(located) if located.board else located.fix
        finally:
            await self._atlas.commit()
        self.is_in_doubt = bool(self._desk and self._desk.is_in_doubt(view.time_s) and (not fix or fix.map.is_fixed))
        if self.is_in_doubt or not fix or not (stored := self._atlas.of(fix.map)):
            return None
        stored.used_at = time.monotonic()
        return fix

    async def _by_board(self, located: Located) -> Fix | None:
        board, fix, desk = located.board, located.fix, self._desk
        assert board
        # Where the board has been pushed aside, it is the landmarks that say where its surroundings lie.
        pose = fix.world_from_camera if fix and located.is_at_origin else board.board_from_camera
        make_view = partial(board.top_view, pose, self._settings)
        if desk and desk.is_sure and located.is_at_origin and self.locator.is_sure_of_desk:
            await desk.learn(make_view, board.view.time_s)
        elif desk and not await desk.settle(make_view, board.view.time_s):
            return fix
        home = self._atlas.of_board(self.board, self._world)
        self._maps[:] = self._atlas.open_to(self.board, self._world)
        return await asyncio.to_thread(self.locator.enter, home, located)

    def news(self, fix: Fix | None) -> str:
        """How it stands, and what the user can do about that."""
        if self.is_in_doubt:
            return "has no pose until it can tell which desk this is: show it what lies round the board"
        if fix is None:
            return f"is lost: show it a place that it knows, a scene with detail, or the {self.board.describe()}"
        if not fix.map.is_metric:
            return _NO_SCALE.format(self.board.describe())
        world, given = fix.map.name, self.board.world
        if fix.map.is_fixed and self.locator.tracker.control_has_moved:
            return (
                f"sees that the board was moved, and goes by landmarks; `activemem rm {WorldMap.id_for(world)}` resets"
            )
        if given and world != given:
            return (
                f"has a pose in the world {world}, which joins {given} once it sees that world's board or a known place"
            )
        return f"has a pose in the world {world}"
