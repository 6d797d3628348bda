"""The faults. Each waits until it has had its effect, and leaves the system able to recover."""

import asyncio
import shutil
import signal
from contextlib import suppress

import psutil

from tests.harness import until


class Nemesis:
    def __init__(self, server, agent, relay, clients, chance):
        self._server, self._agent, self._relay, self._clients, self._chance = server, agent, relay, clients, chance

    def faults(self):
        return [
            self.kill_server,
            self.kill_basex,
            self.kill_agent,
            self.cut_connections,
            self.lose_answers,
            self.fill_disk,
            self.damage_index,
            self.delete_index,
            self.step_clock_back,
        ]

    async def kill_server(self):
        await self._server.restart(kill=True)

    async def kill_basex(self):
        with suppress(psutil.NoSuchProcess):
            (await until(self._server.basex)).kill()

    async def kill_agent(self):
        self._agent.kill()
        self._agent.start()

    async def cut_connections(self):
        self._relay.cut()

    async def lose_answers(self):
        """Writes are applied, but their clients never hear of it."""
        self._relay.deaf, before = True, self._relay.dropped
        await until(lambda: self._relay.dropped > before)
        await asyncio.sleep(0.1)
        self._relay.cut()

    async def fill_disk(self):
        """With a file size limit of 0 every write to a file fails, for the server and for BaseX."""
        before = self._clients.full_disks
        self._limit_files(0)
        await until(lambda: self._clients.full_disks > before)
        await asyncio.sleep(self._chance.uniform(0.5, 1.5))
        self._limit_files(psutil.RLIM_INFINITY)

    def _limit_files(self, size):
        for process in self._server.family():
            with suppress(psutil.NoSuchProcess):
                process.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

    async def damage_index(self):
        def damage():
            files = sorted(path for path in (self._server.data / "index").rglob("*.basex") if path.stat().st_size)
            for path in self._chance.sample(files, min(3, len(files))):
                content = path.read_bytes()
                half = len(content) // 2
                path.write_bytes(self._chance.choice([content[:half], self._chance.randbytes(half) + content[half:]]))

        await self._server.restart(kill=False, meanwhile=damage)

    async def delete_index(self):
        """Under the running server, between two of its instructions."""
        family = self._server.family()
        _signal(family, signal.SIGSTOP)
        shutil.rmtree(self._server.data / "index", ignore_errors=True)
        _signal(family, signal.SIGCONT)

    async def step_clock_back(self):
        self._server.process.send_signal(signal.SIGUSR1)


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
