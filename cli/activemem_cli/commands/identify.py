from contextlib import suppress
from typing import Annotated

import typer

from activemem import ActiveMemError, Camera, InputError, Memory, NotFound, literal, new_id
from activemem_cli.commands.recognize import await_models
from activemem_cli.terminal import JsonOption, print_json, say, with_memory
from activemem_schemas.kinds.fusion import Inspection, NextView
from activemem_schemas.names import parse_box

app = typer.Typer()

_TTL_S = 3600


@app.command()
def identify(
    camera: Annotated[str | None, typer.Option(help="Which camera, if there are several.")] = None,
    box: Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="The object; else the one in the middle.")] = None,
    learned: Annotated[bool, typer.Option("--learned", help="Choose views by the learned policy.")] = False,
    up: Annotated[tuple[float, float, float], typer.Option(help="The vertical of the camera's world.")] = (0, 0, 1),
    json: JsonOption = False,
) -> None:
    """Tell look-alikes apart: says where to look from, until it is sure. Needs the fusion agent."""
    inside = None if box is None else parse_box(box)
    if not any(up):
        raise InputError("--up is a direction, so it cannot be 0 0 0")

    async def work(memory: Memory) -> NextView:
        if not any(agent.state != "missing" for agent in (await memory.status()).providers(NextView.KIND)):
            raise InputError("the fusion agent is not running: start it with `activemem agent fusion`")
        await await_models(memory)
        names = sorted(each.name for each in await memory.find(Camera))
        if camera not in names and (camera or len(names) != 1):
            raise InputError(
                f"choose a --camera from {', '.join(names)}" if names else "no camera has sent a frame yet"
            )
        request = Inspection(
            id=new_id(), camera=camera or names[0], box=inside, up=up, policy="learned" if learned else "planned"
        )
        async with memory.subscribe(f"/next-view[@inspection={literal(request.id)}]") as events:
            await memory.insert(request, ttl_s=_TTL_S)
            try:
                async for event in events:
                    if event.gone:
                        break
                    _tell(step := event.read(NextView), json)
                    if step.state != "looking":
                        return step
            finally:
                with suppress(NotFound):
                    await memory.remove(request.id)
        raise ActiveMemError("the inspection was stopped before it came to an answer")

    if with_memory(work).state != "decided":
        raise typer.Exit(1)


def _tell(step: NextView, json: bool) -> None:
    if json:
        print_json(step.model_dump(mode="json", exclude={"revision", "stored", "source", "derived_from", "ttl_s"}))
    else:
        odds = ", ".join(f"{each.label} {each.probability:.0%}" for each in step.candidate[:3])
        say(step.hint[0].upper() + step.hint[1:] + (f" ({odds})." if odds else "."))
