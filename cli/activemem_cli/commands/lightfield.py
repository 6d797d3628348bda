"""`activemem lightfield`: store light fields, render new views, and find an object's pose."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from activemem import BlockingMemory, InputError
from activemem_cli.formatting import parse_numbers
from activemem_cli.terminal import JsonOption, connect, print_json, say

if TYPE_CHECKING:
    from activemem.pictures import Array

app = typer.Typer(help="Render new views from recorded ones.", no_args_is_help=True)


def _numbers(text: str, count: int, meaning: str) -> list[float]:
    try:
        values = parse_numbers(meaning, text)
    except InputError:
        values = []
    if len(values) != count or not math.isfinite(sum(values)):
        raise InputError(f"expected {meaning}, not {text!r}")
    return values


def _cell(at: str) -> list[float]:
    return _numbers(at, 2, "--at ROW,COL, such as 2,3.5")


@app.command()
def build(
    label: Annotated[str, typer.Argument(help="A taught object, or the name to give a grid.")],
    folder: Annotated[Path | None, typer.Argument(help="A grid of pictures named r<row>_c<col>.")] = None,
) -> None:
    """Store a light field, from a folder or else from the object's taught views that have poses."""
    from activemem_cli import light_fields
    from activemem_vision.lightfield import grid

    files = grid.grid_files(folder) if folder else None
    field = light_fields.store_grid(connect(), label, files) if files else light_fields.store_taught(connect(), label)
    say(f"Stored the light field {field.label}, of {len(field.cell) + len(field.posed)} views.")


@app.command()
def render(
    source: Annotated[str, typer.Argument(help="A folder of pictures named r<row>_c<col>, or a stored light field.")],
    out: Annotated[Path, typer.Option(help="The picture to write.")],
    at: Annotated[str, typer.Option(help="ROW,COL in a grid; or a position along taught views, such as 1.5.")] = "",
    pose: Annotated[str, typer.Option(help="For taught views: the camera, as 'tx ty tz qx qy qz qw'.")] = "",
    depth: Annotated[bool, typer.Option("--depth/--two-plane", help="Correct by depth, or only interpolate.")] = True,
) -> None:
    """Render a new view. A folder needs no server."""
    from activemem_vision.lightfield import grid
    from activemem_vision.media.images import read_image, write_image

    if bool(at) == bool(pose):
        raise InputError("say where the new view is, with either --at or --pose")
    # A taught object's photographs are often in a folder of its name.
    if grid.holds_grid(Path(source)) or Path(source).name != source:
        files = grid.grid_files(Path(source))
        weights = grid.neighbours(files, *_cell(at))
        image = grid.render_grid({cell: read_image(files[cell]) for cell in weights}, weights, depth=depth)
    else:
        image = _render_stored(connect(), source, at, pose, depth)
    write_image(out, image)


def _render_stored(memory: BlockingMemory, label: str, at: str, pose: str, depth: bool) -> "Array":
    from scipy.spatial.transform import Rotation

    from activemem_cli import light_fields
    from activemem_vision.geometry import rigid
    from activemem_vision.lightfield import grid

    stored = light_fields.find_field(memory, label)
    if stored.cell:
        blobs = {(each.row, each.column): each.image for each in stored.cell}
        weights = grid.neighbours(blobs, *_cell(at))
        return grid.render_grid({cell: memory.read_image(blobs[cell]) for cell in weights}, weights, depth=depth)
    field = light_fields.load_posed(memory, stored)
    if at:
        return field.render(field.pose_at(*_numbers(at, 1, "--at with one number, such as 1.5")), depth=depth)
    values = _numbers(pose, 7, "--pose 'tx ty tz qx qy qz qw'")
    if not math.isclose(math.hypot(*values[3:]), 1, abs_tol=0.05):
        raise InputError("the last four numbers of --pose are not a unit quaternion")
    return field.render(rigid(Rotation.from_quat(values[3:]).as_matrix(), values[:3]), depth=depth)


@app.command()
def locate(
    label: Annotated[str, typer.Argument(help="An object whose light field was built from taught views.")],
    image: Annotated[Path, typer.Argument(help="A picture that shows it, from about as far away.")],
    as_json: JsonOption = False,
) -> None:
    """Find where the object is in a picture, and from which side it is seen."""
    from activemem_cli import light_fields
    from activemem_vision.lightfield import training
    from activemem_vision.media.images import read_image

    pixels, memory = read_image(image), connect()
    field = light_fields.load_posed(memory, light_fields.find_field(memory, label))
    found = training.ObjectLocator(field).locate(pixels)
    box = [round(value) for value in found.box]
    if as_json:
        print_json({"position": round(found.position, 2), "box": box, "log_likelihood": round(found.log_likelihood, 3)})
    else:
        say(f"At {','.join(map(str, box))}, seen from position {found.position:.2f} along its views.")
