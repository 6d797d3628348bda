"""What the mapper is given, and the features that it finds in that."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.features.keypoints import root_sift, sift
from activemem_vision.geometry import Array, mapped, rays, scale_intrinsics
from activemem_vision.mapping.relief import Relief
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.media.pixels import grey_of, resized, shrunk

GRID = (8, 6)
CELLS = GRID[0] * GRID[1]
_MOST_IN_CELL = 16
_CONTRAST = 48
_LEAST_CONTRAST = 3.0
"""In grey levels. Below it a picture is mostly noise, which is not amplified any further."""


@dataclass(frozen=True)
class View:
    time_s: float
    image: Array
    intrinsics: Intrinsics
    depth_m: Array | None = None
    """Aligned with the image, and 0 where unknown."""


@dataclass(frozen=True)
class Control:
    """Points whose places in the map are known from outside, as the corners of a board."""

    points: Array
    pixels: Array
    """In the view's image."""
    outline: Array
    """The corners of the sheet. Its print must not become landmarks, as that goes where the sheet goes."""


@dataclass(frozen=True)
class Features:
    """The strongest come first."""

    pixels: Array
    rays: Array
    descriptors: Array
    """RootSIFT, of length 1."""


class Picture:
    """A view at the working size and at a standard exposure, as optical flow takes brightness to be constant."""

    def __init__(self, view: View, settings: MappingSettings) -> None:
        self.time_s, self._settings = view.time_s, settings
        self.depth_m = view.depth_m if view.depth_m is not None and (view.depth_m[::8, ::8] > 0).any() else None
        grey, self.from_image = _within(grey_of(view.image), settings.working_pixels)
        scale = float(self.from_image[0, 0])
        self.intrinsics = scale_intrinsics(view.intrinsics, scale) if scale < 1 else view.intrinsics
        self.focal_px = self.intrinsics.fx
        mean, contrast = (each.item() for each in cv2.meanStdDev(grey))
        gain = _CONTRAST / max(contrast, _LEAST_CONTRAST)
        self.grey = cv2.LUT(grey, np.clip((np.arange(256) - mean) * gain + 128, 0, 255).astype(np.uint8))
        self.turn_rad_s = 0.0
        """How fast the camera was turning, once that is known."""
        self.size = np.array(grey.shape[::-1])

    @cached_property
    def features(self) -> Features:
        """The strongest few in each part of the picture, as a pose is firmest on points that are spread out."""
        small, small_from_grey = _within(self.grey, self._settings.feature_pixels)
        points, descriptors, strengths = sift(small, 1500, contrast=0.014, precise=True)
        order = np.lexsort((points[:, 0], -strengths))
        pixels = mapped(np.linalg.inv(small_from_grey), points[order]).reshape(-1, 2)
        kept = rank_in_group(self.cells(pixels)) < _MOST_IN_CELL
        return Features(pixels[kept], rays(self.intrinsics, pixels[kept]), root_sift(descriptors[order[kept]]))

    @cached_property
    def corners(self) -> Array:
        """They cannot be recognised, only followed, but a nearly bare wall has some."""
        found = cv2.goodFeaturesToTrack(self.grey, 2 * self._settings.tracks, 0.004, 14, blockSize=5)
        return np.reshape(() if found is None else found, (-1, 2)).astype(float)

    @property
    def is_blank(self) -> bool:
        """Whether it shows only noise, which averages out, as in the dark."""
        return bool(resized(self.grey, np.maximum(self.size // 8, 1).tolist()).std() < 0.35 * _CONTRAST)

    @cached_property
    def relief(self) -> Relief | None:
        return None if self.depth_m is None else Relief(self.depth_m, self.grey, self.intrinsics, self.turn_rad_s)

    def cells(self, pixels: Array) -> Array:
        return np.asarray((pixels / self.size * GRID).astype(int).clip(0, np.array(GRID) - 1) @ (1, GRID[0]))

    def shows(self, pixels: Array, margin_px: float = 3) -> Array:
        return np.asarray(((pixels >= margin_px) & (pixels <= self.size - 1 - margin_px)).all(1))

    def depths_at(self, pixels: Array) -> Array:
        """0 where it is unknown, or where the point is at an edge and might lie on either side."""
        if self.depth_m is None:
            return np.zeros(len(pixels))
        size = np.array(self.depth_m.shape[::-1])
        around = pixels[:, None] + np.array([(0, 0), (-4, -4), (-4, 4), (4, -4), (4, 4)])
        columns, rows = ((around + 0.5) * size / self.size).astype(int).clip(0, size - 1).transpose(2, 0, 1)
        values = np.nan_to_num(self.depth_m[rows, columns], posinf=0, neginf=0)
        return np.where(np.ptp(values, axis=1) < 0.06 * values[:, 0], values.mean(1), 0)


def rank_in_group(groups: Array) -> Array:
    """For each item, how many before it are of its group."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _within(grey: Array, area: int) -> tuple[Array, Array]:
    return shrunk(grey, max(grey.shape) * math.sqrt(area / grey.size))
