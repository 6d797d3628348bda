"""Runs the product as its users do: as processes, on loopback, in a scratch folder."""

import asyncio
import inspect
import os
import secrets
import signal
import ssl
import subprocess
import sys
import time
from contextlib import suppress

import httpx

from activemem import Memory, Profile
from activemem_cli import supervision
from activemem_cli.system import free_port
from activemem_server.auth.certificate import own_certificate

PATIENCE_S = 180
COMMAND = [sys.executable, "-m", "activemem_cli"]


def run(*arguments, env=None, check=True, **options):
    """Run `activemem`. Whatever happens, a person must not be shown a traceback."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], env=env, capture_output=True, text=True, timeout=500, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done


class Server:
    """`activemem serve` or `activemem up`. It can be stopped or killed, and started again on the same port and data."""

    command = COMMAND

    def __init__(self, folder, *options, verb="serve", env=None, tls=False):
        self.data, self.log = folder / "memory", folder / "server.log"
        self.verb, self.options = verb, [str(option) for option in options]
        self.token = secrets.token_hex(16)
        self.env = os.environ | {"ACTIVEMEM_TOKEN": self.token} | (env or {})
        self._certificate = None
        if tls:
            self.options += ["--lan", "--host", "127.0.0.1"]
            self.data.mkdir()
            path, _ = own_certificate(self.data, "127.0.0.1")
            self._certificate, self.env["ACTIVEMEM_CERTIFICATE"] = path.read_text(), str(path)
        trusted = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if self._certificate:
            trusted.load_verify_locations(cadata=self._certificate)
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(headers=headers, verify=trusted, timeout=PATIENCE_S, trust_env=False)
        self.process = None
        self._use_port(free_port())

    def _use_port(self, port):
        self.port, self.url = port, f"http{'s' if self._certificate else ''}://127.0.0.1:{port}"
        self.env["ACTIVEMEM_URL"] = self.http.base_url = self.url
        self.profile = Profile(url=self.url, token=self.token, certificate=self._certificate)

    def start(self):
        first = self.process is None
        deadline = time.monotonic() + PATIENCE_S
        while not self._try_to_start(deadline):
            # Between choosing a port and binding it, some connection may have been given it.
            assert "port" in self.log.read_text().splitlines()[-1] and time.monotonic() < deadline, self.log.read_text()
            if first:
                self._use_port(free_port())
        return self

    def _try_to_start(self, deadline):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*self.command, self.verb, "--data", str(self.data), "--port", str(self.port), *self.options],
                env=self.env | {supervision.VARIABLE: "1"},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        while self.process.poll() is None:
            assert time.monotonic() < deadline, self.log.read_text()
            with suppress(httpx.TransportError):
                if self.http.get("/v1/status", timeout=10).is_success:
                    return True
            time.sleep(0.05)
        self.process.stdin.close()
        return False

    def stop(self, how=signal.SIGTERM):
        with self.process:
            self.process.send_signal(how)
            try:
                self.process.wait(60)
            finally:
                self.process.kill()

    def kill(self):
        self.stop(signal.SIGKILL)

    def connect(self, **options):
        return Memory.connect(profile=self.profile, **{"patience_s": PATIENCE_S} | options)

    def cli(self, *arguments, **options):
        return run(*arguments, env=self.env, **options)

    def empty(self):
        """Remove every document, so that tests can share one server."""
        while found := self.http.get("/v1/documents", params={"limit": 200, "fleeting": False}).json()["documents"]:
            removals = [{"action": "remove", "id": each["id"]} for each in found]
            reply = self.http.post("/v1/transactions", json={"operations": removals})
            assert reply.status_code in (200, 404), reply.text  # one may have been forgotten meanwhile

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self.http.close()


async def until(condition, timeout_s=PATIENCE_S):
    """Wait for a plain or async function to return something true, and return that."""
    async with asyncio.timeout(timeout_s):
        while True:
            result = condition()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.05)
