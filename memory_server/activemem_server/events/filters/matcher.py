"""Decides where and when each filter runs, so that none holds up anybody else."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple
from weakref import WeakSet

from activemem_schemas.problems import Refusal
from activemem_server.events.filters.candidate import ParsedDocument
from activemem_server.events.filters.fair_lock import FairLock
from activemem_server.events.filters.filter import LEAST_COST_S, Filter
from activemem_server.events.filters.worker import TooCostly, Worker

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

ON_THE_LOOP_S = 0.002
"""The most that a filter may cost on a document to run on the event loop, and the length of a task's turn there."""
_MAX_SEARCHES = 32
"""That wait for one worker. Each holds some megabytes of documents meanwhile."""


class Matcher:
    """A filter runs on the event loop, in the quick worker or in the slow one, by what it may cost on the document.
    In each place the cheaper go first."""

    def __init__(self) -> None:
        self.quick = Worker(limit_s=0.5, limit_bytes=512 * 2**20, niceness=0)
        self.slow = Worker(limit_s=10, limit_bytes=512 * 2**20, niceness=10)
        self.searching = asyncio.Semaphore(3 * _MAX_SEARCHES)
        """Held by a search while it has documents in hand. Those that wait for workers leave a third of it free."""
        self._underrated: WeakSet[Filter] = WeakSet()
        self._loop_lock = FairLock()
        self._turn_of: object = None
        self._turn_ends_s = 0.0
        self._readers = ThreadPoolExecutor(4, "search")

    async def close(self) -> None:
        await self.quick.close()
        await self.slow.close()
        self._readers.shutdown(cancel_futures=True)

    async def read(self, read: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Reads the journal for a filter, on threads that nothing else waits for."""
        return await asyncio.get_running_loop().run_in_executor(self._readers, read, *arguments)

    async def take_turn(self, cost_s: float = LEAST_COST_S) -> None:
        """Returns at once during this task's turn. Between any two turns, the event loop serves everything else."""
        task = id(asyncio.current_task())
        if task != self._turn_of or time.perf_counter() > self._turn_ends_s:
            async with self._loop_lock.turn(cost_s):
                await asyncio.sleep(0)
            self._turn_of, self._turn_ends_s = task, time.perf_counter() + ON_THE_LOOP_S

    async def matches(self, filter: Filter, candidate: ParsedDocument, *, search: bool = False) -> bool:
        """Raises `TooCostly`. A `search` is a request, which unlike subscriptions can come in any number."""
        cost_s = filter.cost_s(candidate)
        if cost_s <= ON_THE_LOOP_S:
            await self.take_turn(cost_s)
            return filter.matches(candidate)
        if cost_s <= self.quick.limit_s and filter not in self._underrated:
            try:
                return await _ask(self.quick, filter, candidate, cost_s, search)
            except TooCostly:
                self._underrated.add(filter)
        return await _ask(self.slow, filter, candidate, max(cost_s, self.quick.limit_s), search)


async def _ask(worker: Worker, filter: Filter, candidate: ParsedDocument, cost_s: float, search: bool) -> bool:
    if search and worker.searches >= _MAX_SEARCHES:
        detail = f"{_MAX_SEARCHES} searches with costly filters are waiting already; simplify this one, or try later"
        raise Refusal("limit", detail, status=429)
    worker.searches += search
    try:
        return await worker.matches(filter, filter.part_of(candidate), cost_s)
    finally:
        worker.searches -= search
