import sys
from typing import Annotated

import typer

from activemem_cli.terminal import JsonOption, note, plain, print_json, say, with_memory

app = typer.Typer()


@app.command()
def forget(
    label: str,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first, as it does at a terminal.")] = False,
    json: JsonOption = False,
) -> None:
    """Erase an object, also from the history and the disk, and blank it in mosaics and other pictures."""
    if not yes and sys.stdin.isatty() and sys.stderr.isatty():
        typer.confirm(plain(f"Erase everything about {label!r}? This cannot be undone."), abort=True, err=True)

    erased = with_memory(lambda memory: memory.forget(label))
    if json:
        print_json(erased.model_dump())
    elif erased.documents:
        kinds = ", ".join(f"{kind} {count:,}" for kind, count in sorted(erased.documents.items()))
        say(f"Erased {label!r} and its history: {kinds}; pictures and other data {erased.blobs:,}.")
    else:
        say(f"Nothing of {label!r} is left, in the memory or in its history.")
    if erased.blanked and not json:
        say(f"Other pictures and mosaics in which it was blanked: {erased.blanked:,}.")
    note("Backups and exports made earlier still hold it.")
