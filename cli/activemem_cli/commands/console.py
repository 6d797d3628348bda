from typing import Annotated

import typer

from activemem_cli.sign_in import console_link, open_in_browser
from activemem_cli.terminal import note, say, with_memory

app = typer.Typer()


@app.command()
def console(
    open_it: Annotated[bool, typer.Option("--open/--no-open", help="Open it too, where there is a screen.")] = True,
) -> None:
    """Print a link that signs a browser in to the console, and open it."""
    say(with_memory(console_link))
    note("The link works once, within 15 minutes.")
    if open_it:
        open_in_browser(with_memory(console_link))  # a second one, so that the printed link stays unused
