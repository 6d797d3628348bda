"""Compares a view with a mosaic, cell by cell: exposure, agreement and detail. `new` and `old` are cells' colours."""

import cv2
import numpy as np

from activemem_vision.geometry import Array
from activemem_vision.media.pixels import grey_of, resized

_NEIGHBOURS = np.ones((3, 3), np.uint8)
_SURROUNDINGS = (21, 21)
_PLAIN_ENERGY = 8.0
_IN_FOCUS = 0.65
"""More fine detail than this is aliasing, and must not let a far view outrank a near one."""


def grown(mask: Array, cells: int) -> Array:
    return np.asarray(cv2.dilate(mask.astype(np.uint8), _NEIGHBOURS, iterations=cells) > 0)


def despeckled(mask: Array) -> Array:
    return np.asarray(cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, _NEIGHBOURS) > 0)


def _largest(colours: Array) -> Array:
    return np.asarray(np.maximum(np.maximum(colours[..., 0], colours[..., 1]), colours[..., 2]))


def differ(new: Array, old: Array, levels: float) -> Array:
    """Where `new` is outside the range of `old` in the neighbouring cells, which forgives a slight shift."""
    return _largest(np.maximum(new - cv2.dilate(old, _NEIGHBOURS), cv2.erode(old, _NEIGHBOURS) - new)) > levels


def glare(new: Array) -> Array:
    """How much of each cell's surroundings is burnt out."""
    return cv2.blur((-_largest(-new) > 235).astype(np.float32), (9, 9))


def crispness(view: Array, mosaic: Array, shared: Array) -> Array:
    """For each cell, how much more fine detail the view has round it than the mosaic; 1 where both are plain.

    The surroundings are wide, so that a title is taken from one view, without a seam.
    """
    inner = ~grown(~shared, 1)
    energies = []
    for image in (view, mosaic):
        fine = cv2.Laplacian(cv2.GaussianBlur(grey_of(image), (3, 3), 0), cv2.CV_32F)
        energy = resized(fine * fine, shared.shape[::-1]) * inner
        energies.append(cv2.blur(cv2.blur(energy, _SURROUNDINGS), _SURROUNDINGS) + _PLAIN_ENERGY)
    return np.where(shared, np.sqrt(energies[0] / energies[1]), 1)


def sharpness_of(image: Array) -> float:
    """Fine detail against coarse, at the strongest edges. It falls with motion blur."""
    grey = grey_of(image)
    fine, coarse = (
        np.percentile(abs(cv2.Laplacian(each, cv2.CV_16S)[::2, ::2]), 99)
        for each in (grey, cv2.pyrDown(cv2.pyrDown(grey)))
    )
    return float(np.clip(fine / max(coarse, 1) / _IN_FOCUS, 0.1, 1))


def overexposure(new: Array, gain: Array, seen: Array) -> float:
    """By how much the mosaic must be dimmed, so that the view's highlights are not lost at its exposure."""
    unclipped = seen & (_largest(new) < 250)
    return float(np.percentile((new * gain)[unclipped][::3].max(axis=1), 99)) / 255 if unclipped.sum() > 50 else 1.0


def gain(new: Array, old: Array, shared: Array, change_levels: float) -> Array:
    """What brings each cell to the mosaic's exposure: one gain for each colour, and a gentle field for shading."""
    if shared.sum() < 50:
        return np.ones_like(new)
    overall = np.median(((old + 4) / (new + 4))[shared][::7], axis=0).clip(0.2, 5)
    evened = new * overall
    agreed = (shared & (_largest(abs(evened - old)) < 1.5 * change_levels)).astype(np.float32)
    window = (max(new.shape[:2]) // 12 | 1,) * 2
    wanted, got = (cv2.blur(cv2.blur(each * agreed[..., None], window), window) + 8 for each in (old, evened))
    return np.asarray(overall * wanted / got, np.float32)
