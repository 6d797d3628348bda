from typing import Annotated

import typer

from activemem import InputError, Memory, View, literal
from activemem_cli.pictures import learned, views_of
from activemem_cli.terminal import say, with_memory
from activemem_schemas.kinds.objects import Rename

app = typer.Typer()


@app.command()
def rename(
    old: Annotated[str, typer.Argument(help="The object's name until now.")],
    new: Annotated[str, typer.Argument(help="Its new name.")],
    merge: Annotated[bool, typer.Option("--merge", help="If the new name is taken, make the two one object.")] = False,
) -> None:
    """Give an object another name, in its history too."""
    request = Rename(label=new, old=old)

    async def work(memory: Memory) -> None:
        moved = {view.id for view in await views_of(memory, request.old)}
        if request.label == request.old:
            raise InputError(f"it is called {request.old!r} already; names ignore letter case")
        if not merge and await memory.find(View, f"@label={literal(request.label)}", limit=1):
            raise InputError(f"there is a {request.label!r} already; if both are the same object, add --merge")
        await memory.insert(request)
        await learned(memory, request.label, lambda model: bool(model and moved & set(model.derived_from)))
        await learned(memory, request.old, lambda model: not (model and moved & set(model.derived_from)))

    with_memory(work)
    say(f"{request.old} is now called {request.label}.")
