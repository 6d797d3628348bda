"""A light field from cameras on a plane, whose rows and columns are the paper's u and v."""

import bisect
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, shift
from activemem_vision.lightfield.sweep import SourceView, blend, find_levels
from activemem_vision.media.pixels import grey_of, scaled

Cell = tuple[int, int]
"""Row and column."""

_NAME = re.compile(r"r(\d+)_c(\d+)\.(jpe?g|png|bmp|tiff?|webp|p[pg]m|avif)", re.IGNORECASE)
_MOST_LEVELS = 64
_FLOW_PX = 1000


def holds_grid(folder: Path) -> bool:
    return folder.is_dir() and any(_NAME.fullmatch(path.name) for path in folder.iterdir())


def grid_files(folder: Path) -> dict[Cell, Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    files: dict[Cell, Path] = {}
    for path in sorted(folder.iterdir()):
        match = _NAME.fullmatch(path.name)
        if match and (other := files.setdefault((int(match[1]), int(match[2])), path)) != path:
            raise InputError(f"{other} and {path.name} name the same row and column: remove one")
    if not files:
        raise InputError(f"{folder} holds no pictures named r<row>_c<col>, such as r0_c4.jpg")
    return files


def neighbours(cells: Collection[Cell], row: float, column: float) -> dict[Cell, float]:
    """The recorded views round a place in the grid, with their bilinear weights."""
    rows = _between(sorted({cell[0] for cell in cells}), row, "row")
    columns = _between(sorted({cell[1] for cell in cells}), column, "column")
    weights = {(r, c): rows[r] * columns[c] for r in rows for c in columns}
    for r, c in weights:
        if (r, c) not in cells:
            raise InputError(f"the view at {row:g},{column:g} needs r{r}_c{c}, which is missing from the grid")
    return weights


def _between(lines: Sequence[int], at: float, name: str) -> dict[int, float]:
    if not lines[0] <= at <= lines[-1]:
        raise InputError(f"{name} {at:g} is outside the light field, whose {name}s go from {lines[0]} to {lines[-1]}")
    index = bisect.bisect_left(lines, at)
    if lines[index] == at:
        return {lines[index]: 1.0}
    share = (at - lines[index - 1]) / (lines[index] - lines[index - 1])
    return {lines[index - 1]: 1 - share, lines[index]: share}


def render_grid(images: Mapping[Cell, Array], weights: Mapping[Cell, float], *, depth: bool = True) -> Array:
    """The view between the `neighbours`. Without depth, the second plane is that on which the images coincide."""
    views, shares = [images[cell] for cell in weights], np.array(list(weights.values()))
    if len({view.shape for view in views}) > 1:
        sizes = ", ".join(f"r{r}_c{c} is {images[r, c].shape[1]}x{images[r, c].shape[0]}" for r, c in weights)
        raise InputError(f"the views differ in size: {sizes}")
    size = (views[0].shape[1], views[0].shape[0])
    if not depth or len(views) == 1 or min(size) < 32:
        return blend([SourceView(v, s, np.eye(3), np.zeros(3)) for v, s in zip(views, shares, strict=True)], size, 0.0)
    offsets, baselines, levels = _calibrate(views)
    sources = [
        SourceView(view, share, shift(*offset), np.array([*baseline, 0]))
        for view, share, offset, baseline in zip(
            views, shares, offsets - shares @ offsets, baselines - shares @ baselines, strict=True
        )
    ]
    return blend(sources, size, find_levels(sources, size, levels))


def _calibrate(views: Sequence[Array]) -> tuple[Array, Array, Array]:
    """Each view's shift and baseline against the first, and the disparities that occur.

    A point's displacements into all views are `shift + disparity * baseline`, so their first principal component
    gives the baselines. The grid may therefore run in any direction, with unequal steps, and be a little askew.
    """
    scale = min(_FLOW_PX / max(views[0].shape), 1.0)
    first, *others = (scaled(grey_of(view), scale) for view in views)
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    fields = [np.zeros((*first.shape, 2)), *(flow.calc(first, other, np.empty(0)) / scale for other in others)]
    corners = cv2.cornerMinEigenVal(first, 5)
    # The best corner of each neighbourhood, so that faintly textured depths are heard too.
    chosen = (corners >= cv2.dilate(corners, np.ones((7, 7)))) & (corners >= np.median(corners))
    moves = np.concatenate(fields, axis=2)[chosen].astype(float)
    if len(moves) < 10:
        moves = np.concatenate(fields, axis=2).reshape(corners.size, -1).astype(float)
    inliers = moves
    for _ in range(3):
        mean = inliers.mean(axis=0)
        axis = np.linalg.eigh(np.cov(inliers.T))[1][:, -1]
        errors = np.linalg.norm(moves - mean - np.outer((moves - mean) @ axis, axis), axis=1)
        inliers = moves[errors <= 2.5 * np.median(errors)]
    longest = max(np.linalg.norm(axis.reshape(-1, 2), axis=1).max(), 1e-9)
    low, high = np.quantile((inliers - mean) @ axis * longest, (0.001, 0.999))
    margin = 2 + 0.15 * (high - low)
    count = min(int((high - low + 2 * margin) * scale) + 3, _MOST_LEVELS)
    return mean.reshape(-1, 2), axis.reshape(-1, 2) / longest, np.linspace(low - margin, high + margin, count)
