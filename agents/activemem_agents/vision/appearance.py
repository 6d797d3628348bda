"""What one box of an image looks like: a descriptor to compare, and patches to search for."""

from dataclasses import dataclass

import cv2
import numpy as np

from activemem_agents.vision.crops import (
    Crop,
    Image,
    Weights,
    area,
    colour_cells,
    colour_density,
    cut,
    foreground,
    intersection,
    resized,
)
from activemem_agents.vision.embedding import PATCH_PX, Embedding, Vectors, unit
from activemem_agents.vision.geometry import Box


@dataclass(frozen=True)
class AppearanceSettings:
    patches: int = 64
    """Patches on the object. More see finer detail, and cost time in proportion."""
    shares: tuple[float, float, float] = (0.3, 0.35, 0.35)
    """How much the class token, the object's mean patch and its colours count. Colour separates look-alikes, and
    suffers first when the light changes."""
    colour_spread: tuple[float, float] = (2.0, 0.6)
    """Blur of the colour histogram, in cells of lightness and chroma. More forgives the light, and tells less."""
    patch_colour: float = 0.2
    """How much a patch's hues count beside its token. More parts an object from neighbours of its kind."""


SETTINGS = AppearanceSettings()


@dataclass(frozen=True)
class Appearance:
    descriptor: Vectors
    """A unit vector: the dot product of two is their similarity."""
    parts: Vectors
    """The patches on the object."""
    surround: Vectors
    """The patches beside it."""
    extent: Box
    """The box, drawn in to the object's silhouette where that is clear."""


def patch_features(embedding: Embedding, crop: Crop, settings: AppearanceSettings = SETTINGS) -> Vectors:
    """A unit vector for each patch, of its token and its hues."""
    return _with_hues(embedding.embed(crop.pixels).patches, crop.pixels, settings)


def describe(embedding: Embedding, image: Image, box: Box, settings: AppearanceSettings = SETTINGS) -> Appearance:
    crop = cut(image, box, settings.patches, margin=1)
    tokens = embedding.embed(crop.pixels)
    mask = silhouette(crop.pixels)
    weights = resized(mask, crop.grid)
    mean = unit(np.tensordot(weights**2, tokens.patches, 2))
    colours = _colours(_halved(crop.pixels), mask, settings)
    blocks = zip(settings.shares, (tokens.whole, mean, colours), strict=True)
    descriptor = np.concatenate([np.float32(share**0.5) * block for share, block in blocks])
    patches = _with_hues(tokens.patches, crop.pixels, settings)
    solid = intersection(crop.bounds(cv2.blur(mask, (5, 5)) > 0.4), box)
    return Appearance(
        descriptor,
        parts=patches[weights > 0.55 * weights.max()],
        surround=patches[weights < 0.1 * weights.max()],
        extent=solid if area(solid) > 0.5 * area(box) else box,
    )


def silhouette(pixels: Image) -> Weights:
    """How surely each pixel shows the object, at half the size of a crop that has a margin of one patch."""
    small = _halved(pixels)
    margin_px = PATCH_PX // 2
    down, across = (np.linspace(-1, 1, side - 2 * margin_px) ** 2 for side in small.shape[:2])
    prior = np.pad(0.1 + 0.5 * np.exp(-1.2 * np.add.outer(down, across) ** 2), margin_px).astype(np.float32)
    mask = foreground(small, prior)
    _, pieces = cv2.connectedComponents((mask < 0.5).astype(np.uint8), connectivity=4)
    mask[(pieces != pieces[0, 0]) & (pieces > 0)] = 0.8  # enclosed, so a part in the background's colour
    # Where colour finds next to nothing, as with a white cup on a white table, the prior has to do.
    return mask if mask.sum() > 0.25 * prior.sum() else np.maximum(mask, prior)


def _halved(pixels: Image) -> Image:
    return np.asarray(cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)


def _with_hues(tokens: Vectors, pixels: Image, settings: AppearanceSettings) -> Vectors:
    """Shares each pixel out among eight hues as far as it is colourful, and else between dark and light."""
    rows, columns = tokens.shape[:2]
    lab = cv2.cvtColor(cv2.resize(pixels, (3 * columns, 3 * rows), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2Lab)
    light, a, b = np.moveaxis(lab.astype(np.float32) - np.array([0, 128, 128], np.float32), 2, 0)[..., None]
    colourful = 1 - np.exp(-((np.hypot(a, b) / (8 + 0.05 * light)) ** 2))
    hues = np.exp(5 * np.cos(np.arctan2(b, a) - np.arange(8, dtype=np.float32) * np.pi / 4))
    bright = ((light - 40) / 110).clip(0, 1)
    shares = [
        colourful * hues / hues.sum(axis=2, keepdims=True),
        (1 - colourful) * bright,
        (1 - colourful) * (1 - bright),
    ]
    palette = np.sqrt(np.concatenate(shares, axis=2).reshape(rows, 3, columns, 3, -1).mean(axis=(1, 3)))
    share = settings.patch_colour
    return np.concatenate([(1 - share) ** 0.5 * tokens, share**0.5 * palette], axis=2, dtype=np.float32)


def _colours(pixels: Image, mask: Weights, settings: AppearanceSettings) -> Vectors:
    """The root of a histogram, so that a dot product is the Bhattacharyya coefficient."""
    density = colour_density(colour_cells(pixels), mask**2, settings.colour_spread)
    return unit(np.sqrt(density.reshape(4, 5, -1).sum(axis=1).ravel()))
