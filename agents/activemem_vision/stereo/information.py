"""The mutual-information cost of Kim, Kolmogorov and Zabih: what a pair of values costs is learned from the matches.

An image is a stack of 8-bit cues: its colours, and its horizontal gradient. Each cue has a table of pointwise mutual
information. A cue that says nothing about the other camera gets a flat table, and so drops out by itself.
"""

import cv2
import numpy as np
from numba import njit

from activemem_vision.geometry import Array

GRADIENT = 3
"""Its place among the cues."""
_LEVELS = 256
_MISMATCHED = 0.1
"""The share of pixels that are expected to match nothing. It bounds what any one of them can cost."""
_LARGEST_DRIFT = 12
_PARZEN_SIGMAS = (0.1, 1.0, 2.5)


def cues(image: Array) -> Array:
    """(4, height, width), from BGR."""
    grey = image.mean(axis=2, dtype=np.float32)
    slope = cv2.Sobel(grey, cv2.CV_32F, 1, 0, ksize=1)
    companded = 127.5 + 127.5 * slope / (abs(slope) + 4 * abs(slope).mean() + 1e-6)
    return np.ascontiguousarray([*np.moveaxis(image, 2, 0), companded.astype(np.uint8)])


def _joint(left: Array, right: Array) -> Array:
    counts = np.bincount(left.ravel().astype(np.intp) * _LEVELS + right.ravel(), minlength=_LEVELS**2)
    return counts.reshape(_LEVELS, _LEVELS).astype(np.float32)


def _ratio(joint: Array, sigmas: tuple[float, float]) -> Array:
    """p(l, r) / p(l) p(r), by a Parzen window."""
    smooth = cv2.GaussianBlur(joint, (0, 0), sigmaX=sigmas[1], sigmaY=sigmas[0])
    independent = np.outer(smooth.sum(axis=1), smooth.sum(axis=0)) / max(smooth.sum(), 1)
    return np.asarray(_MISMATCHED + (1 - _MISMATCHED) * (smooth + 0.01) / (independent + 0.01))


def _table(left: Array, right: Array) -> tuple[Array, float]:
    """The costs for matched values, and their mutual information in nats.

    Half the matches choose the window for the other half, as a jagged mapping or a small image needs its own width.
    """
    half = len(left) // 2
    taught, held_out = _joint(left[:half], right[:half]), _joint(left[half:], right[half:])
    sharp, *smooth = _PARZEN_SIGMAS
    windows = [window for sigma in smooth for window in ((sigma, sigma), (sigma, sharp), (sharp, sigma))]
    information, window = max((float((held_out * np.log(_ratio(taught, each))).sum()), each) for each in windows)
    return -np.log(_ratio(taught + held_out, window)), information / max(half, 1)


def learn(left: Array, right: Array, disparity: Array, trusted: Array) -> tuple[Array, Array]:
    """The M step: a table for each of the left cues, and the right cues in the order that suits them.

    Colours are paired by their information, so the cameras need not agree on which is which.
    """
    rows, columns = np.nonzero(trusted & (np.rint(disparity) <= np.arange(disparity.shape[1])))
    mixed = np.random.default_rng(0).permutation(len(rows))
    rows, columns = rows[mixed], columns[mixed]
    mine = left[:, rows, columns]
    theirs = right[:, rows, columns - np.rint(disparity[rows, columns]).astype(int)]
    chosen = [max(((*_table(mine[c], theirs[o]), o) for o in range(3)), key=lambda t: t[1]) for c in range(3)]
    tables = [table for table, _, _ in chosen] + [_table(mine[GRADIENT], theirs[GRADIENT])[0]]
    return np.array(tables, np.float32), right[[other for _, _, other in chosen] + [GRADIENT]]


def even_out(left: Array, right: Array, disparity: Array, trusted: Array, sigma_px: float) -> Array:
    """The left cues without the slow drift that vignetting and gloss add to the mapping. `right` is from `learn`."""
    columns = np.arange(disparity.shape[1]) - np.rint(disparity).astype(int)
    trusted = trusted & (columns >= 0)
    evened = left.copy()
    for colour in range(GRADIENT):
        matched = np.take_along_axis(right[colour], np.maximum(columns, 0), axis=1)
        below = _joint(left[colour][trusted], matched[trusted]).cumsum(axis=0)
        residual = left[colour] - (below < below[-1] / 2).sum(axis=0).astype(np.float32)[matched]
        weight = (trusted & (abs(residual) < _LARGEST_DRIFT)).astype(np.float32)
        total, support = (cv2.GaussianBlur(each, (0, 0), sigma_px) for each in (residual * weight, weight))
        evened[colour] = np.clip(np.rint(left[colour] - total / (support + 0.02)), 0, _LEVELS - 1)
    return evened


@njit(cache=True, nogil=True)
def cost_volume(left: Array, right: Array, tables: Array, disparities: int) -> Array:
    """(disparities, height, width): the tables' sum. Past the right image's edge, the nearest cost stands in."""
    count, height, width = left.shape
    volume = np.zeros((disparities, height, width), np.float32)
    for cue in range(count):
        for y in range(height):
            for x in range(width):
                costs = tables[cue, left[cue, y, x]]
                for d in range(min(disparities, x + 1)):
                    volume[d, y, x] += costs[right[cue, y, x - d]]
    for d in range(disparities):
        for y in range(height):
            volume[d, y, :d] = volume[d, y, d]
    return volume
