"""Augmented views: the object turned, lit differently, blurred, and set among other things."""

from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from activemem_vision.arrays import Image, Weights
from activemem_vision.features.appearance import silhouette
from activemem_vision.features.crops import cut
from activemem_vision.features.networks.embedding import PATCH_PX
from activemem_vision.geometry import Array, Box
from activemem_vision.media.pixels import resized

_CANVAS_PX = 320
_TURNS_DEG = 90, 0, 270, 0, 180, 0, 0, 45, 0, 315


@dataclass(frozen=True)
class VariationSettings:
    """Standard deviations. Larger ones prepare for more change, and blur the line between look-alikes."""

    turn_deg: NonNegativeFloat = 20.0
    """Of the turn in the picture's plane."""
    squash: NonNegativeFloat = 0.15
    """Of the logarithm of the proportions, as when the object is seen from higher up."""
    exposures: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (1.0, 0.75, 1.25, 0.55, 0.9)
    """Gains, taken in turn, so that a few variations already span them."""
    contrast: NonNegativeFloat = 0.2
    """Of the logarithm of the gamma."""
    tint: NonNegativeFloat = 0.04
    """Of the logarithm of each channel's own gain."""


def vary(image: Image, box: Box, number: int, seed: int, settings: VariationSettings) -> tuple[Image, Box]:
    """A variation, and the box in it. Odd numbers get new surroundings; half lie on a side or upside down."""
    random = np.random.default_rng([seed, number])
    margin = 8
    source = cut(image, box, 100, margin)
    close = cut(image, box, 100, 1).pixels
    inner = resized(silhouette(close), close.shape[1::-1], cv2.INTER_LINEAR)
    mask = np.pad(inner / inner.max(), (margin - 1) * PATCH_PX)
    turn_deg = random.normal(0, settings.turn_deg) + _TURNS_DEG[number % len(_TURNS_DEG)]
    motion = _motion(source.pixels.shape, turn_deg, float(np.exp(random.normal(0, settings.squash))))
    size = (_CANVAS_PX, _CANVAS_PX)
    picture = cv2.warpAffine(source.pixels, motion, size, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
    mask = np.asarray(cv2.warpAffine(mask, motion, size), np.float32)
    if number % 2:
        picture = _pasted(picture, mask, _clutter(random))
    gain = settings.exposures[(number + seed) % len(settings.exposures)] * np.exp(random.normal(0, settings.tint, 3))
    contrast = np.exp(random.normal(0, settings.contrast))
    picture = (255 * gain * (picture.clip(0) / 255) ** contrast).astype(np.float32)
    if number % 3 == 2:
        picture = cv2.GaussianBlur(picture, (0, 0), random.uniform(1, 2.5)).astype(np.float32)
    x, y, w, h = cv2.boundingRect((mask > 0.4).astype(np.uint8))
    return picture.clip(0, 255).astype(np.uint8), (x, y, w, h)


def _motion(shape: tuple[int, ...], turn_deg: float, squash: float) -> Array:
    linear = cv2.getRotationMatrix2D((0, 0), turn_deg, 0.85)[:, :2] @ np.diag([1 / squash**0.5, squash**0.5])
    return np.column_stack([linear, _CANVAS_PX / 2 - linear @ (shape[1] / 2, shape[0] / 2)])


def _pasted(picture: Weights, mask: Weights, backdrop: Weights) -> Weights:
    alpha = (2.5 * mask - 0.5).clip(0, 1)[..., None]
    return np.asarray(alpha * picture + (1 - alpha) * backdrop, np.float32)


def _clutter(random: np.random.Generator) -> Weights:
    """Overlapping shapes of all sizes, which have much the statistics of real scenes."""
    canvas = np.full((_CANVAS_PX, _CANVAS_PX, 3), random.uniform(20, 235), np.uint8)
    for size in np.sort(12 / random.uniform(0.04, 1, 60))[::-1]:
        colour = (random.uniform(10, 245) + random.normal(0, 28, 3)).clip(0, 255).tolist()
        shape = (
            random.uniform(0, _CANVAS_PX, 2).tolist(),
            (size * random.uniform(0.4, 2, 2)).tolist(),
            random.uniform(0, 180),
        )
        if random.random() < 0.5:
            cv2.ellipse(canvas, shape, colour, -1, cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(canvas, cv2.boxPoints(shape).astype(np.int32), colour, cv2.LINE_AA)
    grain = random.normal(0, 5, (_CANVAS_PX, _CANVAS_PX, 1))
    return np.asarray(cv2.GaussianBlur(canvas, (0, 0), 1.2) + grain, np.float32)
