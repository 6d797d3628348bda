from pathlib import Path
from typing import Annotated

import typer

from activemem import ActiveMemError
from activemem_cli import hosting
from activemem_cli.terminal import progress, say

app = typer.Typer()


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder for the backup.")],
    data: hosting.DataOption = hosting.DEFAULT_DATA,
) -> None:
    """Copy the memory, with its history and blobs. Run it on the server's machine; the server may keep running."""
    from activemem_server.care.backups import back_up

    made = back_up(data, folder, progress)
    say(f"Backed up {data} at revision {made.revision} in {folder}: {made.documents} documents, {made.blobs} blobs.")
    if made.faulty_blobs:
        raise ActiveMemError(
            f"{len(made.faulty_blobs)} blobs are missing or damaged in {data}, and so in the backup too; "
            "`activemem check` lists them"
        )
