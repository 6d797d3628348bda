import logging
import math
from typing import Annotated

import typer

from activemem import run_until_signalled
from activemem_cli import supervision

app = typer.Typer()


@app.command()
def agent(
    names: Annotated[list[str], typer.Argument(metavar="NAME", help="Built-in agents, as in `anchoring`.")],
    camera: Annotated[list[str] | None, typer.Option(help="Serve only this camera; may be repeated.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="If the server is not there yet, wait for it.")] = False,
) -> None:
    """Run agents on this machine. A second copy of one stands by, and takes over if the first is lost."""
    from activemem_cli import builtin_agents

    kinds = [builtin_agents.load(name) for name in builtin_agents.listed(names)]
    if supervision.supervised:  # `up` speaks for all of them
        logging.getLogger("activemem.runner").setLevel(logging.WARNING)
    run_until_signalled(kinds, camera or (), math.inf if wait else 0)
