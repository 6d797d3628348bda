"""Planes to offer to the cut, fitted robustly to the disparities of regions."""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np

from activemem_vision.geometry import Array
from activemem_vision.stereo.costs import Costs
from activemem_vision.stereo.expansion import Window

_TRIALS = 48
_SAMPLES = 600
_INLIER_PX = 0.6
_FEWEST_PIXELS = 24
_DOUBTFUL_SHARE = 0.15


def fit_plane(
    columns: Array, rows: Array, disparities: Array, random: np.random.Generator, tries: int = _TRIALS
) -> Array:
    """(a, b, c) of `d = a x + b y + c`: RANSAC, then least squares on the inliers."""
    chosen = random.permutation(len(rows))[:_SAMPLES]
    x, y, d = columns[chosen], rows[chosen], disparities[chosen]
    design = np.column_stack([x - x.mean(), y - y.mean(), np.ones(len(x))])
    ridge = np.diag([1e-2, 1e-2, 1e-9])  # a region that is a line is taken as level across it
    triples = random.integers(len(x), size=(tries, 3))
    transposed = design[triples].transpose(0, 2, 1)
    trials = np.linalg.solve(transposed @ design[triples] + ridge, transposed @ d[triples][..., None])[..., 0]
    plane = trials[np.minimum(abs(trials @ design.T - d), _INLIER_PX).sum(axis=1).argmin()]
    for _ in range(3):
        near = abs(design @ plane - d) < _INLIER_PX
        plane = np.linalg.solve(design[near].T @ design[near] + ridge, design[near].T @ d[near])
    return np.array([plane[0], plane[1], plane[2] - plane[0] * x.mean() - plane[1] * y.mean()])


def proposals(regions: Array, disparity: Array, trusted: Array, most: int) -> Iterator[tuple[Array, Window]]:
    """For each of the largest regions, its plane and a window round it into which the plane may grow."""
    random = np.random.default_rng(0)
    height, width = regions.shape
    sizes = np.bincount(regions[trusted])
    for region in np.argsort(-sizes, kind="stable")[:most]:
        if sizes[region] < _FEWEST_PIXELS:
            break
        inside = regions == region
        rows, columns = np.divmod(np.flatnonzero(inside & trusted), width)
        x, y, w, h = cv2.boundingRect(inside.view(np.uint8))
        margin = 12 + int(np.sqrt(sizes[region]) / 2)
        window = max(y - margin, 0), min(y + h + margin, height), max(x - margin, 0), min(x + w + margin, width)
        yield fit_plane(columns, rows, disparity[rows, columns], random), window


def dominant_planes(disparity: Array, trusted: Array, most: int) -> Iterator[tuple[Array, Window]]:
    """The planes that explain most of the image, one after another, each offered to all of it."""
    random = np.random.default_rng(0)
    rows, columns = np.nonzero(trusted)
    for _ in range(most):
        if len(rows) < max(disparity.size / 50, _FEWEST_PIXELS):
            break
        measured = disparity[rows, columns]
        plane = fit_plane(columns, rows, measured, random, tries=8 * _TRIALS)
        yield plane, (0, disparity.shape[0], 0, disparity.shape[1])
        left_over = abs(plane[0] * columns + plane[1] * rows + plane[2] - measured) > _INLIER_PX
        rows, columns = rows[left_over], columns[left_over]


def searched(costs: Costs, planes: Array, cell_px: int) -> Iterator[tuple[Array, Window]]:
    """For each cell of a grid where many matches are doubtful, the best plane that a random search finds."""
    random = np.random.default_rng(0)
    height, width = planes.shape[:2]
    for top, left in product(range(0, height, cell_px), range(0, width, cell_px)):
        doubtful = ~costs.trusted[top : top + cell_px, left : left + cell_px]
        if doubtful.mean() > _DOUBTFUL_SHARE:
            rows, columns = np.indices(doubtful.shape).reshape(2, -1) + np.array([[top], [left]])
            start = random.integers(len(rows))
            plane = costs.search(planes[rows[start], columns[start]].astype(float), rows, columns, random)
            reach = 2 * cell_px
            down = max(top - cell_px, 0), min(top + reach, height)
            yield plane, (*down, max(left - reach, 0), min(left + cell_px + reach, width))


def colour_regions(image: Array, coarseness: float) -> Array:
    """Regions of like colour, which seldom straddle two surfaces."""
    segmenter = cv2.ximgproc.segmentation.createGraphSegmentation(0.8, coarseness, 120)
    return np.asarray(segmenter.processImage(image))
