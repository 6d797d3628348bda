import signal
import sys
import time
from typing import Annotated

import typer

from activemem import DEFAULT_PORT
from activemem_cli import hosting
from activemem_cli.system import System
from activemem_cli.terminal import note

app = typer.Typer()


@app.command()
def up(
    data: hosting.DataOption = hosting.DEFAULT_DATA,
    port: hosting.PortOption = DEFAULT_PORT,
    camera: Annotated[str | None, typer.Option(metavar="SOURCE", help="Also publish this, as `camera` does.")] = None,
    extra: Annotated[list[str] | None, typer.Option("--with", metavar="AGENT", help="Add an optional agent.")] = None,
    without: Annotated[list[str] | None, typer.Option(metavar="AGENT", help="Leave an agent out.")] = None,
) -> None:
    """Run the server and the agents until Ctrl-C."""
    from activemem_agents import catalogue

    agents = catalogue.choose(extra or (), without or ())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with System(data, port=port, token=hosting.owner_token(), agents=agents) as system:
        if not hosting.given_token():
            hosting.save_profile(system.profile)
        note(f"The memory in {data} is at {system.profile.url}, with the agents {', '.join(agents)}. Ctrl-C ends it.")
        while True:
            time.sleep(1)
