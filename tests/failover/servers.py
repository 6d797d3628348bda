"""Servers that share a journal, as processes."""

import signal
import subprocess
from contextlib import suppress

import httpx
import psutil

from activemem_cli import supervision
from tests.faults.processes import SmallServer
from tests.harness import PATIENCE_S, until
from tests.services import spare_ports

TOKEN = "the owner's token, which all servers share"


class Peer(SmallServer):
    """`async with Peer(...) as server` starts it. Nothing here blocks the event loop, on which relays may run."""

    def __init__(self, folder, journal, blobs, *, tls=False, env=None, token=TOKEN):
        folder.mkdir()
        shared = {"ACTIVEMEM_TOKEN": token, "ACTIVEMEM_JOURNAL": journal, "ACTIVEMEM_BLOBS": str(blobs)}
        self.certificate = folder / "certificate.pem"
        options = ["--lan", "--host=127.0.0.1", f"--share-certificate={self.certificate}"] if tls else []
        super().__init__(folder, *options, env=shared | (env or {}))
        self.http.close()
        [self.port], self.token = spare_ports(1), token
        self.url = f"http{'s' * tls}://127.0.0.1:{self.port}"
        # The product's own clients check the certificate.
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.AsyncClient(
            base_url=self.url, headers=headers, verify=False, timeout=PATIENCE_S, trust_env=False
        )

    def launch(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*self.command, "serve", f"--data={self.data}", f"--port={self.port}", *self.options],
                env=self.env | {supervision.VARIABLE: "1"},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

    async def __aenter__(self):
        self.launch()
        return self

    async def __aexit__(self, *_):
        await self.end(signal.SIGKILL)
        await self.http.aclose()
        print(f"{self.url}:\n{self.log.read_text()}")

    async def end(self, how):
        self.process.send_signal(how)
        await until(lambda: self.process.poll() is not None)
        self.process.stdin.close()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        process = psutil.Process(self.process.pid)
        return until(lambda: process.status() == psutil.STATUS_STOPPED)

    def wake(self):
        self.process.send_signal(signal.SIGCONT)

    async def _get(self, path):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return await self.http.get(path)

    async def is_active(self):
        return bool((reply := await self._get("/health")) and reply.is_success)

    async def stands_by(self):
        """With an index that has caught up."""
        wanted = {"active 0.0", "standby_connected 1.0", "index_ready 1.0", "index_lag 0.0"}
        reply = await self._get("/metrics")
        return bool(reply) and wanted <= {line.removeprefix("activemem_") for line in reply.text.splitlines()}

    async def insert(self, xml):
        reply = await self.http.post("/v1/documents", params={"layer": "episodic"}, content=xml)
        return reply.raise_for_status().json()

    def index_holds(self, name):
        """The name of an element: BaseX compresses texts."""
        for path in (self.data / "index").rglob("*"):
            with suppress(OSError):
                if name.encode() in path.read_bytes():
                    return True
        return False


async def roles(*servers):
    """The active server, and then the other, once both have settled into their roles."""

    async def settled():
        for active, standby in (servers, servers[::-1]):
            if await active.is_active() and await standby.stands_by():
                return active, standby
        return None

    return await until(settled)
