import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from activemem import InputError, Memory, ObjectModel, View, literal
from activemem_cli.pictures import learned, views_of
from activemem_cli.terminal import JsonOption, note, print_json, print_table, say, with_memory
from activemem_schemas.dependence import going_with
from activemem_schemas.kinds.objects import Correction
from activemem_schemas.names import format_time, normal_label

if TYPE_CHECKING:
    from activemem_vision.geometry import Array, Box

app = typer.Typer()

Material = View | Correction


@app.command()
def views(
    label: Annotated[str, typer.Argument(help="The object's name.")],
    drop: Annotated[list[str] | None, typer.Option(metavar="ID", help="Remove this view or correction.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list, or save, what --drop would remove.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal if more would go.")] = False,
    save: Annotated[Path | None, typer.Option(metavar="DIR", help="Save the pictures, with their boxes drawn.")] = None,
    json: JsonOption = False,
) -> None:
    """List the views and corrections that an object was learned from, or drop some."""
    label, ids = normal_label(label), set(drop or ())
    if (dry_run or yes) and not ids:
        raise InputError("--dry-run and --yes go with --drop ID")
    material, going = with_memory(lambda memory: _find(memory, label, ids))
    if more := [each for each in going if each.id not in ids]:
        note(f"{_counted(more).capitalize()} would go too:" if dry_run else f"This also removes {_counted(more)}:")
        for each in more:
            why = (
                "taught by the correction" if _origin(each) == "user" else "self-taught, with none left to vouch for it"
            )
            note(f"  {each.id} of {each.label}, {why}")
        if not (yes or dry_run) and sys.stdin.isatty() and sys.stderr.isatty():
            note("To see the pictures first, add --dry-run --save DIR.")
            typer.confirm(f"Drop all {len(going)}?", abort=True, err=True)
    if going and not dry_run:
        with_memory(lambda memory: _drop(memory, ids, going))
        material = [each for each in material if each not in going]
    listed = going if dry_run else material
    if json:
        dropped = {"dropped": [{"label": each.label, **_row(each)} for each in going]} if ids else {}
        print_json({"label": label, "views": [_row(each) for each in material if each not in going], **dropped})
    elif listed:
        rows = (_row(each) | {"box": ",".join(f"{value:.0f}" for value in each.box or ()) or "-"} for each in listed)
        print_table(("ID", "ORIGIN", "TIME", "BOX"), (list(row.values()) for row in rows))
    if not (json or any(isinstance(each, View) for each in material)):
        say(f"{label} has no views left, and is no longer recognised.")
    if save:
        with_memory(lambda memory: _save_all(memory, listed, save))


async def _find(memory: Memory, label: str, ids: set[str]) -> tuple[list[Material], list[Material]]:
    """The object's views and corrections, and all that goes if these are dropped."""
    corrections = await memory.find(Correction, f"@label={literal(label)}")
    own = await (memory.find(View, f"@label={literal(label)}") if corrections else views_of(memory, label))
    material: list[Material] = [*own, *corrections]
    if unknown := ids - {each.id for each in material}:
        raise InputError(f"{label!r} has no view {min(unknown)}; list them without --drop")
    if not ids:
        return material, []
    actual = {each.actual for each in corrections if each.id in ids and each.actual} - {label}
    others = [view for name in sorted(actual) for view in await memory.find(View, f"@label={literal(name)}")]
    return material, [*(each for each in material if each.id in ids), *going_with(ids, [*own, *others])]


async def _drop(memory: Memory, ids: set[str], going: Sequence[Material]) -> None:
    """The learning agent removes the rest of what is `going`, which is its own."""

    def is_without_them(model: ObjectModel | None) -> bool:
        return not model or {each.id for each in going}.isdisjoint(model.derived_from)

    async with memory.transaction() as transaction:
        for id in ids:
            transaction.remove(id)
    for label in dict.fromkeys(each.label for each in going):
        await learned(memory, label, is_without_them)


def _counted(more: Sequence[Material]) -> str:
    return "another view" if len(more) == 1 else f"{len(more)} other views"


def _origin(material: Material) -> str:
    return material.origin if isinstance(material, View) else "correction"


def _row(material: Material) -> dict[str, object]:
    time = material.time and format_time(material.time)
    return {"id": material.id, "origin": _origin(material), "time": time, "box": material.box}


async def _save_all(memory: Memory, material: Sequence[Material], folder: Path) -> None:
    for each in material:
        _save(await memory.read_image(each.image), each.box, folder / f"{each.id}.jpg")
    note(f"Saved {len(material)} pictures in {folder}")


def _save(image: "Array", box: "Box | None", path: Path) -> None:
    """Where no box was given, this draws the one that learning chose."""
    import cv2

    from activemem_vision.features.networks.proposals import load_proposer
    from activemem_vision.media.images import write_image
    from activemem_vision.recognition.subject import subject_box

    cv2.rectangle(image, [round(value) for value in box or subject_box(load_proposer(), image)], (0, 200, 0), 2)
    write_image(path, image)
