from typing import Annotated

import typer

from activemem import Memory
from activemem_cli.terminal import JsonOption, print_json, say, with_memory
from activemem_schemas.names import Layer

app = typer.Typer()


@app.command()
def find(
    xpath: Annotated[str, typer.Argument(help='XPath 1.0, as in "/anchor".')],
    layer: Annotated[Layer | None, typer.Option(help="Look only in this layer.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    newest: Annotated[bool, typer.Option("--newest", help="Start with the newest.")] = False,
    json: JsonOption = False,
) -> None:
    """Print the documents that match an XPath."""

    async def show(memory: Memory) -> None:
        async for listed in memory.find_xml(xpath, layer=layer, limit=limit, order="newest" if newest else "oldest"):
            if json:
                print_json(listed.model_dump())
            else:
                say(listed.xml)

    with_memory(show)
