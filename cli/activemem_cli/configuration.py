"""The settings file as a whole: the server's part, the built-in agents' names, and the defaults."""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from activemem import InputError
from activemem.config import AGENTS, OWN_AGENTS, SERVER, Config
from activemem.settings import REQUIRED, Section, Setting, suggest
from activemem_cli import builtin_agents

_SERVER_SETTINGS = ("lease_s", "limits", "retention", "index")
"""The others are options of `serve`."""


def read(path: Path | None) -> Config:
    config, names = Config.read(path), builtin_agents.names()
    if unknown := [name for name in config.table(AGENTS) if name not in names]:
        raise InputError(
            f"{config.path}: there is no built-in agent {unknown[0]}; {suggest(unknown[0], names).removesuffix('?')}; "
            f"or, if it is yours, write [{OWN_AGENTS}.{unknown[0]}]"
        )
    return config


def server_section() -> Section:
    from activemem_server.settings import Settings

    members = Section.of(Settings).members
    return Section(dict, {name: members[name] for name in _SERVER_SETTINGS})


def server_settings(config: Config) -> dict[str, Any]:
    with config.named_in_errors():
        return server_section().values(config.table(SERVER), SERVER)


def check(config: Config) -> None:
    """All but users' agents, which only their own programs know."""
    if config.table(SERVER):
        server_settings(config)
    with config.named_in_errors():
        for name, given in config.table(AGENTS).items():
            Section.of(builtin_agents.load(name)).flattened().build(given, f"{AGENTS}.{name}")


def defaults(section: Section, table: str) -> Iterator[str]:
    """Lines of TOML. The values are commented out, so that a saved copy follows later changes to the defaults."""
    yield from ("", *_comment(section.meaning), f"[{table}]")
    for name, member in section.members.items():
        if isinstance(member, Setting):
            yield from _comment(member.meaning)
            unset = member.default is REQUIRED or member.default is None
            value = "" if unset else member.adapter.dump_python(member.default, mode="json")
            yield f"# {name} = {'...' if unset else json.dumps(value, ensure_ascii=False)}"
    for name, member in section.members.items():
        if isinstance(member, Section):
            yield from defaults(member, f"{table}.{name}")


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 120, initial_indent="## ", subsequent_indent="## ")
