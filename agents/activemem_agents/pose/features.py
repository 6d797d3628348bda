"""Salient points of a picture, with descriptors that bear changes of scale, light and viewpoint."""

from dataclasses import dataclass

import numpy as np

from activemem_agents.pose.settings import PoseSettings
from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.features.keypoints import root_sift, sift
from activemem_vision.geometry import Array, mapped, rays
from activemem_vision.media.pixels import shrunk

_GRID = (8, 6)
_MOST_IN_CELL = 10


@dataclass(frozen=True)
class Features:
    pixels: Array
    rays: Array
    """At z = 1."""
    descriptors: Array
    """RootSIFT, of length 1."""


def detect(grey: Array, intrinsics: Intrinsics, settings: PoseSettings) -> Features:
    """The strongest few in each part of the picture, as a pose is firmest on points that are spread out."""
    small, small_from_image = shrunk(grey, settings.feature_width_px)
    points, descriptors, strengths = sift(small, 900, contrast=0.015, precise=True)
    pixels = mapped(np.linalg.inv(small_from_image), points)
    cells = (pixels / grey.shape[::-1] * _GRID).astype(int) @ (1, _GRID[0])
    order = np.lexsort((pixels[:, 0], -strengths, cells))
    kept = order[np.arange(len(order)) - np.searchsorted(cells[order], cells[order]) < _MOST_IN_CELL]
    return Features(pixels[kept], rays(intrinsics, pixels[kept]), root_sift(descriptors[kept]))


def depth_at(depth: Array, pixels: Array) -> Array:
    """0 where it is unknown, or where the point is at an edge and might lie on either side."""
    around = np.rint(pixels).astype(int)[:, None] + np.array([(0, 0), (-3, -3), (-3, 3), (3, -3), (3, 3)])
    columns, rows = around.clip(0, np.array(depth.shape[::-1]) - 1).transpose(2, 0, 1)
    values = depth[rows, columns]
    return np.where(np.ptp(values, axis=1) < 0.04 * values[:, 0], values.mean(1), 0)
