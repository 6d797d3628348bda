import asyncio
import signal
import sys
import time
from typing import Annotated

import typer

from activemem import DEFAULT_PORT, Memory, NotSettled
from activemem_cli import hosting
from activemem_cli.sign_in import offer_console
from activemem_cli.system import System
from activemem_cli.terminal import note

app = typer.Typer()

_AGENTS_START_S = 300


@app.command()
def up(
    data: hosting.DataOption = hosting.DEFAULT_DATA,
    port: hosting.PortOption = DEFAULT_PORT,
    camera: Annotated[str | None, typer.Option(metavar="SOURCE", help="Also publish this, as `camera` does.")] = None,
    extra: Annotated[list[str] | None, typer.Option("--with", metavar="AGENT", help="Add an optional agent.")] = None,
    without: Annotated[list[str] | None, typer.Option(metavar="AGENT", help="Leave an agent out.")] = None,
    lan: hosting.LanOption = False,
    host: hosting.HostOption = None,
    certificate: hosting.CertificateOption = None,
    key: hosting.KeyOption = None,
) -> None:
    """Run the server and the agents until Ctrl-C."""
    from activemem_agents import catalogue

    agents = catalogue.choose(extra or (), without or ())
    if camera is not None:
        _check(camera)
    given = {"host": host, "certificate": certificate, "key": key}
    options = ["--lan"] * lan + [f"--{name}={value}" for name, value in given.items() if value]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with System(data, port=port, token=hosting.owner_token(), agents=agents, server_options=options) as system:
        if not hosting.given_token():
            hosting.save_profile(system.profile)
        note(f"The memory in {data} is at {system.profile.url}. Ctrl-C ends it.")
        note(f"Agents: {', '.join(agents) or 'none'}." + (" Let a device in with `activemem invite NAME`." * lan))
        asyncio.run(_greet(system, await_agents=camera is not None))
        if camera is not None and system.start("the camera", ["camera", "--", camera], restarts=False).wait():
            note("The camera has failed. The memory stays up: try another with `activemem camera SOURCE`.")
        while True:
            time.sleep(60)


def _check(camera: str) -> None:
    """A mistake is reported before anything has been started. A stream is left alone: it may take one viewer only."""
    from activemem_agents.camera.live import Address
    from activemem_agents.camera.source import Source

    if not ((address := Address.parse(camera)) and address.is_url):
        with Source(camera):
            pass


async def _greet(system: System, *, await_agents: bool) -> None:
    async with Memory.connect(profile=system.profile) as memory:
        await offer_console(memory)
        if await_agents:  # or they would miss the start of a video
            try:
                await memory.settled(_AGENTS_START_S)
            except NotSettled as error:
                note(f"Starting the camera, although {error}")
