"""The one picture that is kept of a thing."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from activemem import Blob
from activemem.pictures import encode_image
from activemem_vision.arrays import Array
from activemem_vision.geometry import Box, Size, area, crop, intersection, padded, shared_area
from activemem_vision.media.pixels import grey_of, shrunk
from activemem_vision.places.measurements import Viewpoint

PAINT_COST = 10
"""The quality that a crop would lose if all of it were painted out."""
_MARGIN = 0.15
"""On each side, as a share of the thing's size. Teaching needs some of the surroundings."""
_LARGE = 0.2, 0.6
"""The shares of the frame between which a box's margin shrinks to nothing."""
_AMPLE_PX = 160
_SHARP = 0.4
GREY = 128
_CELLS = 32


@dataclass(frozen=True, eq=False)
class Crop:
    viewpoint: Viewpoint
    """Without pixels."""
    box: Box
    covers: Box
    quality: float
    picture: Blob
    size: int
    meaning: str | None = None


@dataclass(frozen=True, eq=False)
class Cutting:
    """A crop that is not yet encoded, so that more of it can still be painted out."""

    viewpoint: Viewpoint
    box: Box
    quality: float
    pixels: Array

    @classmethod
    def of(cls, image: Array, viewpoint: Viewpoint, box: Box, quality: float) -> "Cutting":
        pixels = crop(image, crop_box(box, viewpoint.size)).copy()
        return cls(replace(viewpoint, background=None), box, quality, pixels)

    def paint_out(self, boxes: Iterable[Box], *, only_margin: bool = False) -> None:
        left, top, _, _ = crop_box(self.box, self.viewpoint.size)
        painted = np.zeros(self.pixels.shape[:2], bool)
        for x, y, width, height in boxes:
            crop(painted, padded((x - left, y - top, width, height), 0.5))[:] = True
        if only_margin:
            crop(painted, (self.box[0] - left, self.box[1] - top, *self.box[2:]))[:] = False
        self.pixels[painted] = GREY

    def encoded(self, longest_px: int) -> Crop:
        picture = encode_image(shrunk(self.pixels, longest_px)[0], quality=88)
        covers = crop_box(self.box, self.viewpoint.size)
        return Crop(self.viewpoint, self.box, covers, self.quality, picture, len(picture.data or b""))


def crop_box(box: Box, size: Size) -> Box:
    """In whole pixels."""
    x, y, width, height = box
    margin = float(np.interp(area(box) / (size[0] * size[1]), _LARGE, (_MARGIN, 0)))
    left, top = round(x - margin * width), round(y - margin * height)
    right, bottom = round(x + (1 + margin) * width), round(y + (1 + margin) * height)
    return intersection((left, top, right - left, bottom - top), (0, 0, *size))


def covered_share(box: Box, covers: Iterable[Box]) -> float:
    cells = np.zeros((_CELLS, _CELLS), bool)
    across, down = _CELLS / box[2], _CELLS / box[3]
    for x, y, width, height in (each for each in covers if shared_area(each, box)):
        crop(cells, ((x - box[0]) * across, (y - box[1]) * down, width * across, height * down))[:] = True
    return float(cells.mean())


def blur_of(image: Array, box: Box) -> float:
    """From 0 to 1, by how much finer detail there is than coarse."""
    grey = grey_of(crop(image, box)).astype(np.float32)
    fine, coarse = (float((grey - cv2.GaussianBlur(grey, (0, 0), sigma)).std()) + 0.1 for sigma in (1, 3))
    return float(np.clip(2 * math.log(_SHARP * coarse / fine), 0, 1))


def quality_of(box: Box, log_odds: float, *, cut_off: bool) -> float:
    """Higher for a large, whole and distinct thing. It has a ceiling, so that a crop is not replaced for ever."""
    return min(log_odds, 0) + math.log(min(area(box), _AMPLE_PX**2)) - 2 * cut_off
