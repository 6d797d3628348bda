"""Follows points from one grey image to the next, by pyramidal Lucas-Kanade."""

from typing import Any

import cv2
import numpy as np

from activemem_vision.arrays import Array

_ROUND_TRIP_PX = 1.0


def follow_points(before: Array, after: Array, points: Array, guesses: Array, **options: Any) -> tuple[Array, Array]:
    """Where the points (n, 2) have gone, and which were found. `options` are those of `calcOpticalFlowPyrLK`."""
    starts, ends, flags = points.astype(np.float32), guesses.astype(np.float32), cv2.OPTFLOW_USE_INITIAL_FLOW
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, starts, ends, flags=flags, **options)
    return moved.reshape(-1, 2), found.ravel() > 0


def follow_both_ways(
    before: Array, after: Array, points: Array, guess: Array | float = 0, **options: Any
) -> tuple[Array, Array]:
    """The same from a guessed shift, but a point counts as found only if it can be followed back."""
    ahead, found = follow_points(before, after, points, points + guess, **options)
    back, returned = follow_points(after, before, ahead, ahead - guess, **options)
    return ahead, found & returned & (np.linalg.norm(back - points, axis=1) < _ROUND_TRIP_PX)
