"""Follows landmarks by optical flow from the picture in which they were last found, so that errors do not add up."""

from dataclasses import replace

import cv2
import numpy as np

from activemem_vision.features.flow import follow_points
from activemem_vision.geometry import Array, invert, mapped, project, rays, transform
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.resection import NONE, Matches
from activemem_vision.mapping.views import Picture

_WINDOW_PX = 15
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.03)
_LEAST_CORRELATION = 0.65
_PATCH = np.indices((7, 7)).reshape(2, 1, -1).astype(np.float32) * 2 - 6


class Flow:
    def __init__(self, picture: Picture, matches: Matches) -> None:
        self.picture, self._matches = picture, matches

    def follow(self, map: Map, picture: Picture, guess: Array) -> tuple[Matches, Array]:
        """Those that can be found in the picture, given a `guess` of its pose, and how many pixels each has gone."""
        matches = map.current(self._matches)
        seen = transform(invert(guess), matches.points)
        expected = project(picture.intrinsics, seen)
        # Far off the axis, a lens's polynomial folds points back into the picture.
        inside = picture.shows(expected) & (abs(seen[:, :2]).max(1) < 2.5 * seen[:, 2])
        matches, expected = matches[inside], expected[inside]
        if not len(matches) or picture.grey.shape != self.picture.grey.shape:
            return matches[:0], np.zeros(0)
        before, starts = self._turned(matches.pixels, expected)
        window = (_WINDOW_PX, _WINDOW_PX)
        pixels, found = follow_points(before, picture.grey, starts, expected, winSize=window, criteria=_CRITERIA)
        # In noise or on a blank the flow stays where it was put, and would confirm any guess.
        found &= picture.shows(pixels)
        found &= (_patches(before, starts) * _patches(picture.grey, pixels)).sum(1) > _LEAST_CORRELATION
        pixels, none = pixels[found].astype(float), np.full(found.sum(), NONE)
        followed = replace(matches[found], features=none, pixels=pixels, rays=rays(picture.intrinsics, pixels))
        return followed, np.linalg.norm(pixels - matches.pixels[found], axis=1)

    def _turned(self, pixels: Array, expected: Array) -> tuple[Array, Array]:
        """The old picture and its points, warped to look like the new one, as the flow itself knows only shifts."""
        affine, grey = np.eye(3), self.picture.grey
        affine[:2] = np.linalg.lstsq(np.c_[pixels, np.ones(len(pixels))], expected)[0].T
        if not 0.02 < abs(affine[:2, :2] - np.eye(2)).max() < 1:
            return grey, pixels
        warped = cv2.warpAffine(grey, affine[:2], grey.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        return warped, mapped(affine, pixels)


def _patches(grey: Array, pixels: Array) -> Array:
    """Each with a mean of 0 and a length of 1."""
    xs, ys = _PATCH + pixels.T[..., None].astype(np.float32)
    patches = cv2.remap(grey, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
    patches -= patches.mean(1, keepdims=True)
    return np.asarray(patches / (np.linalg.norm(patches, axis=1, keepdims=True) + 1e-3))
