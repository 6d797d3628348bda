"""From an agent's class, a command line and the settings file to a running agent."""

import argparse
import inspect
import math
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn, get_origin

from activemem._base_agent import BaseAgent
from activemem._lease_holder import runner_log
from activemem._runner import Launch, Runnable, instead_of_run, run_launches
from activemem.config import AGENTS, OWN_AGENTS, VARIABLE, Config
from activemem.settings import REQUIRED, Flag, Section, Setting, flag, suggest
from activemem_schemas.errors import ActiveMemError, InputError

__all__ = ["Launch", "Runnable", "instead_of_run", "prepare", "reads_its_own_arguments", "run_launches", "run_program"]

_OWN_ARGUMENTS = re.compile(
    r"\b(argv|parse_args)\b|^\s*(import|from) (argparse|optparse|click|typer|fire|docopt|absl|hydra|tyro|rclpy)\b", re.M
)
_OPTIONS: dict[str, dict[str, Any]] = {
    "--camera": {"action": "append", "metavar": "NAME", "help": "Serve only this camera; may be repeated."},
    "--config": {"type": Path, "metavar": "FILE", "help": f"The settings file. By default, ${VARIABLE}."},
    "--wait": {"action": "store_true", "help": "If the server is not there yet, wait for it."},
}
"""An agent's own setting of one of these names takes its place."""


def run_program(agent: Runnable, *, cameras: Sequence[str] = ()) -> None:
    if host := instead_of_run.get():
        return host(agent, cameras)
    try:
        arguments = sys.argv[1:] if _takes_the_command_line(agent) else []
        run_launches([prepare(agent, arguments, cameras=cameras)])
    except ActiveMemError as error:
        raise SystemExit(f"{agent.name}: {error}") from None
    return None


def _takes_the_command_line(agent: Runnable) -> bool:
    """If it could not run without; or if it has settings, and is the program, which has no other use for them."""
    section = _section(agent)
    is_the_program = agent.__module__ == "__main__" and not reads_its_own_arguments(sys.modules["__main__"])
    return section.required or (bool(section.members) and is_the_program)


def reads_its_own_arguments(program: Any) -> bool:
    with suppress(OSError, TypeError):  # it has no file, as a notebook has none
        return bool(_OWN_ARGUMENTS.search(inspect.getsource(program)))
    return True


def _section(agent: Runnable) -> Section:
    """An instance has had its settings."""
    return Section.of(agent).flattened() if isinstance(agent, type) else Section(lambda: agent, {})


def prepare(
    agent: Runnable,
    arguments: Sequence[str],
    *,
    cameras: Sequence[str] = (),
    table: str = OWN_AGENTS,
    program: str | None = None,
) -> Launch:
    """A flag wins over the file. With `--help` it prints the settings, and exits."""
    section = _section(agent)
    options, flags = _parse(agent, section, arguments, program)
    config = Config.read(options.get("--config"))
    where, given = f"{table}.{agent.name}", config.table(table).get(agent.name, {})
    if table == OWN_AGENTS and agent.name not in config.table(table):
        near = [f"{table}.{name}" for name in get_close_matches(agent.name, config.table(table), cutoff=0.8)]
        for other in near + [f"{AGENTS}.{agent.name}"] * (agent.name in config.table(AGENTS)):
            runner_log.warning("%s: this agent reads [%s], not [%s]", config.path, where, other)
    with config.named_in_errors():
        if given and not isinstance(agent, type):
            raise InputError(f"[{where}] is of no use, as {_made_already(agent)}")
        for path, value in flags.items():
            given = _with(given, path, Flag(flag(path), value))
        if given != {} or section.required:
            agent = section.build(given, where)
    return Launch(agent, options.get("--camera", cameras), math.inf if options.get("--wait") else 0)


def _made_already(agent: BaseAgent) -> str:
    return f"the program makes the agent itself: end it with `{type(agent).__name__}.run()`, on the class"


def _with(table: Any, path: Sequence[str], value: Flag) -> Any:
    if not path:
        return value
    return {**table, path[0]: _with(table.get(path[0], {}), path[1:], value)} if isinstance(table, Mapping) else table


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def _parse(
    agent: Runnable, section: Section, arguments: Sequence[str], program: str | None
) -> tuple[dict[str, Any], dict[tuple[str, ...], object]]:
    """The options by their flags, and the settings by their paths."""
    about = (vars(agent if isinstance(agent, type) else type(agent)).get("__doc__") or "").replace("%", "%%")
    parser = _Parser(program, "%(prog)s [options]", about, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    group = parser.add_argument_group("settings", conflict_handler="resolve")
    paths = {flag(path): path for path, _ in section.settings()}
    for path, setting in section.settings():
        group.add_argument(flag(path), dest=flag(path), **_how_to_read(setting))
    for name in sorted(_OPTIONS.keys() - paths.keys()):
        parser.add_argument(name, dest=name, **_OPTIONS[name])
    found, unknown = parser.parse_known_args(arguments)
    if unknown:
        name = unknown[0].partition("=")[0]
        advice = suggest(name, paths | _OPTIONS) if isinstance(agent, type) else _made_already(agent)
        raise InputError(f"there is no setting {name}; {advice}")
    given = vars(found)
    return {n: v for n, v in given.items() if n not in paths}, {paths[n]: v for n, v in given.items() if n in paths}


def _how_to_read(setting: Setting) -> dict[str, Any]:
    usual = "Required." if setting.default is REQUIRED else f"Default: {setting.default!r}."
    how: dict[str, Any] = {"help": f"{setting.meaning} {usual}".strip().replace("%", "%%")}
    kind = get_origin(setting.kind) or setting.kind
    if kind is bool:
        return how | {"action": argparse.BooleanOptionalAction}
    if isinstance(kind, type) and issubclass(kind, Collection) and not issubclass(kind, str | bytes | Mapping):
        return how | {"action": "extend", "nargs": "*", "metavar": "VALUE"}
    return how | {"metavar": {int: "N", float: "X", Path: "PATH"}.get(kind, "TEXT")}
