"""Maps between planes, as 3x3 arrays."""

import numpy as np

from activemem_vision.arrays import Array


def mapped(homography: Array, points: Array) -> Array:
    lifted = points @ homography[:, :-1].T + homography[:, -1]
    return np.asarray(lifted[..., :2] / lifted[..., 2:])


def scaling(across: float, down: float | None = None) -> Array:
    """What `cv2.resize` does to pixel coordinates."""
    down = across if down is None else down
    return np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])


def shift(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])
