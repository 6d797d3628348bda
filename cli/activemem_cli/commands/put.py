import sys
from pathlib import Path
from typing import Annotated

import typer

from activemem import Memory, new_id
from activemem_cli.terminal import JsonOption, print_json, say, with_memory
from activemem_schemas.errors import ActiveMemError, InputError
from activemem_schemas.names import Layer, document_path

app = typer.Typer()


@app.command()
def put(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help="XML files, or - for standard input.")],
    layer: Annotated[Layer | None, typer.Option(help="For documents that name no layer themselves.")] = None,
    replace: Annotated[str | None, typer.Option(metavar="ID", help="Replace this document instead.")] = None,
    json: JsonOption = False,
) -> None:
    """Store XML documents, and print their ids."""
    if replace and len(files) > 1:
        raise InputError("--replace takes one file")
    bodies = [sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes() for file in files]

    async def store(memory: Memory) -> None:
        method, path = ("POST", "/v1/documents") if replace is None else ("PUT", document_path(replace))
        for file, body in zip(files, bodies, strict=True):
            headers = {"Content-Type": "application/xml", "Idempotency-Key": new_id()}
            try:
                reply = await memory.request(
                    method, path, content=body, headers=headers, params={"layer": layer} if layer else {}
                )
            except ActiveMemError as error:
                raise InputError(f"{file}: {error}") from None
            if json:
                print_json(reply.json())
            else:
                say(reply.json()["id"])

    with_memory(store)
