from pathlib import Path
from typing import Annotated

import typer

from activemem import InputError
from activemem_cli.terminal import JsonOption, note, print_json, progress, say

app = typer.Typer()
_MOST_PIXELS = 600_000_000
_SMALLEST_PX = 32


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
