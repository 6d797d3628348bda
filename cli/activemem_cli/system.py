"""A server and its agents, each a child process that is started again if it dies."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from activemem import ActiveMemError, Profile
from activemem_cli import hosting, supervision
from activemem_cli.terminal import note
from activemem_schemas.invitation import read_certificate

COMMAND = (sys.executable, "-P", "-m", "activemem_cli")
_LONGEST_PAUSE_S = 30.0


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@dataclass
class _Child:
    name: str
    arguments: list[str]
    process: subprocess.Popen[bytes]
    restarts: bool
    secrets: Mapping[str, str] = field(repr=False)
    started_at: float
    pause_s: float = 0.5
    due_at: float | None = None


class System:
    """`with System(data, port=..., token=..., agents=...) as system`; then `Memory.connect(profile=system.profile)`.

    Entering returns once the server takes writes. `Memory.settled` then waits for the agents.
    `own_agents` has the arguments of `activemem agent` for each user's agent, by its name.
    `storage` has the server's `hosting.storage_variables`. This process's own count for nothing, or the demo would
    write into the memory that they name.
    """

    def __init__(
        self,
        data: Path,
        *,
        port: int,
        token: str,
        agents: Sequence[str],
        own_agents: Mapping[str, Sequence[str]] | None = None,
        server_options: Sequence[str] = (),
        storage: Mapping[str, str] | None = None,
    ) -> None:
        self._storage = storage
        self._agents = {name: [name] for name in agents} | {name: [*each] for name, each in (own_agents or {}).items()}
        self._serve = ["serve", "--data", str(data), "--port", str(port), *server_options]
        self._serve += [f"--expect={agent}" for agent in self._agents]
        self.profile = Profile(url=f"http://127.0.0.1:{port}", token=token)
        self.environment = os.environ | {"ACTIVEMEM_TOKEN": token, "ACTIVEMEM_URL": "", "ACTIVEMEM_CERTIFICATE": ""}
        """What makes another `activemem` process use this memory."""
        self.environment |= hosting.storage_variables()
        self._children: list[_Child] = []
        self._ending = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        try:
            self._await_server(self.start("the server", self._serve, secrets=self._storage))
            for agent, arguments in self._agents.items():
                self.start(f"the {agent} agent", ["agent", "--wait", *arguments])
            self._watcher.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def _await_server(self, server: subprocess.Popen[bytes]) -> None:
        """Its own word is needed: something else could be answering on that port."""
        assert server.stdout is not None
        if not (line := server.stdout.readline()):
            if server.wait() == 1:  # it has said why
                raise SystemExit(1)
            raise ActiveMemError(f"the server ended with status {server.returncode} before it was ready")
        url, certificate = json.loads(line)
        self.environment |= {"ACTIVEMEM_URL": url, "ACTIVEMEM_CERTIFICATE": certificate}
        pinned = read_certificate(Path(certificate)) if certificate else None
        self.profile = Profile(url=url, token=self.profile.token, certificate=pinned)

    def start(
        self, name: str, arguments: Sequence[str], *, restarts: bool = True, secrets: Mapping[str, str] | None = None
    ) -> subprocess.Popen[bytes]:
        """Run `activemem ARGUMENTS` on this memory, for as long as the system runs.

        Any user can read a process's arguments, so `secrets` go into its environment.
        """
        secrets = secrets or {}
        child = _Child(name, list(arguments), self._spawn(arguments, secrets), restarts, secrets, time.monotonic())
        self._children.append(child)
        return child.process

    def _spawn(self, arguments: Sequence[str], secrets: Mapping[str, str]) -> subprocess.Popen[bytes]:
        # In a session of its own, so that Ctrl-C reaches this process alone, which ends them in order.
        return subprocess.Popen(
            [*COMMAND, *arguments],
            env={**self.environment, **secrets, supervision.VARIABLE: "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if arguments[0] == "serve" else None,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def _watch(self) -> None:
        while not self._ending.wait(0.2):
            for child in list(self._children):
                if child.restarts and child.process.poll() is not None:
                    self._revive(child)

    def _revive(self, child: _Child) -> None:
        now = time.monotonic()
        if child.due_at is None:
            healthy = now - child.started_at > _LONGEST_PAUSE_S
            child.pause_s = 1 if healthy else min(2 * child.pause_s, _LONGEST_PAUSE_S)
            child.due_at = now + child.pause_s
            note(f"{child.name} ended with status {child.process.returncode}; starting it again in {child.pause_s:g} s")
        elif now >= child.due_at:
            _reap(child.process)
            child.process, child.started_at, child.due_at = self._spawn(child.arguments, child.secrets), now, None

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        if self._watcher.is_alive():
            self._watcher.join()
        for group in (self._children[1:], self._children[:1]):  # the server last, as the others take their leave of it
            for child in group:
                assert child.process.stdin
                child.process.stdin.close()
            for child in group:
                _reap(child.process)


def _reap(process: subprocess.Popen[bytes]) -> None:
    with process:
        try:
            process.wait(supervision.GRACE_S)
        except subprocess.TimeoutExpired:
            process.kill()
