from pathlib import Path
from typing import Annotated

import typer

from activemem import InputError
from activemem_cli.boards import ChessboardOption, SquareOption, board_of
from activemem_cli.terminal import JsonOption, note, print_json, progress, say

app = typer.Typer()
_MOST_SEARCHED = 150
"""Frames, spread over the video. Neighbours add nothing."""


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
    from activemem_agents.pose.boards import BoardFinder, describe
    from activemem_vision.geometry.calibration import write_calibration

    if out.exists() and not force:
        raise InputError(f"{out} is already there; name another with --out, or replace it with --force")
    board = board_of("", chessboard, square)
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
            if number % step == 0:
                first, second = (
                    None if image is None else finder.find(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))
                    for image in (capture.image, capture.right)
                )
                views.append((first, second))
    if not any(first for first, _ in views):
        advice = "count its inner corners" if chessboard else "for a plain chessboard, give --chessboard, as in 9x6"
        raise InputError(f"{source.shown} does not show a {describe(board).partition(' with')[0]}: {advice}")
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
