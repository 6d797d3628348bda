"""One agent at work, from gaining its lease until it loses it or is stopped."""

import asyncio
import inspect
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from activemem._asyncio import BaseExceptionGroup, TaskGroup, is_cancelling
from activemem._base_agent import BaseAgent, Trigger
from activemem._cursor import Cursor
from activemem._dead_letters import DeadLetters
from activemem._errors import LeaseLost
from activemem._load import Load
from activemem._memory import Memory
from activemem._subscription import Event, Subscription
from activemem_schemas.document import parse_xml
from activemem_schemas.errors import ActiveMemError
from activemem_schemas.kinds.dead_letters import DeadLetter
from activemem_schemas.names import M, format_time
from activemem_schemas.wire import MOST_SHED, Gap, Heartbeat

_RETRY_AFTER_S = (0.1, 0.5, 2.0)
"""For a resuming handler that raises. Its later events wait meanwhile, and the other handlers go on."""
_LONGEST_PAUSE_S = 5.0
"""Half of a frame's life, so that what waits can still be read."""
_SHOWN_SHED_S = 3.0

runner_log = logging.getLogger("activemem.runner")


@dataclass
class _Handling:
    """One event, with the background work that it waits for. One that `is_kept` becomes a dead letter if it fails."""

    is_kept: bool
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
    error: BaseException | None = None
    attempts: int = 0
    ended: bool = False

    async def end(self) -> None:
        while unfinished := [task for task in self.tasks if not task.done()]:  # background work may start more
            await asyncio.wait(unfinished)
        self.ended = True


_handling: ContextVar[_Handling | None] = ContextVar("handling", default=None)


