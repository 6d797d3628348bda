"""From an agent's class, a command line and the settings file to a running agent."""

import argparse
import math
import sys
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn, get_origin

from activemem._base_agent import BaseAgent
from activemem._lease_holder import runner_log
from activemem._runner import Launch, Runnable, instead_of_run, log_to_stderr, run_launches
from activemem.config import AGENTS, OWN_AGENTS, VARIABLE, Config
from activemem.settings import REQUIRED, Flag, Section, Setting, flag, suggest
from activemem_schemas.errors import ActiveMemError, InputError

__all__ = [
    "Launch",
    "Runnable",
    "has_settings",
    "instead_of_run",
    "log_to_stderr",
    "prepare",
    "run_launches",
    "run_program",
]

_OPTIONS: dict[str, dict[str, Any]] = {
    "--camera": {"action": "append", "metavar": "NAME", "help": "Serve only this camera; may be repeated."},
    "--config": {"type": Path, "metavar": "FILE", "help": f"The settings file. By default, ${VARIABLE}."},
    "--wait": {"action": "store_true", "help": "If the server is not there yet, wait for it."},
}
"""An agent's own setting of one of these names takes its place."""


def run_program(agent: Runnable, *, cameras: Sequence[str] = (), arguments: Sequence[str] | None = None) -> None:
    if host := instead_of_run.get():
        return host(agent, cameras, arguments)
    try:
        # With no setting that must be given, the command line may as well be meant for the program's own parser.
        shared = arguments is None and not _section(agent).required
        run_launches([prepare(agent, sys.argv[1:] if arguments is None else arguments, cameras=cameras, shared=shared)])
    except ActiveMemError as error:
        raise SystemExit(f"{agent.name}: {error}") from None
    return None


def has_settings(agent: Runnable) -> bool:
    return bool(_section(agent).members)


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
    shared: bool = False,
) -> Launch:
    """A flag wins over the file. With `--help` it prints the settings, and exits.

    `shared` says that the program may have read the arguments itself, so that they need not be the agent's.
    """
    section = _section(agent)
    parser = _Parser(agent, section, program)
    options = parser.read_if_own(arguments) if shared else parser.read(arguments)
    flags = {path: options.pop(name) for name, path in parser.paths.items() if name in options}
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
    """Reads an agent's settings, and the options that all agents have."""

    def __init__(self, agent: Runnable, section: Section, program: str | None) -> None:
        about = (vars(agent if isinstance(agent, type) else type(agent)).get("__doc__") or "").replace("%", "%%")
        super().__init__(program, "%(prog)s [options]", about, allow_abbrev=False, argument_default=argparse.SUPPRESS)
        group = self.add_argument_group("settings", conflict_handler="resolve")
        self._agent, self.paths = agent, {flag(path): path for path, _ in section.settings()}
        for path, setting in section.settings():
            group.add_argument(flag(path), dest=flag(path), **_how_to_read(setting))
        for name in sorted(_OPTIONS.keys() - self.paths.keys()):
            self.add_argument(name, dest=name, **_OPTIONS[name])

    def error(self, message: str) -> NoReturn:
        raise InputError(message)

    def read(self, arguments: Sequence[str]) -> dict[str, Any]:
        """The values by their flags."""
        found, unknown = self.parse_known_args(arguments)
        if unknown:
            name, agent = unknown[0].partition("=")[0], self._agent
            advice = suggest(name, self.paths | _OPTIONS) if isinstance(agent, type) else _made_already(agent)
            raise InputError(f"there is no setting {name}; {advice}")
        return vars(found)

    def read_if_own(self, arguments: Sequence[str]) -> dict[str, Any]:
        """All of a command line that may be the program's, or none of it. A misspelt setting is still refused."""
        try:
            if arguments and not self.paths:
                raise InputError("it has no setting to be given")
            found = self.read(arguments)
            if "--config" in found.keys() - self.paths.keys() and found["--config"].suffix != ".toml":
                raise InputError("--config does not name a .toml file")
            return found
        except InputError as error:
            known = {name.lstrip("-") for name in self.paths}
            others = {word.partition("=")[0].lstrip("-") for word in arguments if word.startswith("-")} - known
            if any(get_close_matches(name, known, 1, 0.8) for name in others - {f"no-{each}" for each in known}):
                raise
            runner_log.warning("%s leaves the command line to its program, as %s", self._agent.name, error)
            return {}


def _how_to_read(setting: Setting) -> dict[str, Any]:
    usual = "Required." if setting.default is REQUIRED else f"Default: {setting.default!r}."
    how: dict[str, Any] = {"help": f"{setting.meaning} {usual}".strip().replace("%", "%%")}
    kind = get_origin(setting.kind) or setting.kind
    if kind is bool:
        return how | {"action": argparse.BooleanOptionalAction}
    if isinstance(kind, type) and issubclass(kind, Collection) and not issubclass(kind, str | bytes | Mapping):
        return how | {"action": "extend", "nargs": "*", "metavar": "VALUE"}
    return how | {"metavar": {int: "N", float: "X", Path: "PATH"}.get(kind, "TEXT")}
