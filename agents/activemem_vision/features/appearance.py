"""What one box of an image looks like: a descriptor to name it by, and details to verify the name with."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from activemem_vision.arrays import Image, Vectors, Weights, unit
from activemem_vision.features import colours
from activemem_vision.features.crops import cut, foreground
from activemem_vision.features.keypoints import Keypoints, grey_crop
from activemem_vision.features.networks.embedding import PATCH_PX, Embedding
from activemem_vision.geometry import Box
from activemem_vision.media.pixels import resized, scaled

_PATCHES = 64
"""On the object. More see finer detail, and cost time in proportion."""
_LEAST_SPAN = 0.75
_SHARES = 0.25, 0.25, 0.2, 0.3
"""Of the descriptor: the class token, the object's mean patch, its mean texture, and its colours."""


@dataclass(frozen=True, eq=False)
class Appearance:
    descriptor: Vectors
    """A unit vector: the dot product of two is their similarity."""
    patches: Vectors
    """Those on the object."""
    patch_colours: Vectors
    """In CIELAB, as in good light."""
    box: Box
    grey: Image
    """The box's pixels, at the size for finding keypoints."""

    @cached_property
    def keypoints(self) -> Keypoints:
        return Keypoints.of(self.grey)


def describe(embedding: Embedding, image: Image, box: Box) -> Appearance:
    """`image` should have been `brightened`."""
    crop = cut(image, box, _PATCHES, margin=1)
    small, mask = scaled(crop.pixels, 0.5), silhouette(crop.pixels)
    core = np.asarray(cv2.erode(mask, np.ones((3, 3))) ** 2, np.float32)
    # The silhouette needs the whole margin; the network does as well with half of it, in four fifths of the time.
    trim, levels = PATCH_PX // 2, small.max(axis=2)[core >= 0.3 * core.max()]
    lit = colours.brightened(crop.pixels[trim:-trim, trim:-trim], levels)
    tokens = embedding.embed(lit)
    grid = tokens.patches.shape[1::-1]
    weights = resized(mask[trim // 2 : -trim // 2, trim // 2 : -trim // 2], grid)
    means = (unit(np.tensordot(weights**2, each, 2)) for each in (tokens.patches, tokens.textures))
    blocks = zip(_SHARES, (tokens.whole, *means, colours.histogram(small, core)), strict=True)
    on_object = weights > 0.55 * weights.max()
    return Appearance(
        np.concatenate([np.float32(share**0.5) * block for share, block in blocks]),
        tokens.patches[on_object],
        resized(colours.lab(lit), grid)[on_object],
        box,
        grey_crop(image, box),
    )


def block_similarities(descriptors: Vectors, descriptor: Vectors) -> Vectors:
    """A row for each of `descriptors`: its similarity in class token, mean patch, texture and colours."""
    width = (len(descriptor) - colours.HISTOGRAM_SIZE) // 3
    return np.asarray(np.add.reduceat(descriptors * descriptor, np.arange(4) * width, axis=1) / _SHARES, np.float32)


def mean_patches(descriptors: Vectors) -> Vectors:
    """The block of each descriptor that says most about the kind of thing."""
    width = (descriptors.shape[1] - colours.HISTOGRAM_SIZE) // 3
    return unit(descriptors[:, width : 2 * width])


def silhouette(pixels: Image) -> Weights:
    """How surely each pixel shows the object, at half the size of a crop that has a margin of one patch."""
    small = scaled(pixels, 0.5)
    margin_px = PATCH_PX // 2
    down, across = (np.linspace(-1, 1, side - 2 * margin_px) ** 2 for side in small.shape[:2])
    prior = np.pad(0.1 + 0.5 * np.exp(-1.2 * np.add.outer(down, across) ** 2), margin_px).astype(np.float32)
    mask = foreground(small, prior)
    _, pieces = cv2.connectedComponents((mask < 0.5).astype(np.uint8), connectivity=4)
    mask[(pieces != pieces[0, 0]) & (pieces > 0)] = 0.8  # enclosed, so a part in the background's colour
    # An object reaches the sides of its box. If not, colour has lost some of it, as of a white cup on a white table.
    spans = np.divide(cv2.boundingRect((mask > 0.5).astype(np.uint8))[2:], (len(across), len(down)))
    return mask if mask.sum() > 0.25 * prior.sum() and spans.min() > _LEAST_SPAN else np.maximum(mask, 1.4 * prior)
