"""Agents that share a process."""

import asyncio
import signal
import sys
import threading
from contextlib import suppress

import psutil
import pytest

from activemem import Agent, InputError, every
from activemem.launching import Launch
from activemem_cli import supervision
from activemem_cli.agent_threads import AgentThread
from activemem_cli.system import System, free_port
from tests.harness import until


async def test_one_that_fails_is_started_again_and_one_that_blocks_stalls_no_other(server, memory, monkeypatch):
    monkeypatch.setenv("ACTIVEMEM_URL", server.url)
    monkeypatch.setenv("ACTIVEMEM_TOKEN", server.token)
    blocked, released, starts = threading.Event(), threading.Event(), []

    class Blocker(Agent):
        @every(0.01)
        async def block(self):
            blocked.set()
            released.wait()

    class Frail(Agent):
        async def start(self):
            starts.append(blocked.is_set())
            if len(starts) == 1:
                raise InputError("not yet")

    async def running():
        return {agent.name for agent in (await memory.status()).agents if agent.state == "running"}

    async def frail_runs():
        return "frail" in await running()

    blocker, frail = threads = AgentThread(Launch(Blocker)), AgentThread(Launch(Frail))
    try:
        blocker.start()
        await until(blocked.is_set)
        frail.start()
        await until(frail_runs)
        assert starts == [True, True]
        for _ in range(round(supervision.STUCK_S / supervision.BEAT_S) + 1):
            blocker.probe()
            frail.probe()
        await until(lambda: not frail.is_stuck)
        assert blocker.is_stuck
    finally:
        released.set()
        for thread in threads:
            thread.cancel()
            await asyncio.to_thread(thread.join)
    assert not await running()


@pytest.mark.skipif(sys.platform == "win32", reason="it freezes a process with a signal")
async def test_a_frozen_process_is_started_again_and_after_a_second_end_each_agent_gets_its_own(tmp_path, monkeypatch):
    def hosts():
        found = {}
        for child in psutil.Process().children():
            with suppress(psutil.Error, ValueError):  # it has ended, or is no agent
                line = child.cmdline()
                found[" ".join(line[line.index("agent") + 2 :])] = child
        return found

    with System(tmp_path, port=free_port(), token="0" * 32, agents=["context", "mosaicing"]) as system:
        ((names, first),) = hosts().items()
        assert names == "context mosaicing"
        await until(lambda: system._children[1].silent_s is not None)
        first.send_signal(signal.SIGSTOP)
        monkeypatch.setattr(supervision, "STUCK_S", 0.3)
        await until(lambda: not first.is_running())
        monkeypatch.undo()
        (await until(lambda: hosts().get(names))).kill()
        await until(lambda: hosts().keys() == {"context", "mosaicing"})
