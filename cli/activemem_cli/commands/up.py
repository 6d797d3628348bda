import math
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from activemem import DEFAULT_PORT, BlockingMemory, InputError, NotSettled, ObjectModel
from activemem.config import AGENTS, OWN_AGENTS, VARIABLE
from activemem.launching import prepare
from activemem_cli import builtin_agents, configuration, hosting, own_agents
from activemem_cli.sign_in import offer_console
from activemem_cli.source_options import SOURCE_HELP
from activemem_cli.system import COMMAND, System
from activemem_cli.terminal import note

app = typer.Typer()

_AGENTS_START_S = 300


@app.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
def up(
    context: typer.Context,
    data: hosting.DataOption = hosting.DEFAULT_DATA,
    port: hosting.PortOption = DEFAULT_PORT,
    camera: Annotated[str | None, typer.Option(metavar="SOURCE", help=f"Also publish this. {SOURCE_HELP}")] = None,
    extra: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="AGENT", help="Add an optional agent; or your FILE.py, whose flags may follow."),
    ] = None,
    without: Annotated[list[str] | None, typer.Option(metavar="AGENT", help="Leave an agent out.")] = None,
    separate: Annotated[
        bool, typer.Option("--separate", help="Give each agent a process: for many cores, at over twice the RAM.")
    ] = False,
    config: hosting.ConfigOption = None,
    journal: hosting.JournalOption = None,
    blobs: hosting.BlobsOption = None,
    lan: hosting.LanOption = False,
    host: hosting.HostOption = None,
    address: hosting.AddressOption = None,
    certificate: hosting.CertificateOption = None,
    key: hosting.KeyOption = None,
) -> None:
    """Run the server and the agents until Ctrl-C."""
    files = list(dict.fromkeys(filter(own_agents.is_file, extra or ())))
    built_in = builtin_agents.choose([name for name in extra or () if name not in files], without or ())
    if context.args and len(files) != 1:
        context.fail(f"No such option or argument: {context.args[0]}")
    configuration.check(settings := configuration.read(config))
    if config:
        os.environ[VARIABLE] = str(config.resolve())  # for every child
    if "forwarding" in built_in:
        _check_receiver()
    own = _by_name([[file, "--", *context.args] for file in files], built_in)
    for name in settings.table(OWN_AGENTS).keys() - own.keys():
        note(f"No agent here is called {name}, so [{OWN_AGENTS}.{name}] in {settings.path} is not used.")
    source, secrets = (None, {}) if camera is None else _checked(camera)
    given = {"host": host, "address": address, "certificate": certificate, "key": key}
    options = ["--lan"] * lan + [f"--{name}={value}" for name, value in given.items() if value]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    token = hosting.owner_token()
    storage = hosting.storage_variables(journal, blobs)
    with System(
        data,
        port=port,
        token=token,
        agents=built_in,
        own_agents=own,
        separate=separate,
        server_options=options,
        storage=storage,
    ) as system:
        if not hosting.given_token():
            hosting.save_profile(system.profile)
        note(f"The memory in {hosting.place(data, journal)} is at {system.profile.url}. Ctrl-C ends it.")
        invite = hosting.how_to_invite(system.profile.url, system.environment["ACTIVEMEM_CERTIFICATE"])
        note(f"Agents: {', '.join([*built_in, *own]) or 'none'}." + f" {invite}" * lan)
        # Beside a standby, the agents and the camera work for whichever server is active, once there is one.
        with BlockingMemory.connect(profile=system.profile, wait_s=math.inf if journal else 0) as memory:
            offer_console(memory)
            if source is not None:
                note("The camera starts once the agents are ready.")
                _await_agents(memory, is_file=Path(source).is_file() or Path(source).is_dir())
        if source is not None:
            publisher = system.start("the camera", ["camera", "--", source], restarts=False, secrets=secrets)
            if publisher.wait():
                note("The camera has failed. The memory stays up: try another with `activemem camera SOURCE`.")
        while True:
            time.sleep(60)


def _by_name(commands: list[list[str]], built_in: list[str]) -> dict[str, list[str]]:
    """Each is tried in a process of its own, as a program may open a device that only one can hold."""
    found: dict[str, list[str]] = {}
    for arguments in commands:
        check = [*COMMAND, "agent", "--check", *arguments]
        tried = subprocess.run(check, stdout=subprocess.PIPE, encoding="utf-8", errors="replace")
        if tried.returncode:  # it has said why
            raise SystemExit(1)
        if not (ready := re.search(r"Ready to run: (.+)", tried.stdout)):
            raise InputError(f"{arguments[0]} ended before it came to an agent")
        if (name := ready[1]) in (*built_in, *found):
            advice = f"add `--without {name}`, or give" if name in built_in else "give"
            raise InputError(f"two agents are called {name}: {advice} the one in {arguments[0]} another `name`")
        found[name] = arguments
    return found


def _check_receiver() -> None:
    """Or the agent would end, and be started again, for ever. Its secrets are no part of the settings file."""
    from activemem_agents.forwarding.agent import Forwarding
    from activemem_agents.forwarding.settings import Destination

    agent = prepare(Forwarding, [], table=AGENTS).agent
    Destination.of((agent if isinstance(agent, Forwarding) else Forwarding()).settings)


def _checked(camera: str) -> tuple[str, dict[str, str]]:
    """The camera process's source and environment. Mistakes and questions come before anything has been started."""
    from activemem_agents.camera.address import EXPOSED, Address
    from activemem_agents.camera.source import Source, locate

    if isinstance(address := locate(camera), Address) and address.is_url:  # not tried: it may take one viewer only
        if address.exposed:
            note(EXPOSED)
        return "{url}", address.environment
    with Source(camera):
        return camera, {}


def _await_agents(memory: BlockingMemory, *, is_file: bool) -> None:
    """Or they would miss the start of a video. Only a file, which is seen once, is held back for learning's backlog."""
    deadline = time.monotonic() + _AGENTS_START_S
    while not (status := memory.status(wait_s=1)).settled:
        behind = [agent for agent in status.agents if not agent.caught_up]
        if behind and all(each.state == "running" and each.writes(ObjectModel.KIND) for each in behind) and not is_file:
            return
        if time.monotonic() > deadline:
            note(f"Starting the camera, although {NotSettled(status, _AGENTS_START_S)}")
            return
