"""Decides, frame by frame, where the object is, whether it is in sight, and whether to learn from it."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, Box, area, intersection, shared_area
from activemem_vision.tracker.blob import ColourBlob
from activemem_vision.tracker.colours import ColourModel
from activemem_vision.tracker.correlation import CorrelationFilter, summit
from activemem_vision.tracker.features import CELL_PX, describe
from activemem_vision.tracker.picture import Pyramid, RotatedBox
from activemem_vision.tracker.settings import TrackerSettings
from activemem_vision.tracker.shape import ShapeFilter
from activemem_vision.tracker.supporters import CornerFlow, Corners, Supporters

State = Literal["visible", "inferred", "lost"]

SMALLEST_PX = 4
_SCALE_STEP, _ASPECT_STEP, _TURN_STEP = (0.04, 0.04, 0.0), (0.04, -0.04, 0.0), (0.0, 0.0, math.radians(5))
_UNCHANGED = 0.25
"""The mean difference between two thumbnails, as a share of their contrast, that noise and a pixel's slip explain."""
_LIKE_COLOURS = 0.45
_SEARCH_CELLS = 96
"""The side of the part of the image that is searched in one frame while the object is out of sight."""
_SEARCH_SCALES = (1.0, 0.75, 1.0, 1.33)


@dataclass(frozen=True)
class Estimate:
    """The best guess, whatever the state. `confidence` is from 0 to 1."""

    box: Box
    confidence: float
    state: State


@dataclass(frozen=True)
class _Peak:
    region: RotatedBox
    peak: float
    prior: float


def starting_box(box: Box, width: int, height: int) -> Box:
    """The part of a user's box that lies in the image."""
    inside = intersection(box, (0, 0, width, height))
    if not all(side >= SMALLEST_PX for side in inside[2:]):
        raise InputError(
            f"the box {','.join(f'{value:g}' for value in box)} (x,y,w,h) must cover at least "
            f"{SMALLEST_PX}x{SMALLEST_PX} pixels of the {width}x{height} image"
        )
    return inside


def _thumbnail(picture: Pyramid, region: RotatedBox) -> Array:
    return picture.cut(region.grown(1.2, 1.2), 16, 16, grey=True).astype(np.float32)


