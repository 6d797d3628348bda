"""The class that an agent's author derives from."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

from activemem._base_agent import BaseAgent
from activemem.launching import run_program


class _Run(Protocol):
    def __call__(self, *, cameras: Sequence[str] = (), arguments: Sequence[str] | None = None) -> None: ...


class _OnClassOrInstance:
    def __get__(self, instance: "Agent | None", kind: "type[Agent]") -> _Run:
        return partial(run_program, kind if instance is None else instance)


class Agent(BaseAgent):
    """Subclass it, mark methods with `@on`, and call `run()` on the class or on an instance.

    Its handlers run one at a time. Hand long computations to `asyncio.to_thread`, so that heartbeats go on.
    Each time that it gains the lease, `start` is called: on a new instance of a class, or on the same instance.
    """

    run = _OnClassOrInstance()
    """Serve until Ctrl-C or SIGTERM, finding the memory as `Memory.connect` does.

    On a class, the constructor's parameters are taken from the command line and from the settings file.
    A program that has flags of its own passes the agent's share as `arguments`.
    """
