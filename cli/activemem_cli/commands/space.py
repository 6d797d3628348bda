"""Asking what is near, what is nearest, and what a camera should see."""

from pathlib import Path
from typing import Annotated

import typer

from activemem import InputError
from activemem_cli.formatting import TIME_HELP, parse_numbers, save_pictures
from activemem_cli.terminal import JsonOption, connect, note, report
from activemem_schemas.answers import SpaceAnswer
from activemem_schemas.lengths import parse_length

app = typer.Typer()

_MOST_PICTURES = 12
_Point = Annotated[str | None, typer.Option(metavar="X,Y,Z", help="Ask from this point, in metres.")]
_Camera = Annotated[str | None, typer.Option(help="Ask from this camera's last known position.")]
_Within = Annotated[str | None, typer.Option(metavar="LENGTH", help="As in 30cm, 1.5m or 2ft.")]
_Kind = Annotated[str | None, typer.Option(help="Only what these words name, or search finds for them.")]
_World = Annotated[str | None, typer.Option(help="Of the point or pose, and of the answer.")]
_At = Annotated[str | None, typer.Option(help=f"As things were then; a day means its end. {TIME_HELP}")]
_Untaught = Annotated[
    bool | None,
    typer.Option("--untaught/--taught-only", help="By default, untaught things count where no taught one answers."),
]
_Limit = Annotated[int | None, typer.Option(min=1, help="The most things.")]
_Picture = Annotated[Path | None, typer.Option(help=f"Save the pictures of the first {_MOST_PICTURES} to this file.")]


@app.command()
def near(
    object: Annotated[list[str] | None, typer.Argument(metavar="[OBJECT]", help="Its name or id.")] = None,
    point: _Point = None,
    camera: _Camera = None,
    within: _Within = "50cm",
    kind: _Kind = None,
    world: _World = None,
    at: _At = None,
    untaught: _Untaught = None,
    limit: _Limit = None,
    picture: _Picture = None,
    json: JsonOption = False,
) -> None:
    """List what is within a distance of an object, a point or a camera."""
    origin, radius_m = _origin(" ".join(object) if object else None, point), _metres(within)
    found = connect().near(
        origin, radius_m, camera=camera, kind=kind, world=world, at=at, untaught=untaught, limit=limit
    )
    _tell(found, json, picture)


@app.command()
def nearest(
    kind: Annotated[list[str] | None, typer.Argument(metavar="[KIND]", help="As in `mug`; else anything.")] = None,
    to: Annotated[str | None, typer.Option(metavar="OBJECT", help="Ask from this object: its name or id.")] = None,
    point: _Point = None,
    camera: _Camera = None,
    within: _Within = None,
    world: _World = None,
    at: _At = None,
    untaught: _Untaught = None,
    limit: _Limit = 1,
    picture: _Picture = None,
    json: JsonOption = False,
) -> None:
    """Say which thing of a kind is nearest to an object, a point or a camera."""
    words, origin, radius_m = " ".join(kind) if kind else None, _origin(to, point), _metres(within)
    found = connect().nearest(
        words, origin, camera=camera, radius_m=radius_m, world=world, at=at, untaught=untaught, limit=limit
    )
    _tell(found, json, picture)


@app.command()
def visible(
    camera: Annotated[str | None, typer.Argument(help="The camera whose pose and lens count, unless given.")] = None,
    pose: Annotated[
        str | None, typer.Option(metavar="X,Y,Z,QX,QY,QZ,QW", help="Camera to world; or the 4x4 matrix by rows.")
    ] = None,
    calibration: Annotated[Path | None, typer.Option(help="The lens; of a pair, the left one.")] = None,
    within: _Within = None,
    kind: _Kind = None,
    world: _World = None,
    at: _At = None,
    untaught: _Untaught = None,
    limit: _Limit = None,
    picture: _Picture = None,
    json: JsonOption = False,
) -> None:
    """List what a camera should see, from where it stands or from a given pose."""
    from activemem_vision.geometry.calibration import read_calibration

    given = read_calibration(calibration) if calibration else None
    found = connect().visible(
        camera,
        world_from_camera=None if pose is None else parse_numbers("--pose", pose),
        intrinsics=given.left.intrinsics if given else None,
        size=given.size if given else None,
        fisheye=given.left.fisheye or None if given else None,
        radius_m=_metres(within),
        kind=kind,
        world=world,
        at=at,
        untaught=untaught,
        limit=limit,
    )
    _tell(found, json, picture)


def _metres(length: str | None) -> float | None:
    return None if length is None else parse_length(length)


def _origin(object: str | None, point: str | None) -> str | list[float] | None:
    if object is not None and point is not None:
        raise InputError("ask from one place: give an object or --point, not both")
    return object if point is None else parse_numbers("--point", point)


def _tell(found: SpaceAnswer, json: bool, picture: Path | None) -> None:
    report(json, found.model_dump(mode="json"), found.text)
    if picture and found.things:
        save_pictures(connect(), [each.picture for each in found.things[:_MOST_PICTURES]], picture)
        note(f"Saved {picture}")
