"""Follows the object of a lesson, and picks out the frames that show it in a new way."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from activemem_agents.teaching.segmentation import refit_box
from activemem_schemas.fields import Probability
from activemem_vision.arrays import unit
from activemem_vision.geometry import Array, Box, area, centre, shared_area
from activemem_vision.tracker import CornerFlow, Estimate, Pyramid, Tracker, starting_box
from activemem_vision.tracker.features import describe
from activemem_vision.tracker.picture import RotatedBox

FEWEST_VIEWS = 4
_SIDE_PX = 48
_SLIPS = [(across, down) for across in (-0.06, 0, 0.06) for down in (-0.06, 0, 0.06)]
_MIDDLE = np.outer(np.hanning(14)[1:-1], np.hanning(14)[1:-1]).astype(np.float32) ** 0.5


@dataclass(frozen=True)
class ViewSettings:
    same_above: Probability = 0.6
    """The likeness, up to 1, above which two views are the same. More gives views sooner, and less varied ones."""
    same_at_last: Probability = 0.76
    """See `relax_s`."""
    relax_s: PositiveFloat = 3.0
    """While there are under four views, the limit rises to `same_at_last` in this time, for things that vary little."""
    least_confidence: Probability = 0.6
    """The tracker's. Less lets in views of the hand that covers the object."""
    least_sharpness: Probability = 0.7
    """As a share of the first view's, or of the sharpest recent frame's if that is less. Less lets in motion blur."""
    recent_s: PositiveFloat = 2.0
    """More waits longer before it allows for a plain side or another light. Less lets in a long blur."""
    fastest: PositiveFloat = 2.0
    """In object sizes a second. More lets in blur and ill-fitting boxes."""
    pause_s: NonNegativeFloat = 0.5
    """Between two views, so that one turn of the hand does not fill the lesson."""


def _descriptor(picture: Pyramid, region: RotatedBox) -> Array:
    """A unit vector that the object's distance, and its turn in the image, do not change."""
    features = describe(picture.cut(region, _SIDE_PX, _SIDE_PX))
    return unit(((features - features.mean(axis=(1, 2), keepdims=True)) * _MIDDLE).ravel())


def _sharpness(picture: Pyramid, region: RotatedBox) -> float:
    grey = picture.cut(region, _SIDE_PX, _SIDE_PX, grey=True)
    return float(cv2.Laplacian(grey, cv2.CV_32F).std() / (grey.std() + 1))


class ViewFinder:
    """The first image is the first view."""

    def __init__(self, image: Array, box: Box, time_s: float, settings: ViewSettings | None = None) -> None:
        self._settings = settings or ViewSettings()
        picture = Pyramid(image)
        self._flow, self._tracker = CornerFlow(), Tracker(picture, box)
        self._flow.update(picture)
        self._descriptors = [_descriptor(picture, self._tracker.region)]
        self._first_sharpness = _sharpness(picture, self._tracker.region)
        self._recent = deque([(time_s, self._first_sharpness)])
        self._views = 1
        self._time_s = self._view_s = self.seen_s = time_s

    @property
    def estimate(self) -> Estimate:
        return self._tracker.estimate

    def update(self, image: Array, time_s: float, *, wanted: bool = True) -> Box | None:
        """The object's box if a view is `wanted` and this is a new one, which later ones must then differ from."""
        picture, before, elapsed_s = Pyramid(image), self.estimate, time_s - self._time_s
        now = self._tracker.update(picture, self._flow.update(picture))
        self._time_s, region, settings = time_s, self._tracker.region, self._settings
        if now.state == "visible":
            self.seen_s = time_s
        sharp = now.state == "visible" and self._is_sharp(picture, time_s)
        clear = (
            wanted
            and sharp
            and before.state == "visible"
            and now.confidence >= settings.least_confidence
            and time_s - self._view_s >= settings.pause_s
            and shared_area(now.box, (0, 0, picture.width, picture.height)) > 0.95 * area(now.box)
            and np.linalg.norm(np.subtract(centre(now.box), centre(before.box)))
            <= settings.fastest * region.size * elapsed_s
        )
        if not clear:
            return None
        known = np.array(self._descriptors)
        waited = min((time_s - self._view_s) / settings.relax_s, 1.0) if self._views < FEWEST_VIEWS else 0.0
        limit = settings.same_above + waited * (settings.same_at_last - settings.same_above)
        if any((known @ _descriptor(picture, region.shifted(*slip))).max() > limit for slip in sorted(_SLIPS, key=any)):
            return None
        # Each view becomes the tracker's prior, as the back of a thing need not look like its front.
        box = starting_box(refit_box(picture, now.box), picture.width, picture.height)
        self._tracker, self._view_s = Tracker(picture, box), time_s
        self._descriptors += [_descriptor(picture, region), _descriptor(picture, self._tracker.region)]
        self._views += 1
        return box

    def _is_sharp(self, picture: Pyramid, time_s: float) -> bool:
        sharpness = _sharpness(picture, self._tracker.region)
        while len(self._recent) > 1 and time_s - self._recent[0][0] > self._settings.recent_s:
            self._recent.popleft()
        self._recent.append((time_s, sharpness))
        standard = min(self._first_sharpness, max(value for _, value in self._recent))
        return sharpness >= self._settings.least_sharpness * standard
