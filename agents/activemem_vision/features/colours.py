"""The light and the colours of a picture."""

import cv2
import numpy as np

from activemem_vision.arrays import Image, Vectors, Weights, unit

_BINS = 6, 24, 24
HISTOGRAM_SIZE = int(np.prod(_BINS))
_SPREAD = 0.6
"""The blur of the histogram, in cells."""
_NEAR_GREY = 18
"""CIELAB chroma within which the cells are finest, since that is where look-alikes differ."""
_MOST_GAIN = 4


def brightened(image: Image, levels: Image | None = None) -> Image:
    """With the gain that brings the brightest of `levels`, or else of the image, near white."""
    brightest = np.quantile(image[::4, ::4].max(axis=2), 0.99) if levels is None else np.quantile(levels, 0.9) / 0.94
    gain = min(235 / (float(brightest) + 1), _MOST_GAIN)
    return np.asarray(cv2.convertScaleAbs(image, alpha=gain), np.uint8) if gain > 1 else image


def lab(pixels: Image) -> Weights:
    """CIELAB, with lightness from 0 to 255."""
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2Lab) - np.array([0, 128, 128], np.float32), np.float32)


def chromaticity(colours: Vectors) -> Vectors:
    """For rows of `lab`, the chroma that they would have in middling light, so that shading changes it little."""
    return np.asarray(colours[:, 1:] * 150 / (colours[:, :1] + 40), np.float32)


def histogram(pixels: Image, weights: Weights) -> Vectors:
    """Its square root, so that the dot product of two is their Bhattacharyya coefficient."""
    colours = lab(pixels).reshape(-1, 3)
    chroma = np.arcsinh(colours[:, 1:] / _NEAR_GREY) / np.arcsinh(90 / _NEAR_GREY)
    cells = (np.column_stack([colours[:, 0] / 256, (chroma + 1) / 2]).clip(0, 0.999) * _BINS).astype(np.intp)
    counts = np.bincount(np.ravel_multi_index(tuple(cells.T), _BINS), weights.ravel(), HISTOGRAM_SIZE).reshape(_BINS)
    light, a, b = (np.exp(-0.5 * (np.subtract.outer(np.arange(n), np.arange(n)) / _SPREAD) ** 2) for n in _BINS)
    return unit(np.sqrt(light @ (a @ counts @ b).reshape(_BINS[0], -1)).ravel())
