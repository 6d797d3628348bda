"""A frame as trackers use it, and the turned rectangles that they cut from it."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from activemem_vision.geometry import Array, Box, centre, centred
from activemem_vision.media.pixels import grey_of, warped

_ROUNDNESS = 1.4
"""1 is a rectangle, and 2 an ellipse."""


@dataclass(frozen=True)
class RotatedBox:
    """A rectangle by its centre, its sides in pixels, and its clockwise turn in radians."""

    x: float
    y: float
    width: float
    height: float
    angle: float = 0.0

    @classmethod
    def of(cls, box: Box) -> "RotatedBox":
        return cls(*centre(box), box[2], box[3])

    @property
    def size(self) -> float:
        return math.sqrt(self.width * self.height)

    @property
    def box(self) -> Box:
        """The upright box round it once its corners are rounded, as few objects fill the corners of theirs."""
        cos, sin = abs(math.cos(self.angle)), abs(math.sin(self.angle))
        width, height = (
            ((self.width * a) ** _ROUNDNESS + (self.height * b) ** _ROUNDNESS) ** (1 / _ROUNDNESS)
            for a, b in ((cos, sin), (sin, cos))
        )
        return centred(self.x, self.y, width, height)

    def at(self, x: float, y: float) -> "RotatedBox":
        return replace(self, x=float(x), y=float(y))

    def shifted(self, across: float, down: float) -> "RotatedBox":
        """Moved along its own axes, by shares of its own sides."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        u, v = across * self.width, down * self.height
        return self.at(self.x + cos * u - sin * v, self.y + sin * u + cos * v)

    def grown(self, across: float, down: float, turn: float = 0.0) -> "RotatedBox":
        return RotatedBox(self.x, self.y, self.width * across, self.height * down, self.angle + turn)


class Pyramid:
    """A BGR image with its halvings, made when first needed and shared by all who track in it."""

    def __init__(self, image: Array) -> None:
        self.height, self.width = image.shape[:2]
        self._levels = {False: [image], True: [grey_of(image)]}

    def level(self, halvings: int, *, grey: bool) -> Array:
        levels = self._levels[grey]
        while len(levels) <= halvings:
            levels.append(cv2.pyrDown(levels[-1]))
        return levels[halvings]

    def halvings_to(self, longest_px: int) -> int:
        return max(0, math.ceil(math.log2(max(self.width, self.height) / longest_px)))

    def cut(self, region: RotatedBox, width: int, height: int, *, grey: bool = False) -> Array:
        """The region, upright, at that many pixels. The image's edge is repeated where the region leaves it."""
        shrinking = region.size / math.sqrt(width * height)
        return self.warp(region, width, height, max(0, math.floor(math.log2(shrinking) + 0.25)), grey=grey)

    def warp(self, region: RotatedBox, width: int, height: int, halvings: int, *, grey: bool) -> Array:
        """As `cut`, from a level of the caller's choosing."""
        across, down = region.width / width, region.height / height
        cos, sin = math.cos(region.angle), math.sin(region.angle)
        a, b, c, d = cos * across, -sin * down, sin * across, cos * down
        u, v = (width - 1) / 2, (height - 1) / 2
        image_from_patch = np.array([[a, b, region.x - 0.5 - a * u - b * v], [c, d, region.y - 0.5 - c * u - d * v]])
        return warped(self.level(halvings, grey=grey), image_from_patch / 2**halvings, (width, height))
