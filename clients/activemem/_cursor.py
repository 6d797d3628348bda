"""Where an agent's resuming handler stands."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from datetime import datetime

from activemem._asyncio import TaskGroup
from activemem._dead_letters import DeadLetters
from activemem._errors import CursorLost
from activemem._memory import Memory
from activemem._subscription import Event, Subscription
from activemem_schemas.document import parse_xml
from activemem_schemas.names import M, format_time
from activemem_schemas.wire import Heartbeat


class Cursor:
    """Keeps `report.cursor` short of every event that is in progress. It lasts as long as the process does."""

    def __init__(self, memory: Memory, report: Heartbeat) -> None:
        self._memory, self._report = memory, report
        self._unfinished: list[int] = []
        self._newest = 0
        self._memory_id: str | None = None
        self._since: datetime = memory.now()

    async def resume(
        self, stack: AsyncExitStack, subscribe: Callable[..., Subscription], xpath: str, letters: DeadLetters
    ) -> Subscription:
        """From the cursor that came with the lease."""
        self._unfinished, after = [], self._report.cursor
        if self._memory_id and (status := await self._memory.status()).memory != self._memory_id:
            after = await self._before_news(xpath, status.revision) if after is None else after
            detail = (
                f"the memory was restored or replaced while this agent ran, and it goes on from revision {after}: "
                "the changes that the former memory had after that, and what the agent made of them, are not known"
            )
            await letters.note_gap(status.memory, detail)
        try:
            stream = await stack.enter_async_context(subscribe(after=after))
        except CursorLost:
            stream = await stack.enter_async_context(subscribe(after=after, catch_up=True))
        self._report.cursor, self._memory_id = stream.cursor, stream.memory_id
        return stream

    async def _before_news(self, xpath: str, revision: int) -> int:
        """In a memory that has no cursor for it: just before the first match that was stored since the agent began."""
        async for match in self._memory.find_xml(xpath, fleeting=False):
            if match.revision and parse_xml(match.xml).get(M + "stored", "") >= format_time(self._since):
                revision = min(revision, match.revision - 1)
        return revision

    async def next(self, stream: Subscription, tasks: TaskGroup) -> Event:
        # Between events the cursor follows the server's bookmarks, so that a quiet agent's does not grow old.
        waiting = tasks.create_task(stream.next())
        while not waiting.done():
            if not self._unfinished:
                self._report.cursor = stream.cursor
            await asyncio.wait([waiting], timeout=10)
        event = await waiting
        if (revision := event.revision) is not None:
            self._unfinished.append(revision)
            self._newest = revision
            event._cursor = lambda: revision if self._unfinished[:1] == [revision] else None
        return event

    def passed(self, event: Event) -> None:
        if event._cursor and event.revision is not None:
            self._unfinished.remove(event.revision)
            self._report.cursor = self._unfinished[0] - 1 if self._unfinished else self._newest
