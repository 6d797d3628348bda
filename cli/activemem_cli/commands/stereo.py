from pathlib import Path
from typing import Annotated

import typer

from activemem import InputError
from activemem_cli.terminal import note

app = typer.Typer()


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
