from typing import Annotated

import typer

from activemem import Conflict, InputError
from activemem_cli.terminal import say, with_memory

app = typer.Typer()


@app.command()
def rename(
    old: Annotated[str, typer.Argument(help="The object's name until now.")],
    new: Annotated[str, typer.Argument(help="Its new name.")],
    merge: Annotated[bool, typer.Option("--merge", help="If the new name is taken, make the two one object.")] = False,
) -> None:
    """Give an object another name, in its history too."""
    try:
        renamed = with_memory(lambda memory: memory.rename(old, new, merge=merge))
    except Conflict as error:
        raise InputError(f"{error}, with --merge" if error.problem.code == "exists" else str(error)) from None
    say(f"{renamed.old} is now called {renamed.label}.")
