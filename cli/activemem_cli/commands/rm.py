from typing import Annotated

import typer

from activemem import Memory
from activemem_cli.terminal import JsonOption, note, print_json, with_memory

app = typer.Typer()


@app.command()
def rm(ids: Annotated[list[str], typer.Argument(metavar="ID")], json: JsonOption = False) -> None:
    """Remove documents: all of them, or none."""

    async def remove(memory: Memory) -> None:
        async with memory.transaction() as transaction:
            for id in dict.fromkeys(ids):
                transaction.remove(id)
        for written in transaction.results:
            if json:
                print_json(written.model_dump())
            else:
                note(f"Removed {written.id}")

    with_memory(remove)
