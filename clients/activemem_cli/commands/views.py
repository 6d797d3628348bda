from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from activemem import InputError, Memory, View, literal
from activemem_cli.pictures import learned, views_of
from activemem_cli.terminal import JsonOption, note, print_json, print_table, say, with_memory
from activemem_schemas.kinds.objects import Correction
from activemem_schemas.names import format_time, normal_label

if TYPE_CHECKING:
    from activemem_agents.vision.geometry import Array, Box

app = typer.Typer()


@app.command()
def views(
    label: Annotated[str, typer.Argument(help="The object's name.")],
    drop: Annotated[list[str] | None, typer.Option(metavar="ID", help="Remove this view or correction.")] = None,
    save: Annotated[Path | None, typer.Option(metavar="DIR", help="Save the pictures, with their boxes drawn.")] = None,
    json: JsonOption = False,
) -> None:
    """List the views and corrections that an object was learned from, or drop some."""
    label, dropped = normal_label(label), set(drop or ())

    async def work(memory: Memory) -> None:
        material: list[View | Correction] = [
            *await views_of(memory, label),
            *await memory.find(Correction, f"@label={literal(label)}"),
        ]
        if unknown := dropped - {each.id for each in material}:
            raise InputError(f"{label!r} has no view {min(unknown)}; list them without --drop")
        if dropped:
            async with memory.transaction() as transaction:
                for id in dropped:
                    transaction.remove(id)
            await learned(memory, label, lambda model: not (model and dropped & set(model.derived_from)))
        material = [each for each in material if each.id not in dropped]
        rows = [
            (each.id, getattr(each, "origin", "correction"), each.time and format_time(each.time), each.box)
            for each in material
        ]
        if json:
            print_json(
                {
                    "label": label,
                    "views": [dict(zip(("id", "origin", "time", "box"), row, strict=True)) for row in rows],
                }
            )
        elif rows:
            spelled = ((*row[:3], ",".join(f"{value:.0f}" for value in row[3] or ()) or "-") for row in rows)
            print_table(("ID", "ORIGIN", "TIME", "BOX"), spelled)
        else:
            say(f"{label} has no views left, and is no longer recognised.")
        if save:
            for each in material:
                _save(await memory.read_image(each.image), each.box, save / f"{each.id}.jpg")
            note(f"Saved {len(material)} pictures in {save}")

    with_memory(work)


def _save(image: "Array", box: "Box | None", path: Path) -> None:
    """Where no box was given, this draws the one that learning chose."""
    import cv2

    from activemem_agents.vision.images import write_image
    from activemem_agents.vision.networks.proposals import load_proposer
    from activemem_agents.vision.subject import subject_box

    cv2.rectangle(image, [round(value) for value in box or subject_box(load_proposer(), image)], (0, 200, 0), 2)
    write_image(path, image)
