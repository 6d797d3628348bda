from typing import Annotated

import typer

from activemem import InputError, Memory
from activemem.picture_files import pictures_in
from activemem_cli.terminal import JsonOption, note, print_json, say, with_memory

app = typer.Typer()

_WAIT_S = 20
_NAMED = 5


@app.command()
def recognize(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Pictures, or folders of them.")],
    whole: Annotated[bool, typer.Option("--whole", help="Each picture shows one object: rank the labels.")] = False,
    json: JsonOption = False,
) -> None:
    """Find the taught objects in pictures."""
    paths = pictures_in(images)

    async def work(memory: Memory) -> bool:
        await await_models(memory)
        all_read = True
        for path in paths:
            try:
                objects = (await memory.recognize(path, whole=whole, wait_s=0)).objects
            except InputError as error:
                note(f"activemem: {error}")
                all_read = False
                continue
            if json:
                print_json({"image": path, "objects": [each.model_dump() for each in objects]})
            else:
                places = ("" if whole else f" at {','.join(map(str, each.box))}" for each in objects)
                spelled = (f"{each.label} {each.score:.2f}{at}" for each, at in zip(objects, places, strict=True))
                say(f"{path}: {'; '.join(spelled) or 'nothing that was taught'}")
        return all_read

    if not with_memory(work):
        raise typer.Exit(1)


async def await_models(memory: Memory) -> None:
    """Waits for those that are nearly finished, and names the objects that still are not."""
    now = await memory.readiness()
    if now.soon:
        note(f"Waiting up to {_WAIT_S} s for the learning agent to finish {_listed(now.not_learned + now.unfinished)}.")
        now = await memory.readiness(wait_s=_WAIT_S)
    advice = "`activemem status` shows how the learning agent is getting on"
    if not now.models:
        first = "nothing has been taught yet: start with `activemem teach LABEL IMAGE`"
        raise InputError(f"no object has a model yet; {advice}" if now.not_learned else first)
    if now.not_learned:
        note(f"Not looked for, as there is no model yet: {_listed(now.not_learned)}; {advice}.")
    if now.unfinished:
        note(f"Scores may still change, as learning is not finished: {_listed(now.unfinished)}.")


def _listed(labels: list[str]) -> str:
    more = f" and {len(labels) - _NAMED} more" if len(labels) > _NAMED else ""
    return ", ".join(sorted(labels)[:_NAMED]) + more
