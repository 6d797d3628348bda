from pathlib import Path
from typing import Annotated

import typer

from activemem import Memory
from activemem_cli.formatting import TIME_HELP, save_pictures, spell_provenance
from activemem_cli.terminal import JsonOption, note, print_json, say, with_memory

app = typer.Typer()


@app.command()
def where(
    label: Annotated[list[str], typer.Argument(metavar="LABEL", help="The object's name.")],
    at: Annotated[str | None, typer.Option(help=f"Where it was then; a day means its end. {TIME_HELP}")] = None,
    picture: Annotated[Path | None, typer.Option(help="Save the picture of it to this file.")] = None,
    why: Annotated[bool, typer.Option("--why", help="Show the evidence, down to the taught views.")] = False,
    json: JsonOption = False,
) -> None:
    """Say where an object is, or was."""

    async def ask(memory: Memory) -> None:
        answer = await memory.where(" ".join(label), at=at)
        evidence = [await memory.provenance(anchor.evidence) for anchor in answer.anchors] if why else []
        if json:
            extra = {"provenance": [each.model_dump(mode="json") for each in evidence]} if why else {}
            print_json(answer.model_dump(mode="json") | extra)
        else:
            say(answer.text)
            for anchor, provenance in zip(answer.anchors, evidence, strict=False):
                say("\n".join([f"Evidence for anchor {anchor.id}:", *spell_provenance(provenance)]))
        if picture and answer.anchors:
            await save_pictures(memory, [anchor.picture for anchor in answer.anchors], picture)
            note(f"Saved {picture}")

    with_memory(ask)
