"""Looking into a source, and finding the path of its camera. Neither needs a server."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from activemem import InputError
from activemem_cli.boards import ChessboardOption, SquareOption, board_for_poses
from activemem_cli.source_options import SourceArgument, with_source_options
from activemem_cli.terminal import JsonOption, note, note_log, print_json, progress, report, say
from activemem_schemas.kinds.landmarks import Board

app = typer.Typer()


@app.command()
@with_source_options()
def inspect(source: SourceArgument, as_json: JsonOption = False, **reading: Any) -> None:
    """Say what a source holds, how it will be read, and what it lacks for positions."""
    from activemem_agents.camera.description import Description
    from activemem_agents.camera.source import Source

    with Source(source, **reading) as opened:
        found = Description.of(opened)
    if as_json:
        print_json(asdict(found))
    else:
        say(f"{found.source} is {found.kind}.")
        for subject, text in found.lines():
            say(f"  {subject:<12} {text}")


@app.command()
@with_source_options()
def trajectory(
    source: SourceArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write, in TUM's format.")],
    chessboard: ChessboardOption = None,
    square: SquareOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it is there.")] = False,
    as_json: JsonOption = False,
    **reading: Any,
) -> None:
    """Estimate the camera's pose in each frame from the pictures, as the pose agent does."""
    from activemem_agents.camera.rectifier import Rectifier
    from activemem_agents.camera.source import Source
    from activemem_agents.camera.trajectory import error_m, tum_line
    from activemem_agents.pose.offline import View, place
    from activemem_vision.geometry import Array

    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"--out must name a file in a folder that exists, not {out}")
    if out.exists() and not force:
        raise InputError(f"{out} is already there; name another with --out, or replace it with --force")
    board, count = board_for_poses(chessboard, square) or Board(camera=""), 0
    own: dict[float, Array | None] = {}
    note_log()

    def views() -> Iterator[View]:
        nonlocal count
        try:
            for raw in progress(opened, "Placing", opened.frame_count or None):
                count, own[raw.time_s] = count + 1, raw.world_from_camera
                capture = rectifier.apply(raw)
                assert rectifier.intrinsics
                depth_m = None if capture.depth_mm is None else capture.depth_mm / 1000
                yield View(capture.time_s, capture.image, rectifier.intrinsics, depth_m)
        except KeyboardInterrupt:
            if not opened.is_live:
                raise

    with Source(source, **reading) as opened:
        if not opened.calibration:
            raise InputError(f"{opened.shown} has no calibration: give --calibration, or see `activemem calibrate`")
        if opened.is_live:
            note(f"Following {opened.shown}. Ctrl-C ends it.")
        rectifier = Rectifier(opened.calibration, is_pair=opened.is_pair)
        poses = {time_s: rectifier.raw_pose(pose) for time_s, pose in place(views(), board)}
    if not poses:
        raise InputError(
            f"none of the {count} frames of {opened.shown} could be placed, as none shows the {board.describe()} "
            "well: print it with `activemem marker`, or give --chessboard and --square for another board"
        )
    out.write_text("".join(tum_line(time_s, pose) + "\n" for time_s, pose in poses.items()), "utf-8")
    error = error_m(poses, own)
    compared = "" if error is None else f" They lie {error:.3f} m (RMS) from the source's own, after a rigid fit."
    found = {"file": str(out), "frames": count, "placed": len(poses), "error_m": error}
    report(as_json, found, f"Wrote the poses of {len(poses)} of {count} frames to {out}.{compared}")
