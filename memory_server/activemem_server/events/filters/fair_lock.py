"""A lock for which cheap work waits less than costly work."""

import asyncio
import heapq
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class FairLock:
    """Fair queuing: waiters go in the order in which they would finish if all shared the time equally. So a cheap
    one passes any number of costly ones, and none waits for ever."""

    def __init__(self) -> None:
        self._waiters: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()
        self._share_s = 0.0
        """The time that each would have had so far."""
        self._held = False

    @asynccontextmanager
    async def turn(self, cost_s: float) -> AsyncIterator[None]:
        if self._held:
            granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            heapq.heappush(self._waiters, (self._share_s + cost_s, next(self._arrivals), granted))
            try:
                await granted
            except asyncio.CancelledError:
                if not granted.cancelled():  # its turn had just come
                    self._pass_on()
                raise
        self._held = True
        try:
            yield
        finally:
            self._share_s += cost_s / (len(self._waiters) + 1)
            self._pass_on()

    def _pass_on(self) -> None:
        while self._waiters:
            if not (granted := heapq.heappop(self._waiters)[-1]).done():
                granted.set_result(None)
                return
        self._held = False
