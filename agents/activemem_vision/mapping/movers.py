"""Keeps what moves out of the map.

Points that the flow finds but the pose does not explain mark a moving thing. No landmarks are made near them. Suspects
are followed there instead, which have no say in the pose, and which keep the mark on the thing until it stands still.
"""

from dataclasses import dataclass, field

import cv2
import numpy as np
import scipy

from activemem_vision.geometry import Array, rays, transform
from activemem_vision.mapping.resection import NONE, Matches, Resection
from activemem_vision.mapping.views import Picture, rank_in_group

SUSPECT = -2
"""In place of a landmark's id."""
_VOTERS, _VOTES = 5, 3
_SUSPECTS_IN_CELL = 4
STILL_PX = 0.6
_STILL_SHARE, _STILL_SPREAD = 0.3, 0.3


def is_at_rest(pixels: Array, shifts_px: Array, picture: Picture) -> bool:
    """Whether tracks all over the picture have stayed, so that the rest lie on something that moves, however many.

    Those on the robot's own arm, or on the horizon, stay too, but only in one part of it.
    """
    still = pixels[shifts_px < STILL_PX].astype(np.float32)
    if len(still) < _STILL_SHARE * len(pixels):
        return False
    return bool(cv2.contourArea(cv2.convexHull(still)) > _STILL_SPREAD * picture.size.prod())


@dataclass(frozen=True)
class Movers:
    """The pixels of points that were seen to move, and of those that were seen not to."""

    moving: Array = field(default_factory=lambda: np.zeros((0, 2)))
    still: Array = field(default_factory=lambda: np.zeros((0, 2)))

    def cover(self, pixels: Array) -> Array:
        """By a vote of the nearest points, so that a stray track marks nothing."""
        if len(self.moving) <= _VOTERS:
            return np.zeros(len(pixels), bool)
        nearest = scipy.spatial.KDTree(np.vstack([self.moving, self.still])).query(pixels, _VOTERS)[1]
        return np.asarray((nearest < len(self.moving)).sum(1) >= _VOTES)

    def suspects(self, picture: Picture, found: Resection, noise_px: float) -> Matches:
        """Each with the place that it would have if it stood still."""
        pixels = picture.corners[self.cover(picture.corners)] if len(self.moving) > _VOTERS else np.zeros((0, 2))
        pixels = pixels[rank_in_group(picture.cells(pixels)) < _SUSPECTS_IN_CELL]
        depths, directions = picture.depths_at(pixels), rays(picture.intrinsics, pixels)
        points = transform(found.world_from_camera, directions * np.where(depths > 0, depths, found.distance)[:, None])
        along = (points - found.world_from_camera[:3, 3]) * np.where(depths > 0, 0.02, 0.3)[:, None]
        ids, features, views, noise = (np.full(len(pixels), each) for each in (SUSPECT, NONE, 0, noise_px))
        return Matches(ids, features, points, along[:, :, None] * along[:, None], views, pixels, directions, noise)
