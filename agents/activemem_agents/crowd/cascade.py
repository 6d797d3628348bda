"""Passes each frame's detections through the filters, and links what is left into tracks."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat
from scipy.optimize import linear_sum_assignment

from activemem_agents.crowd.filters import BackgroundFilter, GroundPlaneFilter, TrajectoryFilter
from activemem_agents.crowd.particles import Particles
from activemem_schemas.fields import Probability
from activemem_vision.geometry import Array, overlap
from activemem_vision.tracker import Estimate

_OCCUPIED = 0.2
Filter = Literal["geometry", "background", "trajectory", "particles"]
FILTERS = get_args(Filter)


@dataclass(frozen=True)
class CascadeSettings:
    filters: frozenset[Filter] = frozenset(FILTERS)
    """Without particles, a detection is linked to the box that it overlaps in the frame before."""
    start_above: Probability = 0.7
    """The filtered confidence that starts a track. Less finds things sooner, and more that are not there."""
    continue_above: Probability = 0.3
    """The same for one that continues a track."""
    report_above: Probability = 0.6
    """The mean over a track's life. More hides a fixture sooner, and so a person who stands still for long."""
    least_likelihood: PositiveFloat = 0.003
    """For a detection to belong to a track. Less bridges longer gaps, and swaps more identities."""
    inferred_frames: NonNegativeInt = 3
    """How long a track is reported without a detection. More bridges occlusions, and outlasts those who leave."""
    kept_s: PositiveFloat = 2.0
    """How long it can be taken up again."""


@dataclass
class _Track:
    number: int
    particles: Particles
    detected: Array
    confidence: float
    """The mean of its detections'."""
    seen_s: float
    hits: int = 1
    misses: int = 0


class Cascade:
    """For one kind of thing before one fixed camera. The same input always gives the same tracks."""

    def __init__(self, settings: CascadeSettings | None = None) -> None:
        self._settings = settings or CascadeSettings()
        self._ground, self._background, self._trajectories = GroundPlaneFilter(), BackgroundFilter(), TrajectoryFilter()
        self._random = np.random.default_rng(0)
        self._tracks: list[_Track] = []
        self._started = 0
        self.time_s: float | None = None

    def update(self, detections: Array, time_s: float, image: Array | None = None) -> dict[int, Estimate]:
        """`detections` has rows of `x, y, w, h, score`, with scores up to 1. Times rise. Tracks are numbered from 1."""
        settings = self._settings
        elapsed_s = 0.0 if self.time_s is None else time_s - self.time_s
        boxes = detections[:, :4]
        scores = self._filter(boxes, detections[:, 4], time_s, elapsed_s, image)
        boxes, scores = boxes[scores >= settings.continue_above], scores[scores >= settings.continue_above]
        patience_s = settings.kept_s if "particles" in settings.filters else 0.0
        self._tracks = [t for t in self._tracks if not t.misses or time_s - t.seen_s <= patience_s]
        self.time_s = time_s
        for track in self._tracks:
            track.particles.predict(elapsed_s)
            track.misses += 1
        owners = self._assign(boxes)
        for index, (box, score) in enumerate(zip(boxes, scores.tolist(), strict=True)):
            if owner := owners.get(index):
                owner.particles.correct(box)
                owner.detected, owner.seen_s, owner.hits, owner.misses = box, time_s, owner.hits + 1, 0
                owner.confidence += (score - owner.confidence) / owner.hits
            elif score >= settings.start_above:
                self._started += 1
                self._tracks.append(_Track(self._started, Particles(box, self._random), box, score, time_s))
        return {track.number: estimate for track in self._tracks if (estimate := self._estimate(track))}

    def _filter(self, boxes: Array, scores: Array, time_s: float, elapsed_s: float, image: Array | None) -> Array:
        filters = self._settings.filters
        if "geometry" in filters:
            scores = scores * self._ground.weigh(boxes, scores)
        if "background" in filters:
            self._background.see(image, elapsed_s)
            scores = scores * self._background.weigh(boxes)
        if "trajectory" in filters:
            scores = scores * self._trajectories.weigh(boxes, scores, time_s)
        return scores

    def _assign(self, boxes: Array) -> dict[int, _Track]:
        if "particles" in self._settings.filters:
            fits = [
                [t.particles.likelihood(box) / self._settings.least_likelihood for t in self._tracks] for box in boxes
            ]
        else:
            fits = [[overlap(tuple(box), tuple(t.detected)) / 0.3 for t in self._tracks] for box in boxes]
        gains = np.log(np.maximum(np.reshape(fits, (len(boxes), len(self._tracks))), 1))
        pairs = zip(*linear_sum_assignment(gains, maximize=True), strict=True)
        return {int(row): self._tracks[column] for row, column in pairs if gains[row, column] > 0}

    def _estimate(self, track: _Track) -> Estimate | None:
        box = track.particles.box if "particles" in self._settings.filters else track.detected
        if track.confidence < self._settings.report_above:
            return None
        if not track.misses:
            return Estimate(tuple(box.tolist()), track.confidence, "visible")
        if "particles" not in self._settings.filters or track.hits < 5 or track.misses > self._settings.inferred_frames:
            return None
        foreground = self._background.foreground(box[None])
        if foreground is not None and foreground[0] < _OCCUPIED:
            return None
        return Estimate(tuple(box.tolist()), track.confidence / 2, "inferred")
