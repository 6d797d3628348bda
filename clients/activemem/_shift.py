"""One agent at work, from gaining its lease until it loses it or is stopped."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from contextvars import ContextVar
from typing import Any

from activemem._agent import Agent, Trigger
from activemem._errors import CursorLost, LeaseLost
from activemem._memory import Memory
from activemem._subscription import Event, Subscription
from activemem_schemas.document import parse_xml
from activemem_schemas.errors import ActiveMemError
from activemem_schemas.wire import Heartbeat

_holding: ContextVar[set[asyncio.Task[None]] | None] = ContextVar("holding", default=None)
"""The background work that the current event waits for."""

runner_log = logging.getLogger("activemem.runner")


class Shift:
    """`report` is the agent's next heartbeat, which this keeps up to date."""

    def __init__(self, kind: type[Agent], memory: Memory, report: Heartbeat, changed: asyncio.Event) -> None:
        self.agent = kind()
        self.agent.memory, self.agent.cameras, self.agent._shift = memory, tuple(report.cameras), self
        self.agent.log = logging.getLogger(f"activemem.{kind.name}")
        self._report, self._changed = report, changed
        self._turn = asyncio.Lock()
        self._tasks = asyncio.TaskGroup()
        self._unfinished: list[int] = []
        """The revisions of the resuming handler's events that are in progress. The cursor stays short of them."""
        self._newest = 0

    async def run(self, stopping: asyncio.Event) -> None:
        """Returns when `stopping` is set. Raises `LeaseLost` or `CursorLost` if the agent must start afresh."""
        marked = [(name, vars(member)) for name, member in inspect.getmembers(type(self.agent), inspect.isfunction)]
        triggers: dict[str, Trigger] = {name: marks["trigger"] for name, marks in marked if "trigger" in marks}
        if sum(trigger.resume for trigger in triggers.values()) > 1:
            raise TypeError("an agent has one cursor, so one handler with `resume`: join their XPaths with `|`")
        self._report.subscriptions = len(triggers)
        try:
            async with AsyncExitStack() as stack, self._tasks:
                streams = {name: await self._subscribe(stack, trigger) for name, trigger in triggers.items()}
                await self.agent.start()
                for name, trigger in triggers.items():
                    while trigger.snapshot and (await self._step(name, trigger, streams[name])).action != "synced":
                        pass
                for name, trigger in triggers.items():
                    self._tasks.create_task(self._follow(name, trigger, streams[name]))
                for name, marks in marked:
                    if "interval_s" in marks:
                        self._tasks.create_task(self._repeat(name, marks["interval_s"]))
                self._report.state = "running"
                self._changed.set()
                runner_log.info("%s is running, on the memory at %s", self.agent.name, self.agent.memory.url)
                await stopping.wait()
                async with self._turn:
                    await self._guarded("stop", self.agent.stop)
                    raise _Stopped
        except BaseExceptionGroup as group:
            if errors := [error for error in group.exceptions if not isinstance(error, _Stopped)]:
                raise errors[0] from errors[0].__cause__

    async def _subscribe(self, stack: AsyncExitStack, trigger: Trigger) -> Subscription:
        def after(cursor: int | None) -> Subscription:
            memory = self.agent.memory
            return Subscription(
                memory._link,
                trigger.xpath,
                actions=trigger.actions,
                after=cursor,
                snapshot=trigger.snapshot,
                latest=trigger.latest,
                lease=memory.lease,
            )

        if not trigger.resume:
            return await stack.enter_async_context(after(None))
        try:
            stream = await stack.enter_async_context(after(self._report.cursor))
        except CursorLost as error:
            self._complain(f"missed changes while it was down, and goes on from now: {error}")
            stream = await stack.enter_async_context(after(None))
        self._report.cursor = stream.cursor
        return stream

    async def _follow(self, name: str, trigger: Trigger, stream: Subscription) -> None:
        while True:
            await self._step(name, trigger, stream)

    async def _step(self, name: str, trigger: Trigger, stream: Subscription) -> Event:
        event = await self._next(trigger, stream)
        if trigger.resume and (revision := event.revision) is not None:
            self._unfinished.append(revision)
            self._newest = revision
            event._cursor = lambda: revision if self._unfinished[:1] == [revision] else None
        held: set[asyncio.Task[None]] = set()
        if self._is_for_this_copy(event):
            token = _holding.set(held)
            async with self._turn:
                await self._guarded(
                    f"{name}, on {event.kind or event.action} {event.id}", lambda: getattr(self.agent, name)(event)
                )
            _holding.reset(token)
            self._report.handled += 1
        if held:
            self._tasks.create_task(self._finish_later(stream, event, held))
        else:
            await self._finish(stream, event)
        return event

    async def _next(self, trigger: Trigger, stream: Subscription) -> Event:
        if not trigger.resume:
            return await stream.next()
        # Between events the cursor follows the server's bookmarks, so that a quiet agent's does not grow old.
        waiting = self._tasks.create_task(stream.next())
        while not waiting.done():
            if not self._unfinished:
                self._report.cursor = stream.cursor
            await asyncio.wait([waiting], timeout=10)
        return await waiting

    def _is_for_this_copy(self, event: Event) -> bool:
        if not self.agent.cameras or event.revision is not None or event.xml is None:
            return True
        camera = parse_xml(event.xml).get("camera")
        return camera is None or self.agent.serves(camera)

    async def _finish_later(self, stream: Subscription, event: Event, held: set[asyncio.Task[None]]) -> None:
        while unfinished := [task for task in held if not task.done()]:  # background work may start more
            await asyncio.wait(unfinished)
        await self._finish(stream, event)

    async def _finish(self, stream: Subscription, event: Event) -> None:
        if event._cursor and event.revision is not None:
            self._unfinished.remove(event.revision)
            self._report.cursor = self._unfinished[0] - 1 if self._unfinished else self._newest
        await stream.done(event)

    async def _repeat(self, name: str, interval_s: float) -> None:
        while True:
            await asyncio.sleep(interval_s)
            async with self._turn:
                await self._guarded(name, getattr(self.agent, name))

    def spawn(self, work: Coroutine[Any, Any, None], counts_as_lag: bool) -> asyncio.Task[None]:
        task = self._tasks.create_task(self._guarded("work in the background", lambda: work))
        task.add_done_callback(lambda _: work.close())  # in case it is cancelled before it starts
        if counts_as_lag and (held := _holding.get()) is not None:
            held.add(task)
        return task

    async def _guarded(self, what: str, call: Callable[[], Awaitable[None]]) -> None:
        try:
            await call()
        except LeaseLost:
            raise
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            self._complain(f"skipped {what}: it waited for a task that was cancelled", error)
        except ActiveMemError as error:
            self._complain(f"skipped {what}: {error}")
        except Exception as error:
            self._complain(f"skipped {what}: {error!r}", error)

    def _complain(self, message: str, error: BaseException | None = None) -> None:
        self.agent.log.error("%s", message, exc_info=error)
        self._report.last_error = message[:500]
        self._changed.set()


class _Stopped(Exception):
    """Ends the task group."""
