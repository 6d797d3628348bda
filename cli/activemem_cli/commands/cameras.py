"""Publishing a camera, and calibrating it."""

import logging
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from activemem import InputError
from activemem_cli.boards import ChessboardOption, SquareOption, board_for_poses, board_of
from activemem_cli.source_options import SourceArgument, with_source_options
from activemem_cli.terminal import JsonOption, note, print_json, progress, say

app = typer.Typer()

_MOST_SEARCHED = 150
"""Frames, spread over the video. Neighbours add nothing."""


@app.command()
@with_source_options()
def camera(
    source: SourceArgument,
    speed: Annotated[float | None, typer.Option(help="Play a file this many times as fast as it was filmed.")] = None,
    lockstep: Annotated[bool, typer.Option("--lockstep", help="Wait for the agents at each frame.")] = False,
    name: Annotated[str | None, typer.Option(help="The camera's name. By default it comes from the source.")] = None,
    world: Annotated[str | None, typer.Option(help="Cameras share positions only within one named world.")] = None,
    record: Annotated[Path | None, typer.Option(metavar="DIR", help="Also save a recording in this folder.")] = None,
    publish: Annotated[bool, typer.Option(help="With --no-publish, --record needs no server.")] = True,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="When a file was filmed: `1h ago`, `now`.")] = None,
    chessboard: ChessboardOption = None,
    square: SquareOption = None,
    **reading: Any,
) -> None:
    """Publish a webcam, stream, video, bag or folder, until its end or Ctrl-C."""
    from activemem_agents.camera.player import Player, PlayOptions
    from activemem_agents.camera.source import Source

    if not (publish or record):
        raise InputError("--no-publish leaves nothing to do without --record DIR")
    published = {"lockstep": lockstep, "start": start, "world": world, "chessboard": chessboard, "square": square}
    if not publish and (option := next((option for option, value in published.items() if value), None)):
        raise InputError(f"--{option} is about what is published, so it does not go with --no-publish")
    options = PlayOptions(name, world, board_for_poses(chessboard, square), speed, lockstep, start, publish, record)
    logging.basicConfig(format="%(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Source(source, **reading) as opened, Player(opened, options) as player:
        if opened.is_live:
            doing = "Publishing" if publish else "Recording"
            note(f"{doing} the camera {player.name}, {opened.size[0]}x{opened.size[1]}. Ctrl-C ends it.")
        with suppress(KeyboardInterrupt):
            for _ in player if opened.is_live else progress(player, player.name, opened.frame_count or None):
                pass
    if publish:
        note(f"Published {player.frame_count} frames as the camera {player.name}.")
    if player.recorder:
        note(f"Recorded {player.recorder.frame_count} frames in {record}.")


@app.command()
def marker(
    out: Annotated[Path, typer.Option(help="The PDF to write.")] = Path("marker.pdf"),
    paper: Annotated[
        Literal["a4", "letter"], typer.Option(case_sensitive=False, help="The board's size is the same on both.")
    ] = "a4",
) -> None:
    """Write the marker board, to print at true size. It gives cameras their calibration and their pose."""
    from activemem_agents.pose.sheet import marker_pdf

    if out.suffix.lower() != ".pdf":
        raise InputError(f"the board is written as a PDF, which keeps its size; end {out} with .pdf")
    out.write_bytes(marker_pdf(paper))
    note(f"Wrote {out}. Print it at 100%, check that a square is 40 mm, and lay it flat on the table.")


@app.command()
def calibrate(
    video: Annotated[str, typer.Argument(help="A video or recording of the board, moved about and tilted.")],
    right: Annotated[str | None, typer.Option(help="The right camera's video, for a stereo pair.")] = None,
    out: Annotated[Path, typer.Option(help="The file to write, in ROS's format.")] = Path("camera.yaml"),
    chessboard: ChessboardOption = None,
    square: SquareOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it is there.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Measure a camera's focal length and lens distortion, or a stereo pair's, from a video of a board."""
    import cv2

    from activemem_agents.camera.source import Source
    from activemem_agents.pose import calibrating
    from activemem_agents.pose.boards import BoardFinder
    from activemem_vision.geometry.calibration import write_calibration

    if out.exists() and not force:
        raise InputError(f"{out} is already there; name another with --out, or replace it with --force")
    board = board_of(chessboard, square)
    finder, views = BoardFinder(board), []
    with Source(video, right=right, pictures_only=True) as source:
        if source.is_live:
            raise InputError(
                f"{source.shown} is live; record the board first: activemem camera SOURCE --record board --no-publish"
            )
        if source.is_pair and chessboard and square is None:
            raise InputError("a pair's baseline needs --square, the side of the chessboard's squares in millimetres")
        step = source.frame_count // _MOST_SEARCHED + 1
        for number, capture in enumerate(progress(source, "Finding the board", source.frame_count or None)):
            if capture.image.shape[1::-1] != source.size:
                raise InputError(f"{source.shown} changes its size at frame {number}, and a calibration is for one")
            if number % step == 0:
                first, second = (
                    None if image is None else finder.find(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))
                    for image in (capture.image, capture.right)
                )
                views.append((first, second))
    if not any(first for first, _ in views):
        advice = "count its inner corners" if chessboard else "for a plain chessboard, give --chessboard, as in 9x6"
        raise InputError(f"{source.shown} does not show a {board.describe().partition(' with')[0]}: {advice}")
    if source.is_pair:
        result = calibrating.calibrate_pair(views, source.size)
    else:
        result = calibrating.calibrate([first for first, _ in views if first], source.size)
    write_calibration(out, result.calibration)
    lens, baseline_m = (
        result.calibration.left.intrinsics,
        result.calibration.right and result.calibration.right.offset_m,
    )
    if as_json:
        quality = {"views": result.views, "error_px": result.error_px, "coverage": result.coverage}
        print_json({"file": str(out), **lens.model_dump(), "baseline_m": baseline_m, **quality})
    else:
        baseline = f", baseline {baseline_m * 1000:.1f} mm" if baseline_m else ""
        fit = f"{result.views} views fit it to {result.error_px:.2f} px"
        say(f"Wrote {out}: focal length {lens.fx:.1f} px{baseline}; {fit}.")
    if result.coverage < 0.5:
        note(f"The board reached only {result.coverage:.0%} of the picture; film it nearer the edges too.")
