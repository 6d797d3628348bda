"""Looking into a source, and finding the path of its camera. Neither needs a server."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from activemem import InputError
from activemem_cli.boards import ChessboardOption, SquareOption, board_for_poses
from activemem_cli.source_options import SourceArgument, with_source_options
from activemem_cli.terminal import JsonOption, note, note_log, print_json, progress, report, say
from activemem_schemas.kinds.inertial import ImuNoise
from activemem_schemas.kinds.landmarks import Board

if TYPE_CHECKING:
    from activemem_agents.camera.rectifier import Rectifier
    from activemem_agents.camera.source import Source
    from activemem_agents.pose.offline import CameraPath, OfflinePlacer
    from activemem_vision.geometry import Array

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
    as_live: Annotated[
        bool, typer.Option("--as-live", help="Write each pose as it was found, without what was learnt later.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it is there.")] = False,
    as_json: JsonOption = False,
    **reading: Any,
) -> None:
    """Estimate the camera's pose in each frame from the pictures, as the pose agent does."""
    from activemem_agents.camera.rectifier import Rectifier
    from activemem_agents.camera.source import Source
    from activemem_agents.camera.trajectory import error_m, tum_line
    from activemem_agents.pose.offline import OfflinePlacer
    from activemem_vision.mapping import HAS_GTSAM

    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"--out must name a file in a folder that exists, not {out}")
    if out.exists() and not force:
        raise InputError(f"{out} is already there; name another with --out, or replace it with --force")
    board = board_for_poses(chessboard, square) or Board(camera="")
    note_log()
    with Source(source, **reading) as opened:
        if not opened.calibration:
            raise InputError(f"{opened.shown} has no calibration: give --calibration, or see `activemem calibrate`")
        if not HAS_GTSAM:
            note("GTSAM is not installed, so the map gets no bundle adjustment and closes no loops.")
        rectifier, placer = Rectifier(opened.calibration, is_pair=opened.is_pair), OfflinePlacer(board)
        own = _follow(opened, rectifier, placer)
    path = placer.live() if as_live else placer.refined()
    if not path.poses:
        raise InputError(
            f"none of the {len(own)} frames of {opened.shown} could be placed: "
            f"they show too little detail, and no {board.describe()}"
        )
    if (chessboard or square) and not path.on_board:
        note(f"The poses do not go by the {board.describe()}, which was not seen well.")
    poses = {time_s: rectifier.raw_pose(pose) for time_s, pose in path.poses.items()}
    out.write_text("".join(tum_line(time_s, pose) + "\n" for time_s, pose in poses.items()), "utf-8")
    error = error_m(poses, own, fit_scale=not path.is_metric)
    found = {"file": str(out), "frames": len(own), "placed": len(poses), "elsewhere": path.elsewhere}
    found |= {"metric": path.is_metric, "level": path.is_level, "error_m": error}
    report(as_json, found, f"Wrote the poses of {len(poses)} of {len(own)} frames to {out}. {_remarks(path, error)}")


def _follow(source: "Source", rectifier: "Rectifier", placer: "OfflinePlacer") -> "dict[float, Array | None]":
    """Gives the source's own pose for each frame. Ctrl-C ends a live one."""
    from activemem_vision.mapping.views import View

    own, imu = {}, source.contents.imu
    if source.is_live:
        note(f"Following {source.shown}. Ctrl-C ends it.")
    with suppress(*[KeyboardInterrupt] * source.is_live):
        for raw in progress(source, "Placing", source.frame_count or None):
            own[raw.time_s], capture = raw.world_from_camera, rectifier.apply(raw)
            assert rectifier.intrinsics
            if imu and capture.imu is not None:
                placer.locator.inertial.add(capture.imu, rectifier.camera_from(imu), ImuNoise(**imu.noise))
            depth_m = None if capture.depth_mm is None else capture.depth_mm / 1000
            placer.add(View(capture.time_s, capture.image, rectifier.intrinsics, depth_m))
    if problem := placer.locator.inertial.problem:
        note(f"Of the IMU: {problem}.")
    return own


def _remarks(path: "CameraPath", error_m: float | None) -> str:
    remarks = [
        "They are in metres." if path.is_metric else "They have no scale, which takes depth, the board or an IMU."
    ]
    if path.elsewhere:
        remarks.append(f"Left out are {path.elsewhere} more, whose maps never joined this one.")
    if error_m is not None:
        fit = "a rigid fit" if path.is_metric else "a fit of place and scale"
        remarks.append(f"They lie {error_m:.3f} m (RMS) from the source's own, after {fit}.")
    return " ".join(remarks)
