"""Keeps an agent alive: heartbeats, standing by for the lease, and starting afresh when it was lost."""

import asyncio
import logging
import math
import signal
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import NamedTuple

from pydantic import ValidationError

from activemem._asyncio import BaseExceptionGroup, TaskGroup, timeout
from activemem._base_agent import BaseAgent, kind_name
from activemem._cursor import Cursor
from activemem._errors import CursorLost, LeaseLost
from activemem._lease_holder import LeaseHolder, runner_log
from activemem._memory import Memory
from activemem._profile import Profile
from activemem._transaction import new_id
from activemem_schemas.document import describe
from activemem_schemas.errors import ActiveMemError, InputError
from activemem_schemas.wire import Grant, Heartbeat

Runnable = BaseAgent | type[BaseAgent]

Host = Callable[[Runnable, Sequence[str], Sequence[str] | None], None]

instead_of_run: ContextVar[Host | None] = ContextVar("run", default=None)
"""Set by a host that loads a program which ends in `MyAgent.run()`. It is called in place of that."""

_BEAT_S = 1.0
_QUIET_S = 10.0
_GRACE_S = 5.0


class Launch(NamedTuple):
    agent: Runnable
    cameras: Sequence[str] = ()
    wait_s: float = 0


async def run_agent(
    agent: Runnable,
    *,
    cameras: Sequence[str] = (),
    profile: Profile | None = None,
    wait_s: float = 0,
) -> None:
    """Serve until cancelled. The handler in progress then gets a few seconds to finish."""
    if instead_of_run.get():
        raise InputError("a program for `activemem agent` does not start its agent itself, except with `MyAgent.run()`")
    report = _first_heartbeat(agent, cameras)
    async with Memory.connect(profile=profile, agent=agent.name, patience_s=math.inf, wait_s=wait_s) as memory:
        await _Runner(agent, memory, report).run()


def _first_heartbeat(agent: Runnable, cameras: Sequence[str]) -> Heartbeat:
    cameras = cameras or getattr(agent, "cameras", ())
    variant = str(agent.variant)
    if isinstance(agent, BaseAgent):
        variant = variant or agent._constructed_with.variant(agent.name)
    try:
        served = [cameras] if isinstance(cameras, str) else sorted(cameras)
        return Heartbeat(
            name=agent.name,
            variant=variant,
            instance=new_id(),
            host=socket.gethostname(),
            cameras=served,
            provides=[kind_name(kind) for kind in agent.provides],
        )
    except ValidationError as error:
        raise InputError(f"this agent cannot run: {describe(error)}") from None


class _Runner:
    def __init__(self, agent: Runnable, memory: Memory, report: Heartbeat) -> None:
        self._agent, self._memory, self._report = agent, memory, report
        self._cursor = Cursor(memory, report)
        self._replay: Callable[[dict[str, int]], None] = lambda _: None
        self._changed, self._stopping = asyncio.Event(), asyncio.Event()
        self._holder: asyncio.Task[None] | None = None
        self._news: dict[str, object] = {}
        self._news_at = 0.0

    async def run(self) -> None:
        try:
            standing_by = False
            while True:
                self._changed.clear()
                grant = await self._beat(math.inf)
                if self._holder and (self._holder.done() or grant.lease != self._report.lease):
                    await self._stop_work()
                    continue
                if grant.lease and not self._holder:
                    self._start_work(grant)
                if grant.lease:
                    self._replay(grant.replay)
                elif not standing_by:
                    self._say_why_it_stands_by()
                standing_by = not grant.lease
                with suppress(TimeoutError):
                    async with timeout(grant.beat_s if self._report.quiet else _BEAT_S):
                        await self._changed.wait()
        finally:
            await self._leave()

    def _is_quiet(self) -> bool:
        """Heartbeats are most of what an idle agent costs, so they slow down while there is nothing new to say."""
        if (news := self._report.model_dump(exclude={"handled", "quiet"})) != self._news:
            self._news, self._news_at = news, time.monotonic()
        return time.monotonic() - self._news_at > _QUIET_S

    def _say_why_it_stands_by(self) -> None:
        agent = self._agent
        runner_log.info("another copy of %s is running; standing by to take over", self._report.title)
        if isinstance(agent, BaseAgent) and not agent.variant and (opaque := agent._constructed_with.opaque):
            self._report.last_error = (
                f"{', '.join(opaque)} could not be compared in full with the other copy's; "
                "if both are meant to work, give each its own `variant`"
            )
            runner_log.warning("%s", self._report.last_error)

    async def _beat(self, patience_s: float) -> Grant:
        self._report.quiet = self._is_quiet()
        report = self._report.model_dump(mode="json", exclude_defaults=True)
        reply = await self._memory.request("POST", "/v1/agents", json=report, timeout=5, patience_s=patience_s)
        return Grant.model_validate_json(reply.content)

    def _start_work(self, grant: Grant) -> None:
        self._memory.lease = self._report.lease = grant.lease
        self._report.cursor = grant.cursor
        agent = self._agent if isinstance(self._agent, BaseAgent) else self._agent()
        holder = LeaseHolder(agent, self._memory, self._report, self._cursor, self._changed)
        self._holder, self._replay = asyncio.create_task(holder.run(self._stopping)), holder.replay
        self._holder.add_done_callback(lambda _: self._changed.set())

    async def _stop_work(self) -> None:
        """`Memory.lease` keeps the old lease, so that a straggling write is refused."""
        assert self._holder is not None
        holder, self._holder = self._holder, None
        holder.cancel()
        await asyncio.wait([holder])
        self._report.state, self._report.cursor = "starting", None
        error = None if holder.cancelled() else holder.exception()
        if error and not isinstance(error, LeaseLost | CursorLost):
            self._report.last_error = str(error)[:500]
            raise error
        self._report.gaps += isinstance(error, CursorLost)
        runner_log.warning("%s starts afresh: %s", self._report.title, error or "its lease has passed on")

    async def _leave(self) -> None:
        self._stopping.set()
        if self._holder:
            await asyncio.wait([self._holder], timeout=_GRACE_S if self._report.state == "running" else 0)
            self._holder.cancel()
            await asyncio.gather(self._holder, return_exceptions=True)
        with suppress(ActiveMemError, TimeoutError):
            async with timeout(_GRACE_S):
                await self._beat(0)
                await self._memory.request("DELETE", f"/v1/agents/{self._report.instance}", patience_s=0)


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(name)s: %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("activemem").setLevel(logging.INFO)


def run_launches(launches: Sequence[Launch]) -> None:
    """Until Ctrl-C or SIGTERM."""
    log_to_stderr()

    async def serve() -> None:
        this = asyncio.current_task()
        assert this is not None
        with suppress(RuntimeError):  # on Windows, or not in the main thread
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, this.cancel)
        try:
            # A group cancels its tasks once, so a second signal does not cut their leave-taking short.
            async with TaskGroup() as group:
                for agent, cameras, wait_s in launches:
                    group.create_task(run_agent(agent, cameras=cameras, wait_s=wait_s))
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__

    with suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(serve())
