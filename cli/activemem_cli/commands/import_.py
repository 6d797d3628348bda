from pathlib import Path
from typing import Annotated, Literal

import typer

from activemem_cli.terminal import note, say, with_memory

app = typer.Typer()


@app.command("import")
def import_(
    folder: Annotated[Path, typer.Argument(help="A folder that `activemem export` made.")],
    conflicts: Annotated[
        Literal["refuse", "keep", "replace"],
        typer.Option(help="If the memory has another version of a document or schema."),
    ] = "refuse",
) -> None:
    """Add exported documents to the memory, with their ids, sources, times and blobs. It is safe to run again."""
    from activemem_cli.importing import import_files

    done = with_memory(lambda memory: import_files(memory, folder, conflicts))
    say(f"Imported {done.written} documents" + (f"; {done.present} were there already." if done.present else "."))
    if done.expired:
        note(f"{done.expired} documents were left out, as their time to live has run out.")
    if done.dropped_sources:
        note(f"{done.dropped_sources} references in m:from were left out, as what they name is not here.")
    for path in done.skipped_policies:
        note(f"A forgetting policy was left out, as it would apply to the documents that were here before: {path}")
