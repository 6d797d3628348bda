import asyncio
import socket
import time
from typing import Annotated

import typer

from activemem import ActiveMemError, Memory, NotSettled
from activemem_cli.terminal import JsonOption, print_json, print_table, say
from activemem_schemas.wire import Status

app = typer.Typer()


@app.command()
def status(
    wait: Annotated[
        float | None,
        typer.Option(min=0, metavar="SECONDS", help="Exit with 0 once all agents run and are caught up, else with 1."),
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="A health check: exit with 1 unless it is alive on this host.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Show the server, its index, and the agents with their lag."""
    deadline = time.monotonic() + (wait or 0)

    async def ask() -> None:
        async with Memory.connect(wait_s=wait or 0) as memory:
            found = await memory.status(wait_s=deadline - time.monotonic())
            if json:
                print_json(found.model_dump(mode="json"))
            else:
                _show(found, memory.url)
            here = [
                a for a in found.agents if (a.name, a.host) == (agent, socket.gethostname()) and a.state != "missing"
            ]
            if agent and not here:
                raise ActiveMemError(f"no {agent} agent is running on this host")
            if wait is not None and not found.settled:
                raise NotSettled(found, wait)

    asyncio.run(ask())


def _show(found: Status, url: str) -> None:
    say(f"activemem {found.version} at {url}: {found.documents} documents, revision {found.revision}")
    say(f"Index: {found.index.state}, {found.index.lag} behind. {found.index.detail}".strip())
    if not found.agents:
        say("No agent is running.")
        return
    rows = [
        (a.name, a.state, a.host, ",".join(a.cameras) or "all", f"{a.rate_hz:.1f}", a.lag, a.last_error or "")
        for a in found.agents
    ]
    print_table(("AGENT", "STATE", "HOST", "CAMERAS", "EVENTS/S", "LAG", "LAST ERROR"), rows)
