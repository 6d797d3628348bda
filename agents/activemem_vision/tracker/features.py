"""Gradient and colour features on a grid of cells."""

from functools import lru_cache

import cv2
import numpy as np

from activemem_vision.geometry import Array
from activemem_vision.media.pixels import grey_of, resized

CELL_PX = 4
_DIRECTIONS = 18
_ANGLES = np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
_HARMONICS = np.column_stack(
    [np.full(_DIRECTIONS, 0.5)]
    + [
        gain * wave(k * _ANGLES)
        for k, gain in ((1, 0.7), (2, 1), (3, 0.7), (4, 1), (6, 1))
        for wave in (np.cos, np.sin)
    ]
).astype(np.float32)
"""A few circular harmonics keep most of a histogram. Odd ones weigh less: they flip with the background's shade."""
_GRADIENT_GAIN = 2.5
_NOISE_ENERGY = 30.0


@lru_cache(maxsize=32)
def _half_cells(height: int, width: int) -> Array:
    return np.asarray((np.arange(height)[:, None] // 2 * (width // 2) + np.arange(width) // 2) * _DIRECTIONS)


def gradients(grey: Array) -> Array:
    """Histograms of oriented gradients, normalised by their neighbourhood, as rows x columns x 11."""
    height, width = grey.shape
    across, down = (cv2.Sobel(grey, cv2.CV_32F, dx, 1 - dx, ksize=1) for dx in (1, 0))
    magnitude, angle = cv2.cartToPolar(across, down)
    direction = (angle * np.float32(_DIRECTIONS / 2 / np.pi) + np.float32(0.5)).astype(np.uint8)
    direction[direction == _DIRECTIONS] = 0
    bins = (_half_cells(height, width) + direction).ravel()
    counts = np.bincount(bins, magnitude.ravel(), height * width // 4 * _DIRECTIONS).astype(np.float32)
    cells = cv2.pyrDown(counts.reshape(height // 2, width // 2, _DIRECTIONS))
    energy = cv2.GaussianBlur(np.einsum("ijk,ijk->ij", cells, cells), (3, 3), 0)
    clipped = np.minimum(cells / np.sqrt(4 * energy + _NOISE_ENERGY)[..., None], np.float32(0.2))
    return np.asarray(clipped @ (_HARMONICS * _GRADIENT_GAIN))


def describe(patch: Array) -> Array:
    """Gradients, lightness and two of chroma for each cell of a BGR patch, as channels x rows x columns."""
    shape = gradients(grey_of(patch))
    small = resized(patch, shape.shape[1::-1])
    colour = cv2.cvtColor(small, cv2.COLOR_BGR2YCrCb).astype(np.float32)
    colour -= cv2.blur(colour, (15, 15))
    colour = np.tanh(colour / np.array([60, 15, 15], np.float32))
    return np.ascontiguousarray(np.concatenate([shape, colour], axis=2).transpose(2, 0, 1))
