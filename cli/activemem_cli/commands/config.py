from pathlib import Path
from typing import Annotated

import typer

from activemem import InputError
from activemem.config import AGENTS, OWN_AGENTS, SERVER
from activemem.settings import Section
from activemem_cli import builtin_agents, configuration
from activemem_cli.terminal import say

app = typer.Typer()

_HEADER = f"""\
## activemem's settings, with their defaults. To change one, remove the # before it.
## Name this file with --config, or in ACTIVEMEM_CONFIG. An agent of your own has the table [{OWN_AGENTS}.NAME]."""


@app.command()
def config(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Only these: `server`, or built-in agents.")
    ] = None,
    check: Annotated[Path | None, typer.Option(metavar="FILE", help="Check this settings file instead.")] = None,
) -> None:
    """Print a settings file with every default and its meaning, for `serve`, `up` and `agent`."""
    if check and names:
        raise InputError("--check takes a whole file, and no names")
    if check:
        configuration.check(configuration.read(check))
        say(f"{check} is valid. For an agent of your own: activemem agent FILE.py --config {check} --check")
        return
    agents = builtin_agents.listed([name for name in names if name != SERVER]) if names else builtin_agents.names()
    sections = {SERVER: configuration.server_section()} if not names or SERVER in names else {}
    sections |= {f"{AGENTS}.{name}": Section.of(builtin_agents.load(name)).flattened() for name in agents}
    print(_HEADER)
    for table, section in sections.items():
        print(*configuration.defaults(section, table), sep="\n")
