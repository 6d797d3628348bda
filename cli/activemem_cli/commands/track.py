"""`activemem track`: follow one object through a video file."""

import csv
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from activemem import InputError
from activemem_cli.terminal import note, progress
from activemem_schemas.names import parse_box

app = typer.Typer()


@app.command()
def track(
    video: Annotated[Path, typer.Argument(help="A video file.")],
    box: Annotated[str, typer.Option(metavar="X,Y,W,H", help="The object in the first frame, in pixels from 0.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write, with a row for each frame.")],
    start: Annotated[int, typer.Option(min=0, help="The frame that the box is in; frames count from 0.")] = 0,
) -> None:
    """Follow one object through a video. Needs no server."""
    from activemem_vision.media.video import Video
    from activemem_vision.tracker import follow, starting_box

    given = parse_box(box)
    states = Counter[str]()
    with Video(video) as frames:
        if out.exists() and out.samefile(video):
            raise InputError(f"--out {out} would overwrite the video")
        first = starting_box(given, frames.width, frames.height)
        estimates = follow((frame.image for frame in frames.starting_at(start)), first)
        with out.open("w", newline="") as file:
            rows = csv.writer(file, lineterminator="\n")
            rows.writerow(["frame", "x", "y", "w", "h", "confidence", "state"])
            total = max(frames.frame_count - start, 0) or None
            for number, estimate in enumerate(progress(estimates, "Tracking", total), start):
                place = (f"{value:.2f}" for value in estimate.box)
                rows.writerow([number, *place, f"{estimate.confidence:.3f}", estimate.state])
                states[estimate.state] += 1
    note(f"{out}: {states.total()} frames ({', '.join(f'{count} {state}' for state, count in states.items())})")