class Tracker:
    """The first view is the fixed prior: it keeps a share of the model, and decides how much each update counts."""

    def __init__(self, picture: Pyramid, box: Box, settings: TrackerSettings | None = None) -> None:
        self._settings = settings = settings or TrackerSettings()
        self._region = region = RotatedBox.of(starting_box(box, picture.width, picture.height))
        stretch = math.sqrt(min(max(region.width / region.height, 1 / 4), 4))
        side = settings.cells / settings.context
        self._extent = (side * stretch, side / stretch)
        share, shape_share = (settings.prior_share, settings.shape_prior_share) if settings.use_prior else (0.0, 0.0)
        patch = self._window(picture, region)
        self._filter = CorrelationFilter(describe(patch), self._extent, share)
        self._colours = ColourModel(patch, (self._extent[0] * CELL_PX, self._extent[1] * CELL_PX))
        self._shapes = [
            ShapeFilter(picture, region, step, shape_share) for step in (_SCALE_STEP, _ASPECT_STEP, _TURN_STEP)
        ]
        self._blob = ColourBlob(picture, region)
        self._supporters = Supporters()
        self._first_aspect = region.width / region.height
        self._first_peak = max(float(self._filter.respond(self._filter.spectrum(describe(patch)))[1].max()), 0.05)
        self._usual_peak = 0.6 * self._first_peak
        self._frames = self._updates = self._hidden_for = self._doubted_for = self._searches = 0
        self._thumbnail, self._skips_left = _thumbnail(picture, region), 0
        self.estimate = Estimate(region.box, 1.0, "visible")

    def update(self, picture: Pyramid, corners: Corners | None = None) -> Estimate:
        """`corners` come from one `CornerFlow` that sees the same pictures; without them there are no supporters."""
        settings = self._settings
        corners = corners if settings.use_supporters else None
        vote = self._supporters.vote(corners, self._region.size) if corners else None
        expected = self._region.at(*vote) if vote else self._region
        if self._skip_if_unchanged(picture, expected):
            return self.estimate
        self._frames += 1
        match = self._best_match(picture, expected)
        needed = settings.hidden_below if not self._hidden_for else self._needed_near(match, expected)
        seen = self._strength(match, picture) >= needed
        trust = self._trust(picture, match) if seen else 0.0
        self._doubted_for = 0 if trust else self._doubted_for + seen
        seen = seen and self._doubted_for <= settings.doubted_frames
        due = settings.search_every and self._hidden_for % settings.search_every == 0
        if not seen and due and (found := self._search(picture)):
            match, seen, trust = found, True, self._trust(picture, found)
        strength = min(self._strength(match, picture), 1.0)
        if seen and strength >= settings.learn_above:
            self._region = self._fit_shape(picture, match.region)
            self._learn(picture, match, trust)
            self._see(self._region, strength, corners)
            self._thumbnail, self._skips_left = _thumbnail(picture, self._region), settings.skipped_frames
        elif patch := self._blob.find(picture, expected, 1.5 + 0.5 * self._hidden_for):
            # The patch may be a part of the object, so the template keeps its own size.
            self._region = expected.at(patch.x, patch.y)
            self._see(patch, settings.learn_above, corners)
        elif seen:
            self._region = match.region
            self._see(match.region, strength, corners)
        else:
            self._hidden_for += 1
            self._region = expected
            inferred = vote is not None and self._hidden_for <= settings.inferred_frames
            confidence = min(strength, settings.hidden_below)
            self.estimate = Estimate(expected.box, confidence, "inferred" if inferred else "lost")
        return self.estimate

    @property
    def region(self) -> RotatedBox:
        """The template's rectangle, with its turn."""
        return self._region

    def _skip_if_unchanged(self, picture: Pyramid, expected: RotatedBox) -> bool:
        """Take the object to be where it is expected, if that place looks just as the object last did."""
        left, self._skips_left = self._skips_left, 0
        if not left or abs(_thumbnail(picture, expected) - self._thumbnail).mean() > _UNCHANGED * self._thumbnail.std():
            return False
        self._region, self._skips_left = expected, left - 1
        self.estimate = Estimate(expected.box, self.estimate.confidence, "visible")
        return True

    def _see(self, region: RotatedBox, confidence: float, corners: Corners | None) -> None:
        self._hidden_for = 0
        if corners:
            self._supporters.learn(corners, region)
        self.estimate = Estimate(region.box, confidence, "visible")

    def _needed_near(self, match: _Peak, expected: RotatedBox) -> float:
        """A hidden object is believed more readily where it was expected."""
        distance = math.hypot(match.region.x - expected.x, match.region.y - expected.y) / expected.size
        least = (self._settings.hidden_below + self._settings.learn_above) / 2
        return least + (self._settings.found_above - least) * min(distance, 1.0)

    def _trust(self, picture: Pyramid, match: _Peak) -> float:
        """How far the first view accepts a match as the object, from 0 to 1."""
        settings = self._settings
        if not settings.use_prior or match.prior >= settings.prior_floor_recoloured:
            return 1.0
        likeness = self._colours.likeness(self._window(picture, match.region), first=True)
        floor = np.interp(likeness, (0.3, 0.6), (settings.prior_floor_recoloured, settings.prior_floor))
        return float(np.clip(2 * match.prior / floor - 1, 0, 1))

    def _strength(self, match: _Peak, picture: Pyramid) -> float:
        box = match.region.box
        if shared_area(box, (0, 0, picture.width, picture.height)) < 0.3 * area(box):
            return 0.0
        return max(match.peak, 0.0) / self._usual_peak

    def _cut(self, picture: Pyramid, region: RotatedBox, columns: int, rows: int) -> Array:
        span = region.grown(columns / self._extent[0], rows / self._extent[1])
        return picture.cut(span, columns * CELL_PX, rows * CELL_PX)

    def _window(self, picture: Pyramid, region: RotatedBox) -> Array:
        return self._cut(picture, region, self._settings.cells, self._settings.cells)

    def _best_match(self, picture: Pyramid, region: RotatedBox) -> _Peak:
        """The best match in the window round `region`."""
        cells, weight = self._settings.cells, self._settings.colour_weight
        patch = self._window(picture, region)
        spectrum = self._filter.spectrum(describe(patch))
        shape, core, prior = self._filter.respond(spectrum)
        merged = (1 - weight) * shape + weight * self._colours.respond(patch)[::CELL_PX, ::CELL_PX]
        row, column = divmod(int(merged.argmax()), cells)
        across, down = summit(merged[row], column) - cells // 2, summit(merged[:, column], row) - cells // 2
        near = np.s_[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
        return _Peak(
            region.shifted(across / self._extent[0], down / self._extent[1]),
            float(core[near].max()),
            float(prior[near].max()) / self._first_peak,
        )

    def _search(self, picture: Pyramid) -> _Peak | None:
        """Search one part of the image at one scale. Successive calls go through them all."""
        self._searches += 1
        turn, scale_index = divmod(self._searches, len(_SEARCH_SCALES))
        scale = _SEARCH_SCALES[scale_index]
        region = RotatedBox(0, 0, self._region.width * scale, self._region.height * scale)
        counts, centres = [], []
        lengths, sides = (picture.width, picture.height), (region.width, region.height)
        for length, side, extent in zip(lengths, sides, self._extent, strict=True):
            cells = length / side * extent
            counts.append(min(2 * math.ceil(cells / 2) + 2, _SEARCH_CELLS))
            parts = max(math.ceil((cells - extent) / (_SEARCH_CELLS - extent)), 1)
            centres.append([(part + 0.5) * length / parts for part in range(parts)])
        places = list(itertools.product(*centres))
        region = region.at(*places[turn % len(places)])
        response = self._filter.scan(describe(self._cut(picture, region, *counts)))
        column, row = cv2.minMaxLoc(response)[3]
        best = region.shifted((column - counts[0] / 2) / self._extent[0], (row - counts[1] / 2) / self._extent[1])
        match = self._best_match(picture, best)
        if self._strength(match, picture) < self._settings.found_above:
            return None
        if self._trust(picture, match) < 0.5:
            return None
        return match if self._colours.likeness(self._window(picture, match.region)) > _LIKE_COLOURS else None

    def _fit_shape(self, picture: Pyramid, region: RotatedBox) -> RotatedBox:
        """Scale in each frame; aspect and turn, which change more slowly, in turns."""
        fitted = self._shapes[1 + self._frames % 2].fit(picture, self._shapes[0].fit(picture, region))
        sensible = (
            min(fitted.width, fitted.height) >= SMALLEST_PX
            and fitted.size <= 1.2 * max(picture.width, picture.height)
            and 1 / 3 < fitted.width / fitted.height / self._first_aspect < 3
        )
        return fitted if sensible else region

    def _learn(self, picture: Pyramid, match: _Peak, trust: float) -> None:
        settings = self._settings
        self._usual_peak += 0.03 * trust * (match.peak - self._usual_peak)
        if self._frames % settings.learn_every or not trust:
            return
        self._updates += 1
        rate = trust * max(settings.learning_rate, 1 / (self._updates + 4))
        patch = self._window(picture, self._region)
        self._filter.learn(describe(patch), rate)
        self._colours.learn(patch, 2 * rate)
        if self._updates % 3 == 0:
            self._blob.check(picture, self._region)
        for shape in self._shapes:
            shape.learn(picture, self._region, rate)


def follow(images: Iterable[Array], box: Box, settings: TrackerSettings | None = None) -> Iterator[Estimate]:
    """An estimate for each BGR image. `box` is in the first."""
    tracker, flow = None, CornerFlow()
    for image in images:
        picture = Pyramid(image)
        corners = flow.update(picture)
        if tracker is None:
            tracker = Tracker(picture, box, settings)
            yield tracker.estimate
        else:
            yield tracker.update(picture, corners)
