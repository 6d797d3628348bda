"""Plays picture files as a video."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from activemem_schemas.pictures import MAX_FRAME_PIXELS
from activemem_vision.geometry import Array
from activemem_vision.media.images import read_image
from activemem_vision.media.pixels import scaled
from activemem_vision.media.video import USUAL_FPS, VideoFrame


def rate_of(times_s: Array) -> float:
    """The usual number in a second, of rising times."""
    step_s = float(np.median(np.diff(times_s))) if len(times_s) > 1 else 0
    return 1 / step_s if step_s > 0 else USUAL_FPS


class Sequence:
    """Its frames have the times given, in whose order they come. Each keeps its own size."""

    def __init__(self, files: list[Path], times_s: Array) -> None:
        order = np.argsort(times_s, kind="stable")
        self.files, self.times_s = [files[n] for n in order], times_s[order]
        self.height, self.width = (int(side) for side in read_picture(self.files[0]).shape[:2])
        self.fps, self.frame_count = rate_of(self.times_s), len(files)

    def __iter__(self) -> Iterator[VideoFrame]:
        for number, file in enumerate(self.files):
            yield VideoFrame(number, float(self.times_s[number]), read_picture(file))

    def close(self) -> None:
        """It keeps no file open."""


def read_picture(file: Path) -> Array:
    """A phone's photo may have more pixels than a frame may."""
    image = read_image(file)
    excess = image.shape[0] * image.shape[1] / MAX_FRAME_PIXELS
    return scaled(image, 1 / math.ceil(math.sqrt(excess))) if excess > 1 else image
