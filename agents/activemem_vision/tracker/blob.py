"""Finds an object by colour alone, where nothing else in the scene has its colours.

This carries a track through what defeats a template: a plain thing that spins, tumbles or blurs.
"""

import math

import cv2
import numpy as np

from activemem_vision.geometry import Array, overlap
from activemem_vision.tracker.picture import Pyramid, RotatedBox

_WIDTH_PX = 320
_BINS = [6, 32, 32]
_RANGES = [0, 256, 64, 192, 64, 192]
_OWN = 0.85
"""A colour is the object's own if at least this share of it, for areas of equal size, lies on the object."""
_LEAST_SHARE = 0.7
_LEAST_PIXELS = 20


def _small(picture: Pyramid) -> tuple[Array, int]:
    halvings = picture.halvings_to(_WIDTH_PX)
    image = cv2.cvtColor(picture.level(halvings, grey=False), cv2.COLOR_BGR2YCrCb)
    image[..., 1:] = image[..., 1:].clip(64, 191)
    return image, 2**halvings


class ColourBlob:
    """The colours are those of the first view, and never change."""

    def __init__(self, picture: Pyramid, region: RotatedBox) -> None:
        image, factor = _small(picture)
        down, across = np.ogrid[: image.shape[0], : image.shape[1]]
        u, v = (across * factor - region.x) * 2 / region.width, (down * factor - region.y) * 2 / region.height
        inside, outside = u**2 + v**2 < 1, np.maximum(abs(u), abs(v)) > 1.2
        on, off = (
            cv2.calcHist([image], [0, 1, 2], mask.astype(np.uint8), _BINS, _RANGES) for mask in (inside, outside)
        )
        # The light changes, so a colour stands for its lighter and darker neighbours too.
        on, off = (cv2.blur(counts.reshape(_BINS[0], -1), (1, 3)).reshape(_BINS) for counts in (on, off))
        own = on / max(on.sum(), 1) > off / max(off.sum(), 1) * _OWN / (1 - _OWN)
        own[:, 15:17, 15:17] = False  # grey is everywhere, sooner or later
        self._own = (own & (on > off / 2)).astype(np.uint8)
        self._reliability = float(self._agrees(picture, region))

    def check(self, picture: Pyramid, region: RotatedBox) -> None:
        """The object is known to be at `region`. Colour is trusted only while it would have said the same."""
        self._reliability += 0.25 * (self._agrees(picture, region) - self._reliability)

    def find(self, picture: Pyramid, expected: RotatedBox, reach: float) -> RotatedBox | None:
        """The patch of those colours, if it is of about the expected size and within `reach` such sizes."""
        found = self._patch(picture) if self._reliability > 0.5 else None
        if found is None or not 0.5 < found.size / expected.size < 2:
            return None
        return found if math.hypot(found.x - expected.x, found.y - expected.y) < reach * expected.size else None

    def _agrees(self, picture: Pyramid, region: RotatedBox) -> bool:
        found = self._patch(picture) if self._own.any() else None
        return found is not None and overlap(found.box, region.box) > 0.5

    def _patch(self, picture: Pyramid) -> RotatedBox | None:
        """The one solid patch that has most of those colours in the image, if there is one."""
        image, factor = _small(picture)
        mask = cv2.morphologyEx(self._mask(image), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        patches = cv2.connectedComponentsWithStats(mask)[2][1:]
        if not len(patches):
            return None
        areas = patches[:, cv2.CC_STAT_AREA]
        x, y, width, height, area = patches[areas.argmax()].tolist()
        if area < max(_LEAST_PIXELS, _LEAST_SHARE * areas.sum(), 0.4 * width * height):
            return None
        return RotatedBox.of((x * factor, y * factor, width * factor, height * factor))

    def _mask(self, image: Array) -> Array:
        light = image[..., 0].astype(np.uint16) * _BINS[0] >> 8
        red, blue = ((image[..., channel] - 64) >> 2 for channel in (1, 2))
        return np.asarray(self._own.take((light * _BINS[1] + red) * _BINS[2] + blue))
