from typing import Annotated

import typer

from activemem import InputError
from activemem_cli.terminal import JsonOption, print_json, say, with_memory

app = typer.Typer()


@app.command()
def query(
    xquery: Annotated[str, typer.Argument(help="As in 'count($memory/anchor)'; single quotes keep $ from the shell.")],
    var: Annotated[list[str] | None, typer.Option(metavar="NAME=TEXT", help="Bind an external variable.")] = None,
    json: JsonOption = False,
) -> None:
    """Run an XQuery over all lasting documents, and print an item on each line."""
    if unnamed := [each for each in var or () if "=" not in each]:
        raise InputError(f"--var takes NAME=TEXT, not {unnamed[0]!r}")
    variables = dict(each.split("=", 1) for each in var or ())
    items = with_memory(lambda memory: memory.query(xquery, **variables))
    if json:
        print_json({"items": items})
    else:
        for item in items:
            say(item)
