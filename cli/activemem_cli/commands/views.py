import sys
from pathlib import Path
from typing import Annotated

import typer

from activemem import InputError, Memory
from activemem_cli.terminal import JsonOption, note, note_log, print_json, print_table, say, with_memory
from activemem_schemas.names import format_time
from activemem_schemas.teaching import ViewRecord

app = typer.Typer()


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
    ids = drop or []
    if (dry_run or yes) and not ids:
        raise InputError("--dry-run and --yes go with --drop ID")
    note_log()
    found = with_memory(lambda memory: memory.drop_views(label, ids, dry_run=True) if ids else memory.views(label))
    if more := [each for each in found.dropped if each.id not in ids]:
        _tell_of(more, dry_run)
        if not (yes or dry_run) and sys.stdin.isatty() and sys.stderr.isatty():
            note("To see the pictures first, add --dry-run --save DIR.")
            typer.confirm(f"Drop all {len(found.dropped)}?", abort=True, err=True)
    if ids and not dry_run:
        found = with_memory(lambda memory: memory.drop_views(label, ids))
    listed = found.dropped if dry_run else found.views
    if json:
        dropped = {"dropped": [{"label": each.label, **_row(each)} for each in found.dropped]} if ids else {}
        print_json({"label": found.label, "views": [_row(each) for each in found.views], **dropped})
    elif listed:
        rows = (_row(each) | {"box": ",".join(f"{value:.0f}" for value in each.box or ()) or "-"} for each in listed)
        print_table(("ID", "ORIGIN", "TIME", "BOX"), (list(row.values()) for row in rows))
    if not (json or dry_run) and all(each.origin == "correction" for each in found.views):
        say(f"{found.label} has no views left, and is no longer recognised.")
    if save:
        with_memory(lambda memory: _save(memory, listed, save))


def _tell_of(more: list[ViewRecord], dry_run: bool) -> None:
    counted = "another view" if len(more) == 1 else f"{len(more)} other views"
    note(f"{counted.capitalize()} would go too:" if dry_run else f"This also removes {counted}:")
    for each in more:
        why = "taught by the correction" if each.origin == "user" else "self-taught, with none left to vouch for it"
        note(f"  {each.id} of {each.label}, {why}")


def _row(view: ViewRecord) -> dict[str, object]:
    return {"id": view.id, "origin": view.origin, "time": format_time(view.time), "box": view.box}


async def _save(memory: Memory, views: list[ViewRecord], folder: Path) -> None:
    """Where no box was given, this draws the one that learning chose."""
    import cv2

    from activemem_vision.features.networks.proposals import load_proposer
    from activemem_vision.media.images import write_image
    from activemem_vision.recognition.subject import subject_box

    for view in views:
        image = await memory.read_image(view.sha256)
        box = view.box or subject_box(load_proposer(), image)
        cv2.rectangle(image, [round(value) for value in box], (0, 200, 0), 2)
        write_image(folder / f"{view.id}.jpg", image)
    note(f"Saved {len(views)} pictures in {folder}")
