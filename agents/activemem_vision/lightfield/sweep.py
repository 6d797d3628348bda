"""Renders a new view from a few recorded ones, through one plane or through the depth that they agree on."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from activemem_vision.geometry import Array, scaling
from activemem_vision.media.pixels import grey_of, resized, scaled, warped

_LARGEST_SWEEP_PX = 1000
"""Depth is found at no more than this size, and enlarged."""
_WINDOW_PX = 5
_OUTLIER = 40.0
"""The summed colour difference at which a view is taken to show something else, such as an occluder."""
_EDGE_VARIANCE = 60.0


@dataclass(frozen=True)
class SourceView:
    """A recorded view. The new view's pixel p, at the level d, shows what this has at `homography p + d parallax`.

    A level is a disparity or an inverse depth. Pixels are homogeneous.
    """

    image: Array
    weight: float
    homography: Array
    parallax: Array


def blend(sources: Sequence[SourceView], size: tuple[int, int], levels: Array | float) -> Array:
    """With one level, this is two-plane interpolation; with one for each pixel, it is corrected by depth."""
    across, down = np.meshgrid(np.arange(size[0], dtype=np.float32), np.arange(size[1], dtype=np.float32))
    total, weights = np.zeros((*across.shape, 3), np.float32), np.zeros_like(across)
    for source in sources:
        rows = np.column_stack([source.homography, source.parallax]).tolist()
        x, y, w = (np.asarray(a * across + b * down + c + e * levels, np.float32) for a, b, c, e in rows)
        x, y = (np.asarray(each / np.maximum(w, 1e-9), np.float32) for each in (x, y))
        height, width = source.image.shape[:2]
        weight = source.weight * np.where((x > -0.5) & (x < width - 0.5) & (y > -0.5) & (y < height - 0.5), 1, 1e-3)
        seen = cv2.remap(source.image, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        total += (weight[..., None] * seen).astype(np.float32)
        weights += weight.astype(np.float32)
    return np.asarray(np.rint(total / weights[..., None]), np.uint8)


def find_levels(sources: Sequence[SourceView], size: tuple[int, int], levels: Array) -> Array:
    """For each pixel of the new view, the level at which the sources look most alike (a plane sweep)."""
    scale = min(_LARGEST_SWEEP_PX / max(size), 1.0)
    small = (max(round(size[0] * scale), 1), max(round(size[1] * scale), 1))
    enlarge = scaling(1 / scale)
    images = [scaled(each.image, scale) for each in sources]
    # Gloss and exposure change a surface's shade from view to view, so most of what is smooth is taken away.
    images = [cv2.addWeighted(image, 1, cv2.GaussianBlur(image, (0, 0), 3), -0.8, 100) for image in images]
    costs = np.empty((len(levels), small[1], small[0]), np.float32)
    for index, level in enumerate(levels):
        matrices = (each.homography + np.outer(level * each.parallax, (0, 0, 1)) for each in sources)
        pairs = zip(images, (np.linalg.inv(enlarge) @ matrix @ enlarge for matrix in matrices), strict=True)
        costs[index] = _disagreement([warped(image, matrix, small) for image, matrix in pairs])
    rough = _cheapest(np.array([cv2.blur(cost, (2 * _WINDOW_PX + 1,) * 2) for cost in costs]), levels)
    # A first rendering guides the second smoothing, so that depth changes where the picture has an edge.
    guide = resized(blend(sources, size, cv2.resize(rough, size)), small)
    smoothing = cv2.ximgproc.createGuidedFilter(grey_of(guide), _WINDOW_PX, _EDGE_VARIANCE)
    for cost in costs:
        cost[:] = smoothing.filter(cost) + 0.5 * cv2.stackBlur(cost, (16 * _WINDOW_PX + 1,) * 2)
    return cv2.resize(cv2.medianBlur(_cheapest(costs, levels), 5), size)


def _disagreement(images: Sequence[Array]) -> Array:
    pairs = itertools.combinations(images, 2)
    summed = np.ones((1, 3), np.float32)
    gaps = (cv2.transform(cv2.absdiff(first, second), summed) for first, second in pairs)
    return np.asarray(sum(np.minimum(gap, _OUTLIER, dtype=np.float32) for gap in gaps))


def _cheapest(costs: Array, levels: Array) -> Array:
    """Between the levels, by a parabola."""
    best = costs.argmin(axis=0).clip(1, len(levels) - 2)
    before, at, after = (np.take_along_axis(costs, (best + step)[None], 0)[0] for step in (-1, 0, 1))
    offset = (0.5 * (before - after) / np.maximum(before - 2 * at + after, 1e-6)).clip(-1, 1)
    return np.asarray(levels[0] + (best + offset) * (levels[1] - levels[0]), np.float32)
