import sys
from pathlib import Path
from typing import Annotated

import typer

from activemem_cli.terminal import with_memory

app = typer.Typer()


@app.command()
def get(
    id: Annotated[str, typer.Argument(help="A document's id, or with --blob a SHA-256.")],
    blob: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the blob with that hash here.")] = None,
) -> None:
    """Print a document, or save a blob."""
    if blob:
        blob.write_bytes(with_memory(lambda memory: memory.read(id)))
    else:
        sys.stdout.buffer.write(with_memory(lambda memory: memory.get_xml(id)) + b"\n")
