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
    from activemem_server.storage.backups import back_up

    made = back_up(data, folder, progress)
    say(f"Backed up {data} at revision {made.revision} in {folder}: {made.documents} documents, {made.blobs} blobs.")
    for fault in made.faulty_documents:
        say(fault)
    if faults := len(made.faulty_blobs) + len(made.faulty_documents):
        raise ActiveMemError(
            f"{faults} documents or blobs are missing or damaged in {data}, and so in this backup too; "
            "keep your earlier backups, and run `activemem check`"
        )
