import asyncio
import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from activemem import DEFAULT_PORT, Memory, NotSettled
from activemem_cli import hosting
from activemem_cli.sign_in import offer_console
from activemem_cli.sources import SOURCE_HELP
from activemem_cli.system import System
from activemem_cli.terminal import note

app = typer.Typer()

_AGENTS_START_S = 300


@app.command()
def up(
    data: hosting.DataOption = hosting.DEFAULT_DATA,
    port: hosting.PortOption = DEFAULT_PORT,
    camera: Annotated[str | None, typer.Option(metavar="SOURCE", help=f"Also publish this. {SOURCE_HELP}")] = None,
    extra: Annotated[list[str] | None, typer.Option("--with", metavar="AGENT", help="Add an optional agent.")] = None,
    without: Annotated[list[str] | None, typer.Option(metavar="AGENT", help="Leave an agent out.")] = None,
    lan: hosting.LanOption = False,
    host: hosting.HostOption = None,
    certificate: hosting.CertificateOption = None,
    key: hosting.KeyOption = None,
) -> None:
    """Run the server and the agents until Ctrl-C."""
    from activemem_cli import builtin_agents

    agents = builtin_agents.choose(extra or (), without or ())
    source, secrets = (None, {}) if camera is None else _checked(camera)
    given = {"host": host, "certificate": certificate, "key": key}
    options = ["--lan"] * lan + [f"--{name}={value}" for name, value in given.items() if value]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with System(data, port=port, token=hosting.owner_token(), agents=agents, server_options=options) as system:
        if not hosting.given_token():
            hosting.save_profile(system.profile)
        note(f"The memory in {data} is at {system.profile.url}. Ctrl-C ends it.")
        note(f"Agents: {', '.join(agents) or 'none'}." + (" Let a device in with `activemem invite NAME`." * lan))
        asyncio.run(_greet(system, source))
        if source is not None:
            publisher = system.start("the camera", ["camera", "--", source], restarts=False, secrets=secrets)
            if publisher.wait():
                note("The camera has failed. The memory stays up: try another with `activemem camera SOURCE`.")
        while True:
            time.sleep(60)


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


async def _greet(system: System, source: str | None) -> None:
    async with Memory.connect(profile=system.profile) as memory:
        await offer_console(memory)
        if source is not None:
            note("The camera starts once the agents are ready.")
            await _await_agents(memory, is_file=Path(source).is_file() or Path(source).is_dir())


async def _await_agents(memory: Memory, *, is_file: bool) -> None:
    """Or they would miss the start of a video. Only a file, which is seen once, is held back for learning's backlog."""
    deadline = time.monotonic() + _AGENTS_START_S
    while not (status := await memory.status(wait_s=1)).settled:
        behind = {(agent.name, agent.state) for agent in status.agents if not agent.caught_up}
        if behind == {("learning", "running")} and not is_file:
            return
        if time.monotonic() > deadline:
            note(f"Starting the camera, although {NotSettled(status, _AGENTS_START_S)}")
            return
