from pathlib import Path
from typing import Annotated

import typer

from activemem import ActiveMemError
from activemem_cli import hosting
from activemem_cli.terminal import progress, say

app = typer.Typer()


@app.command()
def restore(
    folder: Annotated[Path, typer.Argument(help="A folder that `activemem backup` made.")],
    data: hosting.DataOption = hosting.DEFAULT_DATA,
) -> None:
    """Make a memory from a backup, in a new or empty data folder. It never overwrites one."""
    from activemem_server.storage import backups

    backup, faulty = backups.restore(folder, data, progress)
    made = f"{backup.made.astimezone():%Y-%m-%d at %H:%M}"
    say(f"Restored {backup.documents} documents in {data}, as they were on {made}.")
    if faults := len(faulty) + len(backup.faulty_documents):
        raise ActiveMemError(
            f"{faults} documents or blobs are missing or damaged in the backup; the rest can be used, "
            "and `activemem check` lists them"
        )
