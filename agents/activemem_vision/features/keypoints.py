"""Local features of a box, and the geometric check between two sets of them. Print and labels show up here."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from activemem_vision.features.crops import Image
from activemem_vision.features.networks.graphs import Vectors, unit
from activemem_vision.geometry import Box, crop

_SIDE_PX, _MOST_ZOOM = 190, 1.6
_MOST = 300
_RATIO = 0.8
"""Lowe's test, on squared distances."""
_TOLERANCE_PX = 5
_MOST_STRETCH = 3
_FREE = 4
"""An affine map fits any three matches, and among a few dozen it often fits a fourth by chance."""


def grey_crop(image: Image, box: Box) -> Image:
    """At one size and at full contrast, so that the cost and the tolerances are the same for every box."""
    grey = cv2.cvtColor(crop(image, (box[0], box[1], box[2] + 1, box[3] + 1)), cv2.COLOR_BGR2GRAY)
    zoom = min(_SIDE_PX / grey.size**0.5, _MOST_ZOOM)
    size = [max(round(side * zoom), 1) for side in grey.shape[::-1]]
    grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
    return np.asarray(cv2.normalize(grey, grey, 0, 255, cv2.NORM_MINMAX), np.uint8)


def match(first: Vectors, second: Vectors) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows of RootSIFT descriptors that are each other's nearest, and clearly so. Each set has two or more."""
    distances = 1 - first @ second.T
    nearest, (best, next_best) = distances.argmin(axis=1), np.partition(distances, 1, axis=1)[:, :2].T
    matched = (best < _RATIO * next_best) & (distances.argmin(axis=0)[nearest] == np.arange(len(nearest)))
    return np.flatnonzero(matched), nearest[matched]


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
        found, descriptors = cv2.SIFT.create(_MOST, contrastThreshold=0.02).detectAndCompute(grey, None)
        points = np.array([each.pt for each in found], np.float32).reshape(-1, 2)
        roots = unit(np.sqrt(descriptors)) if found else np.zeros((0, 128), np.float32)
        return cls(points, roots, (grey.shape[1], grey.shape[0]))

    @property
    def corners(self) -> Vectors:
        return np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32) * np.array(self.size, np.float32)

    def align(self, other: "Keypoints") -> Alignment:
        if min(len(self.points), len(other.points)) <= _FREE:
            return Alignment()
        mine, theirs = match(self.descriptors, other.descriptors)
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
