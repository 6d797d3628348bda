import logging
import signal
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from activemem import BlockingMemory, InputError
from activemem_cli.boards import ChessboardOption, SquareOption, board_of
from activemem_cli.sources import SOURCE_HELP
from activemem_cli.terminal import note, progress

app = typer.Typer()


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
    from activemem_agents.camera.publisher import Publisher
    from activemem_agents.camera.recorder import Recorder
    from activemem_agents.camera.source import Source
    from activemem_agents.pose.boards import check_for_poses

    if not (publish or record):
        raise InputError("--no-publish leaves nothing to do without --record DIR")
    about_board = {"--world": world, "--chessboard": chessboard, "--square": square}
    about_frames = {"--speed": speed, "--lockstep": lockstep, "--start": start, **about_board}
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
        name = (name or "").strip() or opened.name
        board = board_of(name, chessboard, square, None if opened.world else world)
        check_for_poses(board)
        if publish:
            memory = stack.enter_context(BlockingMemory.connect(patience_s=5 if opened.is_live else 60))
            if lockstep and not memory.status(wait_s=2).settled:
                note("Waiting for the agents to catch up; `activemem status` shows which.")
            publisher = Publisher(memory, opened, name=name, world=world, speed=speed, lockstep=lockstep, start=start)
        if record:
            recorder = stack.enter_context(Recorder(record, opened.size, opened.fps, opened.calibration))
        if publisher:
            publisher.declare(None if board == board_of(name, None, None) else board)
        if opened.is_live:
            doing = "Publishing" if publish else "Recording"
            note(f"{doing} the camera {name}, {opened.size[0]}x{opened.size[1]}. Ctrl-C ends it.")
        try:
            for capture in opened if opened.is_live else progress(opened, name, opened.frame_count or None):
                if recorder:
                    recorder.add(capture)
                if publisher:
                    publisher.publish(capture)
                count += 1
        except KeyboardInterrupt:
            pass
    if publisher:
        note(f"Published {count} frames as the camera {name}.")
    if recorder:
        note(f"Recorded {recorder.frame_count} frames in {record}.")


def _first_given(options: Mapping[str, object]) -> str | None:
    return next((name for name, value in options.items() if value), None)
