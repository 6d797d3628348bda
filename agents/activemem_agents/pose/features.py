"""Salient points of a picture, with descriptors that bear changes of scale, light and viewpoint."""

from dataclasses import dataclass

import cv2
import numpy as np

from activemem_agents.pose.settings import PoseSettings
from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import Array, rays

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
    scale = min(settings.feature_width_px / max(grey.shape), 1)
    small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    sift = cv2.SIFT.create(nfeatures=900, contrastThreshold=0.015, enable_precise_upscale=True)
    found, descriptors = sift.detectAndCompute(small, None)
    if not found:
        return Features(np.zeros((0, 2)), np.zeros((0, 3)), np.zeros((0, 128), np.float32))
    pixels = (np.array([each.pt for each in found]) + 0.5) / scale - 0.5
    cells = (pixels / grey.shape[::-1] * _GRID).astype(int) @ (1, _GRID[0])
    order = np.lexsort((pixels[:, 0], [-each.response for each in found], cells))
    kept = order[np.arange(len(order)) - np.searchsorted(cells[order], cells[order]) < _MOST_IN_CELL]
    roots = np.sqrt(descriptors[kept] / np.maximum(descriptors[kept].sum(1, keepdims=True), 1))
    return Features(pixels[kept], rays(intrinsics, pixels[kept]), roots)


def depth_at(depth: Array, pixels: Array) -> Array:
    """0 where it is unknown, or where the point is at an edge and might lie on either side."""
    around = np.rint(pixels).astype(int)[:, None] + np.array([(0, 0), (-3, -3), (-3, 3), (3, -3), (3, 3)])
    columns, rows = around.clip(0, np.array(depth.shape[::-1]) - 1).transpose(2, 0, 1)
    values = depth[rows, columns]
    return np.where(np.ptp(values, axis=1) < 0.04 * values[:, 0], values.mean(1), 0)
