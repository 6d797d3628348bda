import socket
import time
from typing import Annotated

import typer

from activemem import ActiveMemError, NotSettled
from activemem_cli.terminal import JsonOption, connect, print_json, print_table, say
from activemem_schemas.wire import AgentStatus, DeadLetterStatus, Status, agent_title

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
    """Show the server, its index, and the agents with their lag, and the events that they could not deal with."""
    deadline = time.monotonic() + (wait or 0)
    memory = connect(wait_s=wait or 0)
    found = memory.status(wait_s=deadline - time.monotonic())
    if json:
        print_json(found.model_dump(mode="json"))
    else:
        _show(found, memory.url)
    if agent and agent not in {a.name for a in found.agents if a.host == socket.gethostname() and a.state != "missing"}:
        raise ActiveMemError(f"no {agent} agent is running on this host")
    if wait is not None and not found.settled:
        raise NotSettled(found, wait)


def _show(found: Status, url: str) -> None:
    say(f"activemem {found.version} at {url}: {found.documents} documents, revision {found.revision}")
    say(f"Index: {found.index.state}, {found.index.lag} behind. {found.index.detail}".strip())
    if found.servers:
        say(f"Servers seen in the last week: {', '.join(found.servers)}")
    for warning in found.warnings:
        say(warning)
    header = "AGENT", "STATE", "HOST", "CAMERAS", "EVENTS/S", "LAG", "GAPS", "PROVIDES", "LAST ERROR"
    print_table(header, map(_agent_row, found.agents), "No agent is running.")
    if shed := [f"{agent_title(a.name, a.variant)} ({', '.join(a.shedding)})" for a in found.agents if a.shedding]:
        say(f"\nOverloaded, and shedding work: {'; '.join(shed)}.")
    if found.dead_letters:
        say(f"\nDead letters: {found.dead_letter_count:,}. `activemem dead-letters` lists, replays and discards them.")
        print_table(("ID", "AGENT", "EVENT", "ERROR"), map(_letter_row, found.dead_letters))


def _agent_row(agent: AgentStatus) -> tuple[object, ...]:
    title, cameras = agent_title(agent.name, agent.variant), ",".join(agent.cameras) or "all"
    load = f"{agent.rate_hz:.1f}", agent.lag, agent.gaps
    return title, agent.state, agent.host, cameras, *load, ",".join(agent.provides), agent.last_error or ""


def _letter_row(letter: DeadLetterStatus) -> tuple[object, ...]:
    event = f"{letter.action} {letter.kind} {letter.document}" if letter.document else "gap"
    return letter.id, agent_title(letter.agent, letter.variant), event, letter.error
