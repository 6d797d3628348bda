"""Boxes for everything in an image that could be an object, whatever has been taught: one pass of OWL-ViT."""

import math
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt

from activemem_schemas.fields import Probability
from activemem_vision.arrays import Vectors, unit
from activemem_vision.features.networks import owlvit
from activemem_vision.features.networks.checkpoints import WEIGHTS_FILE, Arrays, Checkpoint
from activemem_vision.features.networks.graphs import Transformer
from activemem_vision.features.networks.sessions import WORDS_IDLE_S
from activemem_vision.features.networks.text import TextEncoder
from activemem_vision.geometry import Box
from activemem_vision.media.pixels import grid_shape, resized

CHECKPOINT = Checkpoint(
    "OWL-ViT",
    "google/owlvit-base-patch32",
    "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    613,
    "ACTIVEMEM_PROPOSAL_MODEL",
    owlvit.convert,
    (WEIGHTS_FILE, owlvit.VOCABULARY_FILE),
)
TEXT_CHECKPOINT = replace(CHECKPOINT, title="OWL-ViT-text", convert=owlvit.convert_text, idle_s=WORDS_IDLE_S)
_PATCH_PX = 32
_MEAN_RGB = np.array([0.48145466, 0.4578275, 0.40821073], np.float32) * 255
_DEVIATION_RGB = np.array([0.26862954, 0.26130258, 0.27577711], np.float32) * 255


@dataclass(frozen=True)
class ProposalSettings:
    patches: PositiveInt = 336
    """On the image, each of which gives one box. It was trained with 576, which take 1.9 times as long."""
    least_patch_px: PositiveFloat = 20
    """A small image gets fewer patches, of this many of its pixels across."""
    same_box: Probability = 0.7
    """The overlap from which only the more object-like of two boxes is kept. Higher wastes verification."""
    least_side_px: PositiveFloat = 8
    """Smaller boxes are dropped."""
    least_log_odds: float = -6
    """Of being a thing or a person. Lower lets in patches of ground, which resemble anything dark or plain."""


@dataclass(frozen=True, eq=False)
class Proposal:
    box: Box
    objectness: float
    """Log odds, which are low: a plain object has about -2."""
    personness: float
    """The same, for a person, an arm or a hand."""
    embedding: Vectors
    shift: float = 0
    scale: float = 1
    """The log odds that it is what a text names are `(embedding @ text + shift) * scale`."""


class Proposer:
    def __init__(self, digest: str, arrays: Arrays) -> None:
        self.name = f"owlvit-{digest}-int8"
        self._transformer = Transformer(arrays["graph"], arrays["positions"], _PATCH_PX)
        self._prompts = arrays["objects"], arrays["people"]
        self.categories = {name: arrays[name] for name in owlvit.CATEGORIES}
        """For each, the unit vectors of its prompts."""

    def propose(self, image_bgr: NDArray[np.uint8], settings: ProposalSettings | None = None) -> list[Proposal]:
        """The most distinct first. They may be parts of one another."""
        settings = settings or ProposalSettings()
        height, width = image_bgr.shape[:2]
        patches = min(settings.patches, width * height / settings.least_patch_px**2)
        columns, rows = grid_shape(patches, width / height)
        pixels = resized(image_bgr, (columns * _PATCH_PX, rows * _PATCH_PX), cv2.INTER_CUBIC)
        logits, embeddings, shift, scale = self._transformer.run((pixels[..., ::-1] - _MEAN_RGB) / _DEVIATION_RGB)
        boxes, embeddings = _boxes(logits, rows, columns) * (width, height, width, height), unit(embeddings)
        scale = scale + 1
        objects, people = (((embeddings @ each.T + shift) * scale).max(axis=1) for each in self._prompts)
        odds = np.exp(np.maximum(objects, people)) * (boxes[:, 2:].min(axis=1) >= settings.least_side_px)
        kept = cv2.dnn.NMSBoxes(boxes.tolist(), odds.tolist(), math.exp(settings.least_log_odds), settings.same_box)
        return [
            Proposal(
                tuple(boxes[i].tolist()), objects.item(i), people.item(i), embeddings[i], shift.item(i), scale.item(i)
            )
            for i in kept
        ]


def _boxes(logits: Vectors, rows: int, columns: int) -> Vectors:
    """In shares of the image. The network gives a centre and a size, relative to its patch's far corner and size."""
    down, across = np.mgrid[1 : rows + 1, 1 : columns + 1].reshape(2, -1)
    own = np.stack(np.broadcast_arrays(across / columns, down / rows, 1 / columns, 1 / rows), axis=1)
    middle, size = np.split(0.5 + 0.5 * np.tanh((logits + np.log(own + 1e-4) - np.log1p(1e-4 - own)) / 2), 2, axis=1)
    low, high = (middle - size / 2).clip(0, 1), (middle + size / 2).clip(0, 1)
    return np.hstack([low, high - low])


@cache
def load_proposer() -> Proposer:
    return Proposer(*CHECKPOINT.load())


@cache
def load_text_encoder() -> TextEncoder:
    return TextEncoder(TEXT_CHECKPOINT.load()[1])
