"""Users' agents, each given as `FILE.py` or `FILE.py:CLASS`."""

import importlib.util
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from activemem import Agent, InputError
from activemem.launching import Launch, Runnable, has_settings, instead_of_run, prepare

_FILE = re.compile(r"(.+\.py)(?::(\w+))?")


class _Argv(list[str]):
    """Notes whether the program has looked past its own name."""

    was_read = False

    def __getitem__(self, index: Any) -> Any:
        self.was_read |= index != 0
        return super().__getitem__(index)


def is_file(name: str) -> bool:
    return bool(_FILE.fullmatch(name))


def load(name: str, flags: Sequence[str], options: Sequence[str], then: Callable[[Launch], None]) -> None:
    """Run the program, and call `then` in place of its `run()`, so that whatever it opened round that is still open.
    If it has no `run()`, that is called when it ends."""
    parts = _FILE.fullmatch(name)
    assert parts
    path, wanted, reached = Path(parts[1]), parts[2], False
    argv = _Argv([str(path), *flags])

    def launch(agent: Runnable | None, cameras: Sequence[str] = (), arguments: Sequence[str] | None = None) -> None:
        nonlocal reached
        reached = True
        instead_of_run.set(None)
        if agent is None or wanted not in (None, (agent if isinstance(agent, type) else type(agent)).__name__):
            agent = _agent_in(module, path, wanted)
        if arguments is None:
            arguments = () if argv.was_read and not has_settings(agent) else flags
        then(prepare(agent, [*arguments, *options], cameras=cameras, program=f"activemem agent {name}"))

    if not path.is_file():
        raise InputError(f"there is no file {path}")
    spec = importlib.util.spec_from_file_location(path.stem if path.stem not in sys.modules else f"_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.resolve().parent))
    sys.argv = argv
    instead_of_run.set(launch)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        if reached:
            raise
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == spec.origin]
        raise InputError(f"{path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from None
    finally:
        instead_of_run.set(None)
    if not reached:
        launch(None)


def _agent_in(module: ModuleType, path: Path, wanted: str | None) -> type[Agent]:
    kinds = {name: each for name, each in vars(module).items() if isinstance(each, type) and issubclass(each, Agent)}
    if wanted in kinds:
        return kinds[wanted]
    own = {each: name for name, each in kinds.items() if each.__module__ == module.__name__}
    names = [name for each, name in own.items() if not own.keys() & each.__subclasses__()]
    if not names:
        raise InputError(f"{path} has no agent: write `class MyAgent(activemem.Agent)` in it")
    if wanted:
        raise InputError(f"{path} has no agent {wanted}: choose from {', '.join(names)}")
    if len(names) > 1:
        raise InputError(f"{path} has several agents, {', '.join(names)}: choose one, as in {path}:{names[0]}")
    return kinds[names[0]]
