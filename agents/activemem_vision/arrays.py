"""The kinds of array that the algorithms pass round."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Image = NDArray[np.uint8]
Vectors = NDArray[np.float32]
Weights = NDArray[np.float32]


def unit(vectors: NDArray[np.floating]) -> Vectors:
    """Each vector along the last axis at length 1; a zero vector stays zero."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9), np.float32)