class LeaseHolder:
    """`report` is the agent's next heartbeat, which this keeps up to date."""

    def __init__(
        self, agent: BaseAgent, memory: Memory, report: Heartbeat, cursor: Cursor, changed: asyncio.Event
    ) -> None:
        self.agent = agent
        agent.memory, agent.cameras, agent._runtime = memory, tuple(report.cameras), self
        agent.log = logging.getLogger(f"activemem.{report.name}")
        self._report, self._cursor, self._changed = report, cursor, changed
        self._letters = DeadLetters(memory, report)
        self._turn = asyncio.Lock()
        self._tasks = TaskGroup()
        self._replays: dict[str, int] = {}
        self._replay_asked = asyncio.Event()
        self._shedding: dict[str, asyncio.TimerHandle] = {}

    async def run(self, stopping: asyncio.Event) -> None:
        """Returns when `stopping` is set. Raises `LeaseLost` or `CursorLost` if the agent must start afresh."""
        marked = [(name, vars(member)) for name, member in inspect.getmembers(type(self.agent), inspect.isfunction)]
        triggers: dict[str, Trigger] = {name: marks["trigger"] for name, marks in marked if "trigger" in marks}
        resuming = [name for name, trigger in triggers.items() if trigger.resume]
        if len(resuming) > 1:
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
                self._tasks.create_task(self._serve_replays(next(iter(resuming), None)))
                self._report.state = "running"
                self._changed.set()
                runner_log.info("%s is running, on the memory at %s", self._report.title, self.agent.memory.url)
                await stopping.wait()
                async with self._turn:
                    await self._guarded("stop", self.agent.stop)
                    raise _Stopped
        except BaseExceptionGroup as group:
            if errors := [error for error in group.exceptions if not isinstance(error, _Stopped)]:
                raise errors[0] from errors[0].__cause__

    async def _subscribe(self, stack: AsyncExitStack, trigger: Trigger) -> Subscription:
        memory = self.agent.memory
        subscribe = partial(
            Subscription, memory._link, trigger.xpath, actions=trigger.actions, gaps=True, lease=memory.lease
        )
        if trigger.resume:
            return await self._cursor.resume(stack, subscribe, trigger.xpath, self._letters)
        return await stack.enter_async_context(subscribe(snapshot=trigger.snapshot, latest=trigger.latest))

    async def _follow(self, name: str, trigger: Trigger, stream: Subscription) -> None:
        while trigger.busy_share == 1:
            await self._step(name, trigger, stream)
        load, ended = Load(), self.agent.memory.now()
        while True:
            event, began, ready = await stream.next(), time.monotonic(), ended
            ended = await self._handle(name, stream, event)
            # In lockstep no event is ever kept waiting, and a pause would only hold up the rest.
            if load.is_full() and _was_stored_before(event, ready):
                pause_s = min((time.monotonic() - began) * (1 / trigger.busy_share - 1), _LONGEST_PAUSE_S)
                self.shed(event.kind or name, pause_s)
                await load.give_way(pause_s)

    async def _step(self, name: str, trigger: Trigger, stream: Subscription) -> Event:
        event = await (self._cursor.next(stream, self._tasks) if trigger.resume else stream.next())
        await self._handle(name, stream, event)
        return event

    async def _handle(self, name: str, stream: Subscription, event: Event) -> datetime:
        """Returns when its handler ended."""
        # A dead letter about a dead letter would start an endless chain.
        handling = _Handling(is_kept=event._cursor is not None and event.kind != DeadLetter.KIND)
        if event.gap:
            await self._tell_of(event.gap, name)
        elif self._is_for_this_copy(event):
            await self._attempt(name, event, handling)
            for pause_s in _RETRY_AFTER_S if handling.is_kept else ():
                if handling.error and not event._completed:
                    await asyncio.sleep(pause_s)
                    await self._attempt(name, event, handling)
            self._report.handled += 1
        ended = self.agent.memory.now()
        if handling.tasks:
            self._tasks.create_task(self._finish(stream, event, handling))
        else:
            await self._finish(stream, event, handling)
        return ended

    def _is_for_this_copy(self, event: Event) -> bool:
        if not self.agent.cameras or event.revision is not None or event.xml is None:
            return True
        camera = parse_xml(event.xml).get("camera")
        return camera is None or self.agent.serves(camera)

    async def _attempt(self, name: str, event: Event, handling: _Handling) -> None:
        handling.error, handling.attempts = None, handling.attempts + 1
        token = _handling.set(handling)
        async with self._turn:
            what = f"{name}, on {event.kind or event.action} {event.id}"
            await self._guarded(what, lambda: getattr(self.agent, name)(event), handling)
        _handling.reset(token)

    async def _finish(self, stream: Subscription, event: Event, handling: _Handling) -> None:
        await handling.end()
        if handling.error and event._completed:  # its output is stored, and must not be made twice
            self._complain(f"failed after completing {event.kind} {event.id}: {handling.error!r}")
        elif handling.error and (id := await self._letters.keep(event, handling.error, handling.attempts)):
            self.agent.log.error("kept the event for `activemem dead-letters replay %s`", id)
        self._cursor.passed(event)
        await stream.done(event)

    async def _tell_of(self, gap: Gap, handler: str) -> None:
        self.agent.log.warning("%s: %s", handler, gap.detail)
        self._report.gaps += 1
        self._changed.set()
        if gap.reason == "trimmed":
            await self._letters.note_gap(f"after {gap.after}", gap.detail)
        async with self._turn:
            await self._guarded("on_gap", lambda: self.agent.on_gap(gap))

    def replay(self, letters: dict[str, int]) -> None:
        """The server asks for these until a heartbeat has reported them."""
        self._replays = letters
        self._report.replayed = dict(self._report.replayed.items() & letters.items())
        if letters:
            self._replay_asked.set()

    async def _serve_replays(self, handler: str | None) -> None:
        while await self._replay_asked.wait():
            self._replay_asked.clear()
            while asked := [each for each in self._replays.items() if each not in self._report.replayed.items()]:
                id, revision = asked[0]
                await self._guarded(f"the replay of {id}", partial(self._replay, handler, id, revision))
                self._report.replayed[id] = revision
                self._changed.set()

    async def _replay(self, handler: str | None, id: str, revision: int) -> None:
        if opened := await self._letters.open(id, revision):
            letter, event = opened
            handling = _Handling(is_kept=True)
            if handler:
                await self._attempt(handler, event, handling)
                await handling.end()
            else:
                handling.error = ActiveMemError("this agent has no handler with `resume`")
            await self._letters.close(letter, event, handling.error)

    async def _repeat(self, name: str, interval_s: float) -> None:
        while True:
            await asyncio.sleep(interval_s)
            async with self._turn:
                await self._guarded(name, getattr(self.agent, name))

    def restrict(self, kind: str, cameras: list[str]) -> None:
        if self._report.only_for.get(kind) != cameras:
            self._report.only_for[kind] = cameras
            self._changed.set()

    def block(self, trouble: str | None) -> None:
        report, trouble = self._report, trouble and trouble[:500]
        if report.state == "starting" or trouble == (report.last_error if report.state == "blocked" else None):
            return
        report.state, report.last_error = ("running", None) if trouble is None else ("blocked", trouble)
        self.agent.log.log(logging.WARNING if trouble else logging.INFO, "%s", trouble or "goes on")
        self._changed.set()

    def shed(self, what: str, for_s: float = 0) -> None:
        what = what[:100]
        if timer := self._shedding.pop(what, None):
            timer.cancel()
        elif not self._shedding:
            self._changed.set()
        if len(self._shedding) < MOST_SHED:
            self._shedding[what] = asyncio.get_running_loop().call_later(for_s + _SHOWN_SHED_S, self._recover, what)
        self._report.shedding = sorted(self._shedding)

    def _recover(self, what: str) -> None:
        del self._shedding[what]
        self._report.shedding = sorted(self._shedding)

    def spawn(self, work: Coroutine[Any, Any, None], counts_as_lag: bool) -> asyncio.Task[None]:
        handling = _handling.get() if counts_as_lag else None
        task = self._tasks.create_task(self._guarded("work in the background", lambda: work, handling))
        task.add_done_callback(lambda _: work.close())  # in case it is cancelled before it starts
        if handling:
            handling.tasks.add(task)
        return task

    async def _guarded(self, what: str, call: Callable[[], Awaitable[None]], handling: _Handling | None = None) -> None:
        try:
            await call()
            return
        except LeaseLost:
            raise
        except asyncio.CancelledError:
            if is_cancelling():
                raise
            error: Exception = ActiveMemError("it waited for a task that was cancelled")
        except Exception as raised:
            error = raised
        cause, trace = (str(error), None) if isinstance(error, ActiveMemError) else (repr(error), error)
        if handling and handling.is_kept and not handling.ended:
            handling.error = error
            self.agent.log.warning("failed in %s: %s", what, cause, exc_info=trace if handling.attempts == 1 else None)
        else:
            self._complain(f"skipped {what}: {cause}", trace)

    def _complain(self, message: str, error: BaseException | None = None) -> None:
        self.agent.log.error("%s", message, exc_info=error)
        self._report.last_error = message[:500]
        self._changed.set()


def _was_stored_before(event: Event, when: datetime) -> bool:
    stored = parse_xml(event.xml).get(M + "stored") if event.xml else None
    return stored is not None and stored < format_time(when)  # the server writes all times in one form


class _Stopped(Exception):
    """Ends the task group."""
