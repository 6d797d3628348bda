"""The embedding that describes a crop: DINOv2."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from activemem_vision.arrays import Vectors, unit
from activemem_vision.features.networks import dinov2
from activemem_vision.features.networks.checkpoints import Arrays, Checkpoint
from activemem_vision.features.networks.graphs import Transformer

CHECKPOINT = Checkpoint(
    "DINOv2", "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", 88, "ACTIVEMEM_MODEL", dinov2.convert
)
PATCH_PX = 14
_MEAN_RGB = np.array([0.485, 0.456, 0.406], np.float32) * 255
_DEVIATION_RGB = np.array([0.229, 0.224, 0.225], np.float32) * 255


@dataclass(frozen=True)
class Tokens:
    """Unit vectors: one for the whole image, and two for each patch as (rows, columns, width)."""

    whole: Vectors
    patches: Vectors
    textures: Vectors
    """From the middle layer, which still knows the surface where the last knows the kind of thing."""


class Embedding:
    def __init__(self, digest: str, arrays: Arrays) -> None:
        self.name = f"dinov2-{digest}-int8"
        self._transformer = Transformer(arrays["graph"], arrays["positions"], PATCH_PX)

    def embed(self, image_bgr: NDArray[np.uint8]) -> Tokens:
        """The image's sides are multiples of `PATCH_PX`."""
        grid = image_bgr.shape[0] // PATCH_PX, image_bgr.shape[1] // PATCH_PX, -1
        last, middle = map(unit, self._transformer.run((image_bgr[..., ::-1] - _MEAN_RGB) / _DEVIATION_RGB))
        return Tokens(last[0], last[1:].reshape(grid), middle[1:].reshape(grid))


@cache
def load_embedding() -> Embedding:
    return Embedding(*CHECKPOINT.load())
