"""Keeps an agent alive: heartbeats, standing by for the lease, and starting afresh when it was lost."""

import asyncio
import logging
import math
import signal
import socket
from collections.abc import Sequence
from contextlib import suppress

from activemem._agent import Agent
from activemem._errors import CursorLost, LeaseLost
from activemem._memory import Memory
from activemem._profile import Profile
from activemem._shift import Shift, runner_log
from activemem._transaction import new_id
from activemem_schemas.errors import ActiveMemError
from activemem_schemas.wire import Grant, Heartbeat

_BEAT_S = 1.0
_GRACE_S = 5.0


async def run_agent(
    kind: type[Agent], *, cameras: Sequence[str] = (), profile: Profile | None = None, wait_s: float = 0
) -> None:
    """Serve until cancelled. The handler in progress then gets a few seconds to finish."""
    async with Memory.connect(profile=profile, agent=kind.name, patience_s=math.inf, wait_s=wait_s) as memory:
        await _Runner(kind, memory, cameras).run()


class _Runner:
    def __init__(self, kind: type[Agent], memory: Memory, cameras: Sequence[str]) -> None:
        self._kind, self._memory = kind, memory
        self._report = Heartbeat(name=kind.name, instance=new_id(), host=socket.gethostname(), cameras=sorted(cameras))
        self._changed, self._stopping = asyncio.Event(), asyncio.Event()
        self._shift: asyncio.Task[None] | None = None

    async def run(self) -> None:
        try:
            standing_by = False
            while True:
                self._changed.clear()
                grant = await self._beat(math.inf)
                if self._shift and (self._shift.done() or grant.lease != self._report.lease):
                    await self._end_shift()
                    continue
                if grant.lease and not self._shift:
                    self._begin_shift(grant)
                if not grant.lease and not standing_by:
                    runner_log.info("another copy of %s is running; standing by to take over", self._kind.name)
                standing_by = not grant.lease
                with suppress(TimeoutError):
                    async with asyncio.timeout(_BEAT_S):
                        await self._changed.wait()
        finally:
            await self._leave()

    async def _beat(self, patience_s: float) -> Grant:
        report = self._report.model_dump(mode="json")
        reply = await self._memory.request("POST", "/v1/agents", json=report, timeout=5, patience_s=patience_s)
        return Grant.model_validate_json(reply.content)

    def _begin_shift(self, grant: Grant) -> None:
        self._memory.lease = self._report.lease = grant.lease
        self._report.cursor = grant.cursor
        self._shift = asyncio.create_task(
            Shift(self._kind, self._memory, self._report, self._changed).run(self._stopping)
        )
        self._shift.add_done_callback(lambda _: self._changed.set())

    async def _end_shift(self) -> None:
        """`Memory.lease` keeps the old lease, so that a straggling write is refused."""
        assert self._shift is not None
        shift, self._shift = self._shift, None
        shift.cancel()
        await asyncio.wait([shift])
        self._report.state, self._report.cursor = "starting", None
        error = None if shift.cancelled() else shift.exception()
        if error and not isinstance(error, LeaseLost | CursorLost):
            self._report.last_error = str(error)[:500]
            raise error
        runner_log.warning("%s starts afresh: %s", self._kind.name, error or "its lease has passed on")

    async def _leave(self) -> None:
        self._stopping.set()
        if self._shift:
            await asyncio.wait([self._shift], timeout=_GRACE_S if self._report.state == "running" else 0)
            self._shift.cancel()
            await asyncio.gather(self._shift, return_exceptions=True)
        with suppress(ActiveMemError, TimeoutError):
            async with asyncio.timeout(_GRACE_S):
                await self._beat(0)
                await self._memory.request("DELETE", f"/v1/agents/{self._report.instance}", patience_s=0)


def run_until_signalled(kinds: Sequence[type[Agent]], cameras: Sequence[str] = (), wait_s: float = 0) -> None:
    logging.basicConfig(format="%(asctime)s %(name)s: %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("activemem").setLevel(logging.INFO)

    async def serve() -> None:
        this = asyncio.current_task()
        assert this is not None
        with suppress(RuntimeError):  # on Windows, or not in the main thread
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, this.cancel)
        try:
            # A group cancels its tasks once, so a second signal does not cut their leave-taking short.
            async with asyncio.TaskGroup() as group:
                for kind in kinds:
                    group.create_task(run_agent(kind, cameras=cameras, wait_s=wait_s))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__

    with suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(serve())
