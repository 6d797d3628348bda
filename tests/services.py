"""A real PostgreSQL and a real S3 server, on loopback. A test skips if the program is not installed."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from tests.harness import PATIENCE_S


def spare_ports(count):
    """Below the range from which connections get theirs, so that none is taken while its server is stopped."""
    found = set()
    while len(found) < count:
        port = 20_000 + secrets.randbelow(12_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            found.add(port)
    return list(found)


class _Service:
    def _launch(self, command, is_ready, **options):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder, **options)
        deadline = time.monotonic() + PATIENCE_S
        while not is_ready():
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.05)
        return self

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="activemem-"))  # pytest's folders are closed to other users
        self.log, self.process = self.folder / "log", None
        with ExitStack() as failed:
            failed.callback(self.__exit__)
            self.start()
            failed.pop_all()
        return self

    def __exit__(self, *_):
        if self.process:
            self.stop()
        shutil.rmtree(self.folder)


class PostgreSQL(_Service):
    """`with PostgreSQL() as database`. It can be stopped, and started again on the same port and data."""

    def __init__(self, *, fsync=False):
        """Only a power cut needs `fsync`, and syncing each test's database takes longer than the test."""
        self._fsync = fsync
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
        if not (program := shutil.which("postgres") or (debian and debian[-1])):
            pytest.skip("PostgreSQL is not installed")
        self._programs = Path(program).resolve().parent
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        [self.port] = spare_ports(1)
        self.password = secrets.token_hex(8)

    def start(self):
        self.data = self.folder / "data"
        if not self.data.exists():
            self._create()
        options = [
            f"port={self.port}",
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            f"fsync={self._fsync}",
        ]
        command = [self._programs / "postgres", "-D", self.data, *(f"-c{option}" for option in options)]
        probe = [self._programs / "pg_isready", "--quiet", "--host=127.0.0.1", f"--port={self.port}"]
        return self._launch(command, lambda: subprocess.run(probe).returncode == 0, user=self._user)

    def _create(self):
        (self.folder / "password").write_text(self.password)
        if self._user:
            shutil.chown(self.folder, self._user)
        options = ["--username=activemem", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        command = [self._programs / "initdb", self.data, "--locale=C.UTF-8", *options]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, stdout=subprocess.DEVNULL)

    def stop(self, how=signal.SIGINT):
        """SIGINT ends the sessions and saves everything; after SIGQUIT it recovers as from a crash."""
        self.process.send_signal(how)
        self.process.wait(PATIENCE_S)

    def url(self, database):
        return f"postgresql://activemem:{self.password}@127.0.0.1:{self.port}/{database}"

    def sql(self, statement, url=None):
        """What psql prints, without headings."""
        command = [self._programs / "psql", "-AtX", "--command", statement, url or self.url("postgres")]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def new_database(self, options=""):
        name = f"memory_{secrets.token_hex(6)}"
        self.sql(f"CREATE DATABASE {name} {options}")
        return self.url(name)


class SeaweedFS(_Service):
    """`with SeaweedFS() as s3`. `env` holds what a client needs."""

    BUCKET = "memories"
    _PARTS = ("master", "volume", "filer", "s3")

    def __init__(self):
        if not shutil.which("weed"):
            pytest.skip("SeaweedFS is not installed")
        names = [f"{part}.{port}" for part in self._PARTS for port in ("port", "port.grpc")]
        self._ports = dict(zip(names, spare_ports(len(names)), strict=True))
        self.port = self._ports["s3.port"]
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": "activemem",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_REGION": "us-east-1",
        }

    def start(self):
        command = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-s3", "-s3.port.iceberg=0", "-master.telemetry=false"]
        command += ["-master.raftHashicorp", "-master.electionTimeout=400ms", "-master.volumeSizeLimitMB=2048"]
        command += ["-volume.max=1000", "-volume.minFreeSpace=0", "-filer.localSocket=filer", "-s3.localSocket=s3"]
        command += [f"-{name}={port}" for name, port in self._ports.items()]
        return self._launch(command, self._takes_writes, env=os.environ | self.env)

    def _post(self, part, path):
        return httpx.post(f"http://127.0.0.1:{self._ports[f'{part}.port']}{path}", trust_env=False, timeout=PATIENCE_S)

    def _takes_writes(self):
        with suppress(httpx.TransportError):
            self._post("s3", "/")
            self._post("filer", f"/buckets/{self.BUCKET}/")
            # Version 4.18 gives one place in a new volume, and then none for 15 s.
            return all(self._post("master", f"/dir/assign?collection={self.BUCKET}").is_success for _ in range(2))
        return False

    def stop(self):
        self.process.kill()
        self.process.wait()
        for socket_file in (f"seaweedfs-{part}-grpc-{self._ports[f'{part}.port.grpc']}.sock" for part in self._PARTS):
            Path("/tmp", socket_file).unlink(missing_ok=True)

    def new_bucket(self):
        """An empty prefix of the one bucket, which spares SeaweedFS new volumes."""
        return f"s3://{self.BUCKET}/{secrets.token_hex(6)}"
