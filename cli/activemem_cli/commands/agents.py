"""Running agents, and their settings."""

import logging
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from activemem import InputError
from activemem.config import AGENTS, OWN_AGENTS, SERVER
from activemem.launching import Launch, prepare, run_launches
from activemem.settings import Section
from activemem_cli import builtin_agents, configuration, hosting, own_agents, supervision
from activemem_cli.terminal import say

app = typer.Typer()

_HEADER = f"""\
## activemem's settings, with their defaults. To change one, remove the # before it.
## Name this file with --config, or in ACTIVEMEM_CONFIG. An agent of your own has the table [{OWN_AGENTS}.NAME]."""


@app.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
def agent(
    context: typer.Context,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="AGENT",
            help="Built-in agents, as in `anchoring`, or your own, as in `finder.py` or `agents.py:Finder`. "
            "One agent may be followed by its settings, as in `--label cup`.",
        ),
    ] = None,
    camera: Annotated[list[str] | None, typer.Option(help="Serve only this camera; may be repeated.")] = None,
    config: hosting.ConfigOption = None,
    wait: Annotated[bool, typer.Option("--wait", help="If the server is not there yet, wait for it.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Only check the settings, and print the names.")] = False,
    threads: Annotated[bool, typer.Option("--threads", hidden=True, help="As `up` runs built-in agents.")] = False,
    help: Annotated[bool, typer.Option("--help", help="Show this message, or one agent's settings.")] = False,
) -> None:
    """Run agents on this machine. A second copy of one stands by, and takes over if the first is lost."""
    names = list(takewhile(lambda word: not word.startswith("-"), words or ()))
    flags = (words or [])[len(names) :]
    files = list(dict.fromkeys(filter(own_agents.is_file, names)))
    built_in = builtin_agents.listed([name for name in names if name not in files])
    if help and len(files) + len(built_in) != 1:
        print(context.get_help())
        return
    if not names:
        raise InputError(f"first name an agent: a file of yours, or one of {', '.join(builtin_agents.names())}")
    if flags and len(files) + len(built_in) > 1:
        raise InputError(f"a setting such as {flags[0]} goes with one agent; for several, use --config")
    options = [f"--camera={each}" for each in camera or ()] + [f"--config={config}"] * bool(config) + ["--help"] * help
    if supervision.supervised:  # `up` speaks for all of them
        logging.getLogger("activemem.runner").setLevel(logging.WARNING)
    if built_in or not config or config.suffix == ".toml":  # else it may be meant for a user's setting of that name
        configuration.read(config)

    def go_on(launches: list[Launch], waiting: list[str]) -> None:
        if waiting:
            own_agents.load(waiting[0], flags, options, lambda launch: go_on([*launches, launch], waiting[1:]))
        elif check:
            print(f"Ready to run: {', '.join(launch.agent.name for launch in launches)}", flush=True)
        elif threads:
            from activemem_cli.agent_threads import run_in_threads

            run_in_threads(launches)
        else:
            run_launches([launch._replace(wait_s=float("inf") if wait else 0) for launch in launches])

    arguments = [*flags, *options]
    kinds = map(builtin_agents.load, built_in)
    go_on([prepare(kind, arguments, table=AGENTS, program=f"activemem agent {kind.name}") for kind in kinds], files)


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
