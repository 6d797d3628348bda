from pathlib import Path
from typing import Annotated

import typer

from activemem import ActiveMemError
from activemem_cli.terminal import say, with_memory

app = typer.Typer()


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    xpath: Annotated[str | None, typer.Option(help="Only the documents that match this.")] = None,
) -> None:
    """Write the documents as plain XML files, with their blobs and your schemas."""
    from activemem_cli.exporting import export_memory

    done = with_memory(lambda memory: export_memory(memory, folder, xpath))
    say(f"Exported {done.documents} documents and {done.blobs} blobs to {folder}.")
    if done.missing_blobs:
        raise ActiveMemError(
            f"{len(done.missing_blobs)} blobs, such as {done.missing_blobs[0]}, are damaged or were erased meanwhile; "
            "export again, or run `activemem check`"
        )
