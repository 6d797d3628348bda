"""Algorithms run on files, with no server."""

import csv
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from activemem import InputError
from activemem_cli.terminal import JsonOption, note, print_json, progress, say
from activemem_schemas.names import parse_box

app = typer.Typer()

_MOST_PIXELS = 600_000_000
_SMALLEST_PX = 32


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
        first = next(rest := frames.starting_at(start)).image

        def images() -> Iterator[Any]:
            yield first
            for number, _, image in rest:
                if image.shape != first.shape:
                    raise InputError(f"{video} changes its shape: go on with --start {number}, and the box there")
                yield image

        estimates = follow(images(), starting_box(given, first.shape[1], first.shape[0]))
        with out.open("w", newline="") as file:
            rows = csv.writer(file, lineterminator="\n")
            rows.writerow(["frame", "x", "y", "w", "h", "confidence", "state"])
            total = max(frames.frame_count - start, 0) or None
            for number, estimate in enumerate(progress(estimates, "Tracking", total), start):
                place = (f"{value:.2f}" for value in estimate.box)
                rows.writerow([number, *place, f"{estimate.confidence:.3f}", estimate.state])
                states[estimate.state] += 1
    note(f"{out}: {states.total()} frames ({', '.join(f'{count} {state}' for state, count in states.items())})")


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


@app.command()
def stereo(
    left: Annotated[Path, typer.Argument(help="The left image of a rectified pair.")],
    right: Annotated[Path, typer.Argument(help="The right one. Its exposure or modality may differ.")],
    disparities: Annotated[int, typer.Option(help="Search from 0 to one less than this, in pixels.")],
    out: Annotated[Path, typer.Option(help="The left image's disparities, as floats: a .pfm or .tiff file.")],
    planes: Annotated[Path | None, typer.Option(help="Also save the planes, each in its own colour.")] = None,
) -> None:
    """Find the disparities and the planes of a stereo pair. Needs no server."""
    if out.suffix.lower() not in (".pfm", ".tif", ".tiff"):
        raise InputError(f"{out} cannot hold fractions of a pixel; end it with .pfm or .tiff")

    import numpy as np
    from rich.console import Console
    from rich.progress import Progress

    from activemem_vision.media.images import read_image, write_image
    from activemem_vision.stereo.matching import match

    pair = read_image(left), read_image(right)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Matching", total=1)
        found = match(*pair, disparities, progress=lambda share: bar.update(task, completed=share))
    write_image(out, found.disparity)
    if planes:
        colours = np.random.default_rng(0).integers(40, 256, (found.planes.max() + 1, 3), np.uint8)
        write_image(planes, colours[found.planes])
    if found.consistent < 0.6:
        note(
            f"Only {found.consistent:.0%} of the pixels match both ways. Check that the pair is rectified, "
            "that the left image comes first, and that --disparities reaches the nearest object."
        )


@app.command()
def mosaic(
    images: Annotated[list[Path], typer.Argument(help="Overlapping pictures of one plane, or from one standpoint.")],
    out: Annotated[Path, typer.Option(help="The mosaic, as the first picture sees it: a .png or .jpg file.")],
    as_json: JsonOption = False,
) -> None:
    """Join pictures into one mosaic. Needs no server."""
    from activemem_agents.mosaicing.stitching import compose, register
    from activemem_vision.media.images import read_image, write_image

    if out.resolve() in {path.resolve() for path in images}:
        raise InputError(f"{out} is one of the pictures to join; give --out another name")
    pictures, pixels = [], 0
    for path in images:
        pictures.append(picture := read_image(path))
        pixels += picture[..., 0].size
        if min(picture.shape[:2]) < _SMALLEST_PX:
            raise InputError(f"{path} is too small to join: a picture needs {_SMALLEST_PX} pixels each way")
        if pixels > _MOST_PIXELS:
            raise InputError(f"the pictures have over {_MOST_PIXELS // 10**6} megapixels in all; scale them down")
    steps = progress(range(len(images)), "Joining", len(images))
    next(steps)
    homographies = register(pictures, lambda: next(steps, None))
    list(steps)
    picture, mosaic_from_first = compose(pictures, homographies)
    write_image(out, picture)

    for path, homography in zip(images, homographies, strict=True):
        if homography is None:
            note(f"{path} is left out: no overlap with the others was found.")
    if as_json:
        listed = [None if each is None else (each / each[2, 2]).tolist() for each in homographies]
        print_json({"homographies": listed, "mosaic_from_first": mosaic_from_first.tolist()})
    else:
        joined = sum(each is not None for each in homographies)
        say(f"{out}: {joined} of {len(images)} pictures, {picture.shape[1]}x{picture.shape[0]} pixels")
