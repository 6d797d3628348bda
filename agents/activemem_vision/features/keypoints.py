"""SIFT features, their matching, and the geometric check between those of two boxes, where print and labels show."""

from dataclasses import dataclass

import cv2
import numpy as np

from activemem_vision.arrays import Image, Vectors, unit
from activemem_vision.geometry import Array, Box, corners, crop
from activemem_vision.media.pixels import grey_of, resized

_SIDE_PX, _MOST_ZOOM = 190, 1.6
_MOST = 300
_TOLERANCE_PX = 5
_MOST_STRETCH = 3
_FREE = 4
"""An affine map fits any three matches, and among a few dozen it often fits a fourth by chance."""


def sift(
    grey: Array, most: int, mask: Array | None = None, contrast: float = 0.02, *, precise: bool = False
) -> tuple[Array, Vectors, Array]:
    """The points, descriptors and strengths of about `most` features. `precise` avoids a bias of a quarter pixel."""
    detector = cv2.SIFT.create(most, contrastThreshold=contrast, enable_precise_upscale=precise)
    found, descriptors = detector.detectAndCompute(grey, mask)
    points, strengths = np.reshape([each.pt for each in found], (-1, 2)), np.array([each.response for each in found])
    return points, np.asarray(descriptors if found else np.zeros((0, 128)), np.float32), strengths


def root_sift(descriptors: Array) -> Vectors:
    """Unit vectors whose dot product is the Hellinger kernel (Arandjelović and Zisserman, 2012)."""
    return unit(np.sqrt(descriptors, dtype=np.float32))


def match(
    first: Vectors, second: Vectors, ratio: float = 0.8**0.5, *, mutual: bool = True
) -> tuple[Array, Array, Array]:
    """The rows of descriptors that match, in each set, and their squared distances.

    A match must be nearer than `ratio` times the next best (Lowe's test). If `mutual`, each is the other's nearest.
    """
    if not len(first) or len(second) < 2:
        return np.zeros(0, int), np.zeros(0, int), np.zeros(0)
    squared = first @ (-2 * second.T)
    squared += (second**2).sum(axis=1)
    squared += (first**2).sum(axis=1, keepdims=True)
    rows, nearest = np.arange(len(first)), squared.argmin(axis=1)
    best = squared[rows, nearest]
    kept = best <= squared.min(axis=0)[nearest] if mutual else True
    squared[rows, nearest] = np.inf
    kept &= best < ratio**2 * squared.min(axis=1)
    return rows[kept], nearest[kept], best[kept]


def grey_crop(image: Image, box: Box) -> Image:
    """At one size and at full contrast, so that the cost and the tolerances are the same for every box."""
    grey = grey_of(crop(image, (box[0], box[1], box[2] + 1, box[3] + 1)))
    zoom = min(_SIDE_PX / grey.size**0.5, _MOST_ZOOM)
    size = [max(round(side * zoom), 1) for side in grey.shape[::-1]]
    grey = resized(grey, size, cv2.INTER_CUBIC)
    return np.asarray(cv2.normalize(grey, grey, 0, 255, cv2.NORM_MINMAX), np.uint8)


@dataclass(frozen=True, order=True)
class Alignment:
    inliers: int = 0
    """The matches that agree on a plausible affine map, beyond those that any would."""
    overlap: float = 0
    """Of the two crops under that map. It is low for a part of the object, and for a box that only takes some in."""


@dataclass(frozen=True)
class Keypoints:
    points: Vectors
    descriptors: Vectors
    """RootSIFT."""
    size: tuple[float, float]
    """Of the crop."""

    @classmethod
    def of(cls, grey: Image) -> "Keypoints":
        points, descriptors, _ = sift(grey, _MOST)
        return cls(points.astype(np.float32), root_sift(descriptors), (grey.shape[1], grey.shape[0]))

    @property
    def corners(self) -> Vectors:
        return corners((0, 0, *self.size)).astype(np.float32)

    def align(self, other: "Keypoints") -> Alignment:
        mine, theirs, _ = match(self.descriptors, other.descriptors)
        if len(mine) <= _FREE:
            return Alignment()
        here, there = self.points[mine], other.points[theirs]
        affine, agree = cv2.estimateAffine2D(here, there, None, cv2.RANSAC, _TOLERANCE_PX, 300, 0.99, 0)
        if affine is None or not np.linalg.det(affine[:, :2]) > 0:
            return Alignment()
        longest, shortest = np.linalg.svd(affine[:, :2], compute_uv=False)
        if longest > _MOST_STRETCH or shortest < 1 / _MOST_STRETCH:
            return Alignment()
        mapped = cv2.transform(self.corners[None], affine)[0]
        shared = cv2.intersectConvexConvex(mapped, other.corners)[0]
        inliers = max(len(np.unique(here[agree.ravel() > 0].round(), axis=0)) - _FREE, 0)
        return Alignment(inliers, shared / (cv2.contourArea(mapped) + cv2.contourArea(other.corners) - shared))
