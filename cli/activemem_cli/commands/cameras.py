"""Publishing a camera, and calibrating it."""

import logging
import re
import signal
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from activemem import BlockingMemory, InputError
from activemem_cli.terminal import JsonOption, note, print_json, progress, say
from activemem_schemas.kinds.landmarks import Board, Chessboard

app = typer.Typer()

_MOST_SEARCHED = 150
"""Frames, spread over the video. Neighbours add nothing."""
ChessboardOption = Annotated[
    str | None,
    typer.Option(metavar="COLUMNSxROWS", help="The board is a plain chessboard with these inner corners, as in 9x6."),
]
SquareOption = Annotated[
    float | None, typer.Option(metavar="MM", help="The side of a square. The marker board's is 40 at its true size.")
]
SOURCE_HELP = (
    "A webcam's number, a video, a recording's folder, or a stream's URL such as rtsp://user@host/path. Leave its "
    "password out: it is asked for, or read from ACTIVEMEM_STREAM_PASSWORD; add _FILE to that name to give a file. "
    "Write {token} for another secret, which is ACTIVEMEM_STREAM_TOKEN."
)


@app.command()
def camera(
    source: Annotated[str, typer.Argument(help=SOURCE_HELP)],
    speed: Annotated[float | None, typer.Option(help="Play a file this many times as fast as it was filmed.")] = None,
    lockstep: Annotated[bool, typer.Option("--lockstep", help="Wait for the agents at each frame.")] = False,
    name: Annotated[str | None, typer.Option(help="The camera's name. By default it comes from the source.")] = None,
    world: Annotated[str | None, typer.Option(help="Cameras share positions only within one named world.")] = None,
    calibration: Annotated[Path | None, typer.Option(help="A camera.yaml, from `calibrate` or from ROS.")] = None,
    right: Annotated[str | None, typer.Option(metavar="SOURCE", help="The right camera of a stereo pair.")] = None,
    record: Annotated[Path | None, typer.Option(metavar="DIR", help="Also save a recording in this folder.")] = None,
    publish: Annotated[bool, typer.Option(help="With --no-publish, --record needs no server.")] = True,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="When a file was filmed, as in `1h ago`.")] = None,
    chessboard: ChessboardOption = None,
    square: SquareOption = None,
) -> None:
    """Publish a webcam, stream, video or recording, until its end or Ctrl-C."""
    from activemem_agents.camera.publisher import Pace, Publisher
    from activemem_agents.camera.recorder import Recorder
    from activemem_agents.camera.source import Source
    from activemem_agents.pose.boards import check_for_poses

    if not (publish or record):
        raise InputError("--no-publish leaves nothing to do without --record DIR")
    about_board = {"--world": world, "--chessboard": chessboard, "--square": square}
    about_frames = {"--lockstep": lockstep, "--start": start, **about_board}
    if not publish and (option := _first_given(about_frames)):
        raise InputError(f"{option} is about what is published, so it does not go with --no-publish")
    if chessboard and square is None:
        raise InputError("--chessboard needs --square, the side of its squares in millimetres")
    logging.basicConfig(format="%(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    count, recorder, publisher = 0, None, None
    with ExitStack() as stack:
        opened = stack.enter_context(Source(source, right=right, calibration=calibration))
        if not opened.calibration and (option := _first_given(about_board)):
            raise InputError(
                f"{option} is about poses, which need the camera's --calibration: see `activemem calibrate`"
            )
        name, pace = (name or "").strip() or opened.name, Pace(opened, speed)
        check_for_poses(board := _board_of(chessboard, square))
        if publish:
            memory = stack.enter_context(BlockingMemory.connect(patience_s=5 if opened.is_live else 60))
            if lockstep and not memory.status(wait_s=2).settled:
                note("Waiting for the agents to catch up; `activemem status` shows which.")
            publisher = Publisher(memory, opened, name=name, world=world, speed=speed, lockstep=lockstep, start=start)
        if record:
            recorder = stack.enter_context(Recorder(record, opened.size, opened.fps, opened.calibration))
        if publisher:
            publisher.declare(None if board == _board_of(None, None) else board)
        if opened.is_live:
            doing = "Publishing" if publish else "Recording"
            note(f"{doing} the camera {name}, {opened.size[0]}x{opened.size[1]}. Ctrl-C ends it.")
        try:
            for capture in opened if opened.is_live else progress(opened, name, opened.frame_count or None):
                if recorder:
                    recorder.add(capture)
                if publisher:
                    publisher.publish(capture)
                else:
                    pace.wait_for(capture)
                count += 1
        except KeyboardInterrupt:
            pass
    if publisher:
        note(f"Published {count} frames as the camera {name}.")
    if recorder:
        note(f"Recorded {recorder.frame_count} frames in {record}.")


def _first_given(options: Mapping[str, object]) -> str | None:
    return next((name for name, value in options.items() if value), None)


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
    from activemem_agents.pose.boards import BoardFinder, describe
    from activemem_vision.geometry.calibration import write_calibration

    if out.exists() and not force:
        raise InputError(f"{out} is already there; name another with --out, or replace it with --force")
    board = _board_of(chessboard, square)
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


def _board_of(chessboard: str | None, square_mm: float | None) -> Board:
    board = Board(camera="")
    if square_mm is not None:
        if not 2 <= square_mm <= 1000:
            raise InputError(f"--square is a square's side in millimetres, from 2 to 1000; not {square_mm:g}")
        board = board.changed(square_m=square_mm / 1000)
    if chessboard is not None:
        if not (counts := re.fullmatch(r"\s*(\d+)\s*[x\u00d7,]\s*(\d+)\s*", chessboard.lower())):
            raise InputError(f"--chessboard takes the numbers of inner corners, as in 9x6; not {chessboard!r}")
        board = board.changed(chessboard=Chessboard(columns=int(counts[1]), rows=int(counts[2])))
    return board
