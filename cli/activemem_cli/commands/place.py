from pathlib import Path
from typing import Annotated

import typer

from activemem import Anchor, Conflict, InputError, Mosaic, Plane, literal
from activemem_cli.places import PLACE_HELP, find_place, short_ids
from activemem_cli.terminal import JsonOption, connect, print_json, print_table, say
from activemem_schemas.names import normal_label

app = typer.Typer(help="List, name and save the planar sub-scenes that the cameras have seen.", no_args_is_help=True)
PlaceArgument = Annotated[str, typer.Argument(help=PLACE_HELP)]


@app.command("list")
def list_(json: JsonOption = False) -> None:
    """Show each sub-scene, and the objects on it."""
    memory = connect()
    planes, anchors = memory.find(Plane), memory.find(Anchor, "@state='present'")
    objects = {plane.id: sorted(a.label for a in anchors if a.plane == plane.id) for plane in planes}
    if json:
        fields = {"id", "name", "camera", "world", "area_m2", "world_from_plane", "outline"}
        print_json({"places": [p.model_dump(include=fields) | {"objects": objects[p.id]} for p in planes]})
    else:
        short, area = short_ids(planes), {p.id: f"{p.area_m2:.2f} m2" if p.area_m2 else "" for p in planes}
        rows = [
            (short[p.id], p.name or "", p.camera, p.world or "", area[p.id], ", ".join(objects[p.id])) for p in planes
        ]
        empty = "No sub-scene has been found yet. Show a camera a table for a few seconds."
        print_table(("id", "name", "camera", "world", "area", "objects"), rows, empty)


@app.command()
def name(place: PlaceArgument, name: Annotated[str, typer.Argument(help='"" takes its name away.')]) -> None:
    """Name a sub-scene: `activemem place name cup "kitchen table"` names the one under the cup."""
    label = normal_label(name) if name else None
    memory = connect()
    plane = find_place(memory, place)
    if label and any(other.id != plane.id for other in memory.find(Plane, f"@name={literal(label)}")):
        raise InputError(f"another sub-scene is called {label!r}: rename that one first, or choose another name")
    while True:
        try:
            memory.replace(plane.changed(name=label))
            break
        except Conflict as conflict:  # the mosaicing agent has just refined it
            if conflict.problem.code != "stale":
                raise
            plane = memory.get(plane.id, Plane)
    say(f"It is now called {label}." if label else "It has no name now.")


@app.command()
def save(place: PlaceArgument, out: Annotated[Path, typer.Option(help="A .png or .jpg file.")]) -> None:
    """Save a sub-scene's mosaic."""
    from activemem_vision.media.images import write_image

    memory = connect()
    plane = find_place(memory, place)
    mosaics = memory.find(Mosaic, f"@plane={literal(plane.id)}")
    if not mosaics:
        raise InputError(f"{place!r} has no mosaic yet: show it to a camera while the mosaicing agent runs")
    mosaic = mosaics[-1]
    write_image(out, memory.read_image(mosaic.image))
    scale = f", {1000 / mosaic.pixel_from_plane[0]:.2f} mm each" if plane.world else ""
    say(f"{out}: {mosaic.width}x{mosaic.height} pixels{scale}")


@app.command()
def remove(place: PlaceArgument) -> None:
    """Remove a sub-scene and its mosaic, as when furniture has gone. If it is seen again, it starts afresh."""
    memory = connect()
    plane = find_place(memory, place)
    with memory.transaction() as transaction:
        for document in [*memory.find(Mosaic, f"@plane={literal(plane.id)}"), plane]:
            transaction.remove(document.id)
    say("Removed.")
