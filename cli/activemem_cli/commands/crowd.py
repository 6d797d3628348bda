"""`activemem crowd`: tracks from a fixed camera's detections."""

from pathlib import Path
from typing import Annotated

import typer

from activemem import InputError
from activemem_cli.terminal import note, progress

app = typer.Typer()


@app.command()
def crowd(
    detections: Annotated[Path, typer.Argument(help="A MOTChallenge file: frame,id,x,y,w,h,score on each line.")],
    out: Annotated[Path, typer.Option(help="Where to write the tracks, in the same format.")],
    video: Annotated[Path | None, typer.Option(help="The video, which the background filter needs.")] = None,
    fps: Annotated[
        float | None, typer.Option(min=0.01, max=1000, help="Frames a second; by default the video's.")
    ] = None,
    without: Annotated[
        list[str] | None, typer.Option(help="Leave out a filter: geometry, background, trajectory or particles.")
    ] = None,
) -> None:
    """Link a fixed camera's detections into tracks. Needs no server."""
    from activemem_agents.crowd.cascade import FILTERS, CascadeSettings
    from activemem_agents.crowd.mot import frames_without_video, read_detections, track_lines
    from activemem_vision.media.video import Video

    if unknown := set(without or ()).difference(FILTERS):
        raise InputError(f"there is no filter {unknown.pop()!r}: choose from {', '.join(FILTERS)}")
    settings = CascadeSettings(filters=frozenset(FILTERS).difference(without or ()))
    found = read_detections(detections)
    last = max(found)
    if out.exists() and any(given and given.exists() and out.samefile(given) for given in (detections, video)):
        raise InputError(f"--out {out} would overwrite the input")
    if video:
        with Video(video) as footage:
            if 0 < footage.frame_count * 1.1 < last:
                raise InputError(f"{detections} goes on to frame {last + 1}, but {video} has {footage.frame_count}")
            frames = ((number, number / fps if fps else time_s, image) for number, time_s, image in footage)
            lines = list(track_lines(found, progress(frames, "Tracking", footage.frame_count or None), settings))
    elif fps:
        lines = list(track_lines(found, frames_without_video(found, fps), settings))
    else:
        raise InputError("give --video, or --fps if there is none: motion is judged in seconds")
    out.write_text("".join(lines))
    note(f"{out}: {len({line.split(',')[1] for line in lines})} tracks")
    if max(rows[:, 4].max() for rows in found.values()) < settings.start_above:
        note(f"A track starts from a score of {settings.start_above:g}, and no detection has that.")
