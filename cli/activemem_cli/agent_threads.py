"""Several agents in one process, so that they share libraries and networks, each in a thread with its own event loop.

One that blocks therefore stalls no other, and one that fails is started again alone.
"""

import asyncio
import logging
import math
import signal
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from activemem import ActiveMemError, run_agent
from activemem.launching import Launch, log_to_stderr
from activemem_cli import supervision
from activemem_cli.terminal import note
from activemem_vision import heap

log = logging.getLogger("activemem.runner")

_SWITCH_S = 0.001
"""The longest that a thread waits for one that runs Python. It waits after each call of NumPy, so 5 ms would add up."""


class AgentThread(threading.Thread):
    def __init__(self, launch: Launch) -> None:
        super().__init__(name=launch.agent.name, daemon=True)
        self._launch, self._loop = launch, asyncio.new_event_loop()
        self._task = self._loop.create_task(self._keep_running())
        self._missed_beats = 0

    def run(self) -> None:
        with suppress(asyncio.CancelledError), asyncio.Runner(loop_factory=lambda: self._loop):
            self._loop.run_until_complete(self._task)

    async def _keep_running(self) -> None:
        pauses = supervision.Pauses()
        while True:
            try:
                await run_agent(self._launch.agent, cameras=self._launch.cameras, wait_s=math.inf)
            except ActiveMemError as error:
                log.error("%s: %s", self.name, error)
            except Exception:
                log.exception("%s has failed", self.name)
            if self._task.cancelling():  # it failed as it took its leave
                return
            pause_s = pauses.after_failure()
            note(f"the {self.name} agent ended; starting it again in {pause_s:g} s")
            await asyncio.sleep(pause_s)

    @property
    def is_stuck(self) -> bool:
        """Beats are counted, as a clock would also count a laptop's sleep."""
        return self._missed_beats * supervision.BEAT_S > supervision.STUCK_S

    def probe(self) -> None:
        self._missed_beats += 1
        with suppress(RuntimeError):  # it has ended
            self._loop.call_soon_threadsafe(setattr, self, "_missed_beats", 0)

    def cancel(self) -> None:
        with suppress(RuntimeError):  # it has ended
            self._loop.call_soon_threadsafe(self._task.cancel)


def run_in_threads(launches: Sequence[Launch]) -> None:
    """Until Ctrl-C or SIGTERM."""
    log_to_stderr()
    sys.setswitchinterval(_SWITCH_S)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threads = [AgentThread(launch) for launch in launches]
    try:
        for thread in threads:
            thread.start()
        _watch(threads)
    except KeyboardInterrupt:
        pass
    finally:
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, signal.SIG_IGN)  # a second signal must not cut their leave-taking short
        for thread in threads:
            thread.cancel()
        deadline = time.monotonic() + supervision.GRACE_S
        for thread in threads:
            if thread.is_alive() and not thread.is_stuck:
                thread.join(max(deadline - time.monotonic(), 0))


def _watch(threads: Sequence[AgentThread]) -> NoReturn:
    """A thread cannot be killed, so one that is stuck ends the process, which the supervisor starts again."""
    while True:
        supervision.beat()
        for thread in threads:
            if thread.is_stuck:
                raise ActiveMemError(f"the {thread.name} agent has been stuck for {supervision.STUCK_S:g} s")
            thread.probe()
        heap.trim()
        time.sleep(supervision.BEAT_S)
