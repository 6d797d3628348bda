from typing import Annotated

import typer

from activemem import Memory
from activemem_cli.terminal import JsonOption, note, print_json, say, with_memory
from activemem_schemas.names import Layer

app = typer.Typer()


@app.command()
def watch(
    xpath: Annotated[str, typer.Argument(help='XPath 1.0, as in "/episode".')],
    layer: Annotated[Layer | None, typer.Option(help="Watch only this layer.")] = None,
    after: Annotated[int | None, typer.Option(min=0, metavar="REVISION", help="Replay from this revision.")] = None,
    snapshot: Annotated[bool, typer.Option("--snapshot", help="Print the current matches first.")] = False,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many events.")] = None,
    json: JsonOption = False,
) -> None:
    """Print each change that matches an XPath, as it happens."""

    async def show(memory: Memory) -> None:
        async with memory.subscribe(xpath, layer=layer, after=after, snapshot=snapshot, gaps=True) as events:
            note("Watching; Ctrl-C ends it.")
            shown = 0
            while shown != count:
                event = await events.next()
                if event.gap:
                    note(f"Gap: {event.gap.detail}.")
                    continue
                if json:
                    print_json(
                        {name: getattr(event, name) for name in ("action", "revision", "id", "layer", "kind", "xml")}
                    )
                else:
                    say(f"{event.action} {event.revision or '-'} {event.xml or event.id}")
                shown += 1

    with_memory(show)
