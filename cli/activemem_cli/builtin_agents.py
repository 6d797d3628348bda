"""The built-in agents: each folder that has an `agent.py`."""

import importlib
import inspect
from collections.abc import Sequence
from pathlib import Path

import activemem_agents
from activemem import Agent, InputError

OPTIONAL = ("crowd", "forwarding", "fusion", "outside-in", "speech")
"""These run only when asked for, so that they cost other users nothing."""

TOGETHER = (
    ("candidates", "learning", "recognition", "search"),
    ("anchoring", "context", "mosaicing", "pose", "teaching", "tracking"),
)
"""Those that share a process under `up`. The first use the same networks, and the others' Python would delay them."""


def names() -> list[str]:
    return sorted(
        path.parent.name.replace("_", "-") for path in Path(activemem_agents.__file__).parent.glob("*/agent.py")
    )


def _known(name: str) -> str:
    if name not in names():
        raise InputError(f"there is no agent {name!r}: choose from {', '.join(names())}, or name your FILE.py")
    return name


def listed(given: Sequence[str]) -> list[str]:
    """Each entry may name several agents, with commas."""
    return sorted({_known(name.strip()) for each in given for name in each.split(",")})


def choose(extra: Sequence[str] = (), without: Sequence[str] = ()) -> list[str]:
    """The agents that run by default, with some added and some left out."""
    added, left_out = listed(extra), listed(without)
    return [name for name in names() if (name not in OPTIONAL or name in added) and name not in left_out]


def by_process(agents: Sequence[str]) -> list[list[str]]:
    shared = [[name for name in agents if name in group] for group in TOGETHER]
    alone = [[name] for name in agents if not any(name in group for group in TOGETHER)]
    return [*filter(None, shared), *alone]


def load(name: str) -> type[Agent]:
    module = importlib.import_module(f"activemem_agents.{_known(name).replace('-', '_')}.agent")
    return next(
        member
        for _, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, Agent) and member.__module__ == module.__name__
    )
