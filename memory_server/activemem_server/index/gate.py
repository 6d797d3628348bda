"""Lets queries see the index only between batches, and only when it equals the journal at some revision."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


class Gate:
    def __init__(self) -> None:
        self.revision: int | None = None
        """The revision of the journal that the index equals, or None if it equals none."""
        self._readers = 0
        self._writing = False
        self._changed = asyncio.Event()

    def announce(self) -> None:
        """Makes everything in `until` look again."""
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, holds: Callable[[], object]) -> None:
        while not holds():
            await self._changed.wait()

    def admits(self, revision: int) -> bool:
        return not self._writing and self.revision is not None and self.revision >= revision

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[int]:
        """Enter straight after `admits`, with no await between."""
        assert self.revision is not None
        self._readers += 1
        try:
            yield self.revision
        finally:
            self._readers -= 1
            self.announce()

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """For one task only. It leaves `revision` at None unless the body sets it."""
        self._writing = True
        try:
            await self.until(lambda: not self._readers)
            self.revision = None
            yield
        finally:
            self._writing = False
            self.announce()
        await asyncio.sleep(0)  # the queries that waited go in before the next batch
