"""A server and its agents, in child processes that are started again if they die."""

import json
import math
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
from activemem_cli import builtin_agents, hosting, supervision
from activemem_cli.terminal import note
from activemem_schemas.invitation import read_certificate

COMMAND = (sys.executable, "-P", "-m", "activemem_cli")
_WATCH_S = 0.2
_RELAPSE_S = 600.0
"""Agents whose process ends twice within this time get one each, so that a faulty one ends no other again."""
_THREADS = "--threads"
_MALLOC = {"MALLOC_ARENA_MAX": "2"}
"""Or glibc gives each thread a heap, which grows to the most that the thread ever needed."""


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
    agents: Sequence[str] = ()
    """Those that share it."""
    pauses: supervision.Pauses = field(default_factory=supervision.Pauses)
    due_at: float | None = None
    ended_at: float = -math.inf
    silent_s: float | None = None
    """Since its last beat, if it has had one."""

    def listen(self) -> None:
        assert self.process.stdout
        self.silent_s, pipe = None, os.dup(self.process.stdout.fileno())

        def hear() -> None:
            while os.read(pipe, 4096):
                self.silent_s = 0
            os.close(pipe)

        threading.Thread(target=hear, daemon=True).start()


class System:
    """`with System(data, port=..., token=..., agents=...) as system`; then `Memory.connect(profile=system.profile)`.

    Entering returns once the server takes writes. `Memory.settled` then waits for the agents.
    Built-in agents share processes, unless they are to be `separate`.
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
        separate: bool = False,
        server_options: Sequence[str] = (),
        storage: Mapping[str, str] | None = None,
    ) -> None:
        self._storage = storage
        self._groups = [[name] for name in agents] if separate else builtin_agents.by_process(agents)
        self._own_agents = own_agents or {}
        self._serve = ["serve", "--data", str(data), "--port", str(port), *server_options]
        self._serve += [f"--expect={agent}" for agent in (*agents, *self._own_agents)]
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
            for group in self._groups:
                self._start_agents(group)
            for agent, arguments in self._own_agents.items():
                self.start(f"the {agent} agent", ["agent", "--wait", *arguments])
            self._watcher.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def _start_agents(self, names: Sequence[str]) -> None:
        if len(names) == 1:
            self.start(f"the {names[0]} agent", ["agent", "--wait", *names])
            return
        arguments = ["agent", _THREADS, *names]
        child = _Child(f"the process of {', '.join(names)}", arguments, self._spawn(arguments, {}), True, {}, names)
        self._children.append(child)
        child.listen()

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
        child = _Child(name, list(arguments), self._spawn(arguments, secrets), restarts, secrets)
        self._children.append(child)
        return child.process

    def _spawn(self, arguments: Sequence[str], secrets: Mapping[str, str]) -> subprocess.Popen[bytes]:
        # In a session of its own, so that Ctrl-C reaches this process alone, which ends them in order.
        return subprocess.Popen(
            [*COMMAND, *arguments],
            env={**_MALLOC, **self.environment, **secrets, supervision.VARIABLE: "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if arguments[0] == "serve" or _THREADS in arguments[:2] else None,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def _watch(self) -> None:
        while not self._ending.wait(_WATCH_S):
            for child in list(self._children):
                if child.restarts and child.process.poll() is not None:
                    self._revive(child)
                elif child.silent_s is not None:
                    child.silent_s += _WATCH_S  # a clock would also count a laptop's sleep
                    if child.silent_s > supervision.STUCK_S:
                        note(f"{child.name} has been stuck for {supervision.STUCK_S:g} s")
                        child.silent_s = None
                        child.process.kill()

    def _revive(self, child: _Child) -> None:
        now, ended = time.monotonic(), f"{child.name} ended with status {child.process.returncode}"
        if child.due_at is None and child.agents and now - child.ended_at < _RELAPSE_S:
            note(f"{ended}, not for the first time; giving each of them a process")
            _reap(child.process)
            self._children.remove(child)
            for name in child.agents:
                self._start_agents([name])
        elif child.due_at is None:
            pause_s = child.pauses.after_failure()
            child.ended_at, child.due_at = now, now + pause_s
            note(f"{ended}; starting it again in {pause_s:g} s")
        elif now >= child.due_at:
            _reap(child.process)
            child.process, child.due_at = self._spawn(child.arguments, child.secrets), None
            if child.agents:
                child.listen()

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
