"""What a crop shows and what words say, as vectors that can be compared: SigLIP."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from activemem_schemas.descriptors import Meaning
from activemem_vision.arrays import Image, Vectors, unit
from activemem_vision.features.networks import siglip
from activemem_vision.features.networks.checkpoints import WEIGHTS_FILE, Arrays, Checkpoint
from activemem_vision.features.networks.graphs import Transformer
from activemem_vision.features.networks.sessions import CROPS_IDLE_S, WORDS_IDLE_S
from activemem_vision.geometry import Box, crop, full_box, intersection, padded
from activemem_vision.media.pixels import resized

CHECKPOINT = Checkpoint(
    "SigLIP",
    "google/siglip-base-patch16-224",
    "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    813,
    "ACTIVEMEM_SEARCH_MODEL",
    siglip.convert_vision,
    (WEIGHTS_FILE, siglip.TOKENIZER_FILE),
    CROPS_IDLE_S,
)
TEXT_CHECKPOINT = replace(CHECKPOINT, title="SigLIP-text", convert=siglip.convert_text, idle_s=WORDS_IDLE_S)
_PATCH_PX = 16
_MARGIN = 0.1
"""Of the box's longer side. More shows what the thing is used with, and lets it pass for its neighbours."""


class CropEncoder:
    def __init__(self, digest: str, arrays: Arrays) -> None:
        self._digest, self._side_px = digest, _PATCH_PX * len(arrays["positions"])
        self._transformer = Transformer(arrays["graph"], arrays["positions"], _PATCH_PX)

    def encode(self, image_bgr: Image, box: Box) -> Meaning:
        seen = crop(image_bgr, intersection(padded(box, _MARGIN * max(box[2:])), full_box(image_bgr)))
        pixels = resized(seen, (self._side_px, self._side_px), cv2.INTER_CUBIC)[..., ::-1].astype(np.float32)
        return Meaning(self._digest, unit(self._transformer.run(pixels / 127.5 - 1)[0][0]))


class WordEncoder(siglip.TextTower):
    def __init__(self, digest: str, arrays: Arrays) -> None:
        super().__init__(arrays)
        self.digest = digest
        self.scale = float(arrays["scale"])
        """Turns a cosine with a crop into log odds, but for a constant."""
        self.common: Vectors = arrays["common"]
        """The meanings of `COMMON_THINGS`."""


@cache
def load_crop_encoder() -> CropEncoder:
    return CropEncoder(*CHECKPOINT.load())


@cache
def load_word_encoder() -> WordEncoder:
    return WordEncoder(*TEXT_CHECKPOINT.load())


def meaning_of(image_bgr: Image, box: Box) -> str:
    """For a candidate's document."""
    return load_crop_encoder().encode(image_bgr, box).pack()
