"""The processes that the fault tests start, and hurt."""

import asyncio
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from activemem_cli import supervision
from tests import harness

HERE = Path(__file__).parent


class SmallServer(harness.Server):
    command = (sys.executable, str(HERE / "small_server.py"))

    def family(self):
        """The server first, then what it has started."""
        server = psutil.Process(self.process.pid)
        return [server, *server.children(recursive=True)]

    def basex(self):
        with suppress(psutil.NoSuchProcess):
            return next((each for each in self.family() if each.name() == "java"), None)

    async def restart(self, *, kill, meanwhile=lambda: None):
        family = self.family()
        await asyncio.to_thread(self.kill if kill else self.stop)
        await harness.until(lambda: not any(map(is_alive, family)))
        meanwhile()
        await asyncio.to_thread(self.start)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class EchoProcess:
    def __init__(self, server):
        self._server = server

    def start(self):
        with self._server.log.with_name("agent.log").open("a") as log:
            self._process = subprocess.Popen(
                [sys.executable, HERE / "echo_agent.py"],
                env=self._server.env | {supervision.VARIABLE: "1"},
                stdin=subprocess.PIPE,
                stderr=log,
            )

    def kill(self):
        with self._process:
            self._process.kill()
