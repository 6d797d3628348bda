"""Follows landmarks by optical flow from the picture in which they were last found, so that errors do not add up."""

from dataclasses import replace

import cv2
import numpy as np

from activemem_vision.features.flow import follow_points
from activemem_vision.geometry import Array, invert, mapped, project, rays, transform
from activemem_vision.mapping import resection
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.resection import NONE, Matches, Resection
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.views import Picture

_OPTIONS = {"winSize": (15, 15), "maxLevel": 3, "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.03)}
_ROUND_TRIP_PX = 1.0


class Flow:
    def __init__(self, picture: Picture, matches: Matches) -> None:
        self.picture, self._matches = picture, matches

    def __len__(self) -> int:
        return len(self._matches)

    def follow(self, map: Map, picture: Picture, guess: Array, settings: MappingSettings) -> Resection | None:
        """The pose, from a `guess` of it."""
        if picture.intrinsics != self.picture.intrinsics or picture.grey.shape != self.picture.grey.shape:
            return None
        matches = current(map, self._matches)
        seen = transform(invert(guess), matches.points)
        expected = project(picture.intrinsics, seen)
        # Far off the axis, a lens's polynomial folds points back into the picture.
        inside = picture.shows(expected) & (abs(seen[:, :2]).max(1) < 2.5 * seen[:, 2])
        matches, expected = matches[inside], expected[inside]
        if len(matches) < settings.least_points:
            return None
        before, starts = self._turned(matches.pixels, expected)
        pixels, found = follow_points(before, picture.grey, starts, expected, **_OPTIONS)
        back, returned = follow_points(picture.grey, before, pixels, starts, **_OPTIONS | {"maxLevel": 0})
        found &= returned & picture.shows(pixels) & (np.linalg.norm(back - starts, axis=1) < _ROUND_TRIP_PX)
        pixels = pixels[found].astype(float)
        followed = replace(
            matches[found], features=np.full(len(pixels), NONE), pixels=pixels, rays=rays(picture.intrinsics, pixels)
        )
        result = resection.refine(guess, followed, picture.focal_px, settings)
        if len(result.inliers) < 0.8 * len(followed):
            other = resection.by_consensus(followed, picture.focal_px, settings, settings.least_points)
            result = other if other and len(other.inliers) > 1.1 * len(result.inliers) else result
        return result if len(result.inliers) >= max(0.4 * len(followed), 0.12 * len(matches)) else None

    def _turned(self, pixels: Array, expected: Array) -> tuple[Array, Array]:
        """The old picture and its points, warped to look like the new one, as the flow itself knows only shifts."""
        affine = np.eye(3)
        affine[:2] = np.linalg.lstsq(np.c_[pixels, np.ones(len(pixels))], expected)[0].T
        if not 0.01 < abs(affine[:2, :2] - np.eye(2)).max() < 1:
            return self.picture.grey, pixels
        grey = self.picture.grey
        return cv2.warpAffine(grey, affine[:2], grey.shape[::-1], borderMode=cv2.BORDER_REPLICATE), mapped(
            affine, pixels
        )


def current(map: Map, matches: Matches) -> Matches:
    """With the landmarks where they are now, and without those that have been dropped."""
    rows = map.rows_of(matches.landmarks)
    kept = (rows >= 0) | (matches.landmarks == NONE)
    matches, rows = matches[kept], rows[kept]
    matches.points[rows >= 0] = map.landmarks["position"][rows[rows >= 0]]
    matches.covariances[rows >= 0] = map.landmarks["covariance"][rows[rows >= 0]]
    return matches
