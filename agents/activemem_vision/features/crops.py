"""Parts of an image cut to the embedding's grid of patches, and which of their pixels show the object."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from activemem_vision.arrays import Image, Weights
from activemem_vision.features.networks.embedding import PATCH_PX
from activemem_vision.geometry import Box
from activemem_vision.media.pixels import grid_shape, resized

_COLOUR_BINS = 20
_CLUSTER_ROUNDS = 3


@dataclass(frozen=True)
class Crop:
    """`pixels` shows the part `box` of an image, whose edge is repeated where the box leaves it."""

    pixels: Image
    box: Box

    def bounds(self, mask: NDArray[np.bool_]) -> Box:
        """The box in the image round a mask, of any resolution, that covers this crop."""
        x, y, w, h = cv2.boundingRect(mask.astype(np.uint8))
        across, down = self.box[2] / mask.shape[1], self.box[3] / mask.shape[0]
        return self.box[0] + x * across, self.box[1] + y * down, w * across, h * down


def cut(image: Image, box: Box, patches: int, margin: int = 0) -> Crop:
    """The box on about `patches` patches, in its own proportions, with `margin` more patches on each side."""
    x, y, w, h = box
    columns, rows = grid_shape(patches, w / h)
    across, down = w / columns * margin, h / rows * margin
    left, top = round(x - across), round(y - down)
    right, bottom = max(left + 1, round(x + w + across)), max(top + 1, round(y + h + down))
    height, width = image.shape[:2]
    inside = image[max(top, 0) : bottom, max(left, 0) : right]
    beyond = (max(0, -top), max(0, bottom - height), max(0, -left), max(0, right - width))
    padded = cv2.copyMakeBorder(inside, *beyond, cv2.BORDER_REPLICATE)
    size = ((columns + 2 * margin) * PATCH_PX, (rows + 2 * margin) * PATCH_PX)
    return Crop(resized(padded, size, cv2.INTER_CUBIC), (left, top, right - left, bottom - top))


def colour_cells(pixels: Image) -> NDArray[np.intp]:
    """Each pixel's cell in a grid over CIELAB, as a flat index."""
    lab = cv2.cvtColor(pixels, cv2.COLOR_BGR2Lab).astype(np.float32)
    cells = ((lab - (0, 48, 48)) * _COLOUR_BINS / (256, 160, 160)).astype(np.intp).clip(0, _COLOUR_BINS - 1)
    return np.asarray(cells @ (_COLOUR_BINS**2, _COLOUR_BINS, 1), np.intp)


def colour_density(cells: NDArray[np.intp], weights: Weights, spread: tuple[float, float]) -> Weights:
    """A histogram of weighted pixels, blurred by `spread` cells in lightness and in chroma. It sums to 1."""
    counts = np.bincount(cells.ravel(), weights.ravel(), _COLOUR_BINS**3).astype(np.float32)
    gaps = np.subtract.outer(np.arange(_COLOUR_BINS), np.arange(_COLOUR_BINS))
    light, chroma = (np.exp(-0.5 * (gaps / sigma) ** 2).astype(np.float32) for sigma in spread)
    smooth = light @ (chroma @ counts.reshape((_COLOUR_BINS,) * 3) @ chroma).reshape(_COLOUR_BINS, -1)
    return np.asarray(smooth.ravel() / max(float(smooth.sum()), 1e-9), np.float32)


def foreground(pixels: Image, prior: Weights) -> Weights:
    """How likely each pixel shows the object, by its colour. `prior` has the same size, and is 0 on sure background."""
    cells = colour_cells(pixels)
    belief, behind = prior, (prior == 0).astype(np.float32)
    for _ in range(_CLUSTER_ROUNDS):
        own = prior * colour_density(cells, belief, (2.0, 0.7))[cells]
        background = (1 - prior) * colour_density(cells, behind, (2.0, 0.7))[cells]
        belief = np.asarray(cv2.blur(own / (own + background + 1e-12), (3, 3)) * (prior > 0), np.float32)
        behind = (1 - belief) ** 4
    # Against a backdrop that is quite even, a difference too small for the histogram's cells still counts.
    lab = cv2.cvtColor(pixels, cv2.COLOR_BGR2Lab).astype(np.float32)
    distance = np.linalg.norm(lab - np.median(lab[prior == 0], axis=0), axis=2)
    distinct = distance > 6 + 4 * np.quantile(distance[prior == 0], 0.9)
    return np.asarray(np.maximum(belief, distinct & (prior > 0)), np.float32)
