"""Servers for a benchmark to talk to, each a process on loopback that ends with its block."""

import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from os import environ
from pathlib import Path

import psutil

from activemem import Profile
from activemem_cli.system import free_port


@contextmanager
def listening(command: list[str], port: int, env: dict[str, str] | None = None) -> Iterator[psutil.Process]:
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not _answers(port):
                if process.poll() is not None:
                    sys.exit(f"`{' '.join(command)}` ended with status {process.returncode}")
                time.sleep(0.05)
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def memory_command(data: Path, port: int) -> list[str]:
    return [sys.executable, "-m", "activemem_cli", "serve", "--data", str(data), "--port", str(port)]


@contextmanager
def memory_server(data: Path, journal: str | None = None) -> Iterator[tuple[Profile, psutil.Process]]:
    port, token = free_port(), secrets.token_hex(16)
    variables = {"ACTIVEMEM_TOKEN": token} | ({"ACTIVEMEM_JOURNAL": journal} if journal else {})
    with listening(memory_command(data, port), port, dict(environ) | variables) as process:
        yield Profile(url=f"http://127.0.0.1:{port}", token=token), process


def cpu_s(process: psutil.Process) -> float:
    """With its children."""
    return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True)))
