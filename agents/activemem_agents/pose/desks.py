"""Tells which desk a camera's board lies on, where the user has named no world. Each desk is a world."""

import asyncio
import itertools
import math
from collections.abc import Callable
from contextlib import suppress

from activemem import Blob, Conflict, InputError, Memory, NotFound, literal, stable_id
from activemem_agents.pose import surroundings
from activemem_agents.pose.surroundings import DeskVerdict, TopView
from activemem_schemas.kinds.landmarks import Board, Landmark, Surroundings
from activemem_schemas.kinds.maps import WorldMap
from activemem_vision.geometry import Array, marker

_DOUBT_S = 1.5
"""How long a desk must look unknown to become a new world, as an arm may hide most of a known one."""
_LEARN_EVERY_S = 10
_KEPT_VIEWS = 12


class DeskIdentifier:
    """For one camera."""

    def __init__(self, memory: Memory, board: Board) -> None:
        self._memory, self._camera, self._board = memory, board.camera, board.describe()
        self.world = marker.WORLD
        self._own: Surroundings | None = None
        self._views: list[Array] = []
        self.is_sure = False
        """False if the last view was too bare to tell, so that the camera is only presumed to be in `world`."""
        self._doubted_s: float | None = None
        self._learned_s = self._seen_s = -math.inf

    def is_in_doubt(self, time_s: float) -> bool:
        """It passes if the board stays out of sight."""
        return self._doubted_s is not None and abs(time_s - self._seen_s) < _DOUBT_S

    async def recall(self) -> None:
        """The camera is presumed to be where it last was."""
        its_own = f"@camera={literal(self._camera)} and @board={literal(self._board)}"
        if known := await self._memory.find(Surroundings, its_own):
            own = max(known, key=lambda each: each.revision or 0)
            self._own, self.world, self._views = own, own.world, await self._views_in(own)
        elif await self._memory.find(Landmark, f"{its_own} and @world={literal(self.world)}"):
            self._own = self._document(self.world, founded=False)

    async def settle(self, make_view: Callable[[], TopView], time_s: float) -> bool:
        """For a frame that shows a board: whether it is in `world`, which may have changed."""
        view, self._seen_s = await asyncio.to_thread(make_view), time_s
        verdict = await asyncio.to_thread(view.compared_with, self._views, True)
        self.is_sure = verdict is DeskVerdict.SAME or (not view.is_bare and await self._join(view))
        if not self.is_sure and self._own and verdict is DeskVerdict.UNKNOWN:
            self.is_sure = not view.is_bare
        elif not self.is_sure:
            self._doubted_s = time_s if self._doubted_s is None else self._doubted_s
            self.is_sure = await self._found(not view.is_bare and abs(time_s - self._doubted_s) >= _DOUBT_S)
            if not self.is_sure:
                return False
        self._doubted_s = None
        if self.is_sure:
            await self.learn(lambda: view, time_s)
        return True

    async def learn(self, make_view: Callable[[], TopView], time_s: float) -> None:
        """From a frame that is known to show the desk of `world`."""
        if abs(time_s - self._learned_s) >= _LEARN_EVERY_S:
            self._learned_s, view = time_s, await asyncio.to_thread(make_view)
            if await asyncio.to_thread(view.adds_to, self._views):
                self._views = [*self._views, view.fingerprint][-_KEPT_VIEWS:]
                await self._save()

    async def _join(self, view: TopView) -> bool:
        known = await self._memory.find(Surroundings, f"@board={literal(self._board)}")
        for each in sorted(known, key=lambda each: each.world != self.world):
            views, familiar = await self._views_in(each), each.camera == self._camera
            if await asyncio.to_thread(view.compared_with, views, familiar) is DeskVerdict.SAME:
                own = next((own for own in known if (own.world, own.camera) == (each.world, self._camera)), None)
                self._enter(own or self._document(each.world, founded=False))
                self._views = await self._views_in(own) if own else []
                await self._save()
                return True
        return False

    async def _found(self, unknown: bool) -> bool:
        """The first desk needs no waiting. The id settles a race between two laptops for one name."""
        taken = {each.world for each in await self._memory.find(Surroundings)}
        taken |= {each.world for each in await self._memory.find(Landmark)}
        taken |= {each.world for each in await self._memory.find(WorldMap)}
        names = itertools.chain([marker.WORLD], (f"{marker.WORLD}-{number}" for number in itertools.count(2)))
        name = next(name for name in names if name not in taken)
        if unknown or (name == marker.WORLD and not self._own):
            with suppress(Conflict):
                await self._memory.insert(own := self._document(name, founded=True))
                self._enter(own)
                return True
        return False

    def _enter(self, own: Surroundings) -> None:
        self._own, self.world, self._views, self._learned_s = own, own.world, [], -math.inf

    def _document(self, world: str, *, founded: bool) -> Surroundings:
        id = stable_id(Surroundings.KIND, world, *(() if founded else (self._camera, self._board)))
        views = Blob.of(surroundings.to_bytes([]))
        return Surroundings(id=id, camera=self._camera, world=world, board=self._board, views=views)

    async def _save(self) -> None:
        assert self._own is not None
        await self._memory.put(self._own.changed(views=Blob.of(surroundings.to_bytes(self._views)), time=None))

    async def _views_in(self, known: Surroundings) -> list[Array]:
        with suppress(InputError, NotFound):
            return surroundings.from_bytes(await self._memory.read(known.views))
        return []
