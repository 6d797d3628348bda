"""One camera's tracks: when one starts, when a detection belongs to one, and when one ends."""

import itertools
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from pydantic import NonNegativeFloat, PositiveInt

from activemem_schemas.fields import Probability
from activemem_vision.geometry import Box, area, overlap, shared_area
from activemem_vision.tracker import CornerFlow, Estimate, Pyramid, Tracker, TrackerSettings

_SETTLING_FRAMES = 2
"""A box that has leapt to its object needs a second look to fit it."""


@dataclass(frozen=True)
class TrackingSettings:
    tracker: TrackerSettings = field(default_factory=lambda: TrackerSettings(skipped_frames=3, search_every=4))
    """Of the tracker that follows each box. Strengths are its filter's peak, as a share of the usual height."""
    most_tracks: PositiveInt = 12
    """For each camera. More cost time, and so frames."""
    sure_score: Probability = 0.8
    """The score from which one detection is enough for a track. Lower draws a second of boxes on each look-alike."""
    same_object: Probability = 0.25
    """The overlap from which a detection belongs to a track. More splits tracks; less joins neighbours."""
    restart_below: Probability = 0.7
    """The overlap under which a track starts afresh from its detection. More follows the detector's jitter."""
    merge_above: Probability = 0.6
    """The overlap from which two tracks of one label follow one object. Less ends one of two that pass each other."""
    misses: PositiveInt = 2
    """Searches in a row that fail to find a visible track's object, which end it. More let it drift for longer."""
    other_object: Probability = 0.5
    """The overlap with a detection of another label that ends a track at once, unless its own was found too."""
    least_in_view: Probability = 0.6
    """The share of its box that must be in the frame. With less, a track holds on to what lies beside the object."""
    patience_s: NonNegativeFloat = 3.0
    """How long supporters may stand in for a hidden object. Once it is lost, recognition will start another track."""
    user_patience_s: NonNegativeFloat = 60.0
    """The same for a user's box, which nothing would start again."""


@dataclass
class Track:
    id: str
    label: str
    tracker: Tracker
    requested: bool
    """By a user, and so not subject to recognition."""
    score: float
    """The recogniser's, when it last confirmed the track."""
    confirmed_s: float
    seen_s: float
    tentative: bool = False
    """It began from a doubtful detection, and says nothing until a second one confirms it."""
    misses: int = 0
    history: deque[tuple[float, Estimate]] = field(default_factory=lambda: deque(maxlen=300))

    def advance(self, time_s: float, estimate: Estimate) -> None:
        self.history.append((time_s, estimate))
        if estimate.state == "visible":
            self.seen_s = time_s

    def at(self, time_s: float) -> Estimate:
        return min(self.history, key=lambda entry: abs(entry[0] - time_s))[1]

    @property
    def estimate(self) -> Estimate:
        """The tracker carries a box, not a name, so it is never surer than the recogniser was."""
        estimate = self.tracker.estimate
        return replace(estimate, confidence=min(estimate.confidence, self.score))

    @property
    def is_news(self) -> bool:
        """A lost track says so once."""
        fresh = len(self.history) < 2 or any(self.history[back][1].state != "lost" for back in (-1, -2))
        return fresh and not self.tentative


class CameraTracks:
    def __init__(self, settings: TrackingSettings) -> None:
        self.settings = settings
        self.by_id: dict[str, Track] = {}
        self._flow = CornerFlow()
        self._is_searched = False
        """Whether a detector sends observations for this camera, and so will soon say if it agrees again."""
        self._view: Box = 0, 0, 0, 0
        self._found: list[tuple[float, str, Box]] = []
        """The detections in the frame that was searched last."""
        self._seen: deque[str | None] = deque(maxlen=_SETTLING_FRAMES)

    def begin(
        self, id: str, label: str, picture: Pyramid, box: Box, time_s: float, score: float, *, requested: bool
    ) -> Track:
        """Start a track, or start it afresh."""
        self._view = 0, 0, picture.width, picture.height
        if not self.by_id:
            self._flow = CornerFlow()
        # The tracker's own search would put the name on whatever looks most like the box. Recognition does it better.
        settings = self.settings.tracker if requested else replace(self.settings.tracker, search_every=None)
        track = Track(id, label, Tracker(picture, box, settings), requested, score, time_s, time_s)
        track.tentative = self._is_searched and score < self.settings.sure_score and id not in self.by_id
        track.advance(time_s, track.tracker.estimate)
        self.by_id[id] = track
        return track

    @property
    def full(self) -> bool:
        return len(self.by_id) >= self.settings.most_tracks

    def repeat(self, scene: str, time_s: float) -> bool:
        """In place of `advance`, if the tracks have come to rest on this very scene. Returns whether they have."""
        if self._seen.count(scene) < _SETTLING_FRAMES or any(
            t.estimate.state != "visible" for t in self.by_id.values()
        ):
            return False
        for track in self.by_id.values():
            track.advance(time_s, track.tracker.estimate)
        return True

    def advance(self, picture: Pyramid, time_s: float, scene: str | None = None) -> None:
        """Pictures that show the same have one `scene`."""
        self._seen.append(scene)
        corners = self._flow.update(picture)
        for track in self.by_id.values():
            track.advance(time_s, track.tracker.update(picture, corners))

    def confirm(self, label: str, box: Box, time_s: float, score: float) -> tuple[Track | None, bool]:
        """The track that a detection belongs to, if any, and whether that has a good hold of the object."""
        self._found = [*(each for each in self._found if each[0] == time_s), (time_s, label, box)]
        own = [track for track in self.by_id.values() if track.label == label]
        track = max(own, key=lambda each: overlap(each.at(time_s).box, box), default=None)
        if track is None or (shared := overlap(track.at(time_s).box, box)) < self.settings.same_object:
            return None, False
        track.tentative &= time_s <= track.confirmed_s
        track.confirmed_s, track.misses = max(track.confirmed_s, time_s), 0
        track.score = track.score if track.requested else score
        holds = shared >= self.settings.restart_below or track.requested
        return track, holds and track.at(time_s).state == "visible"

    def searched(self, labels: Collection[str], time_s: float) -> None:
        """A frame was searched for these labels, and what was found in it has been confirmed."""
        self._is_searched = True
        for track in self.by_id.values():
            then = track.at(time_s)
            if track.label in labels and track.confirmed_s < time_s and then.state == "visible" and not track.requested:
                others = (box for found_s, label, box in self._found if found_s == time_s and label != track.label)
                disowned = any(overlap(box, then.box) > self.settings.other_object for box in others)
                leaving = self._share_in_view(then.box) < 1  # what is left in the frame says too little to go on
                track.misses += self.settings.misses if disowned or leaving or track.tentative else 1

    def spent(self, time_s: float) -> list[Track]:
        """Those that should end."""
        settings = self.settings
        return [
            track
            for track in self.by_id.values()
            if track.misses >= settings.misses
            or self._is_double(track)
            or (track.tentative and time_s - track.confirmed_s > settings.patience_s)
            or (not track.requested and self._has_left(track.estimate))
            or time_s - track.seen_s > (settings.user_patience_s if track.requested else settings.patience_s)
        ]

    def _share_in_view(self, box: Box) -> float:
        return round(shared_area(box, self._view) / area(box), 2)

    def _has_left(self, estimate: Estimate) -> bool:
        sliding_out = estimate.state == "visible" and self._share_in_view(estimate.box) < self.settings.least_in_view
        return sliding_out or estimate.state == "lost"

    def _is_double(self, track: Track) -> bool:
        """An older track has come to the same object."""
        now = track.tracker.estimate
        older = itertools.takewhile(lambda other: other is not track, self.by_id.values())
        return not track.requested and any(
            other.label == track.label
            and other.misses < self.settings.misses
            and other.tracker.estimate.state == now.state == "visible"
            and overlap(other.tracker.estimate.box, now.box) > self.settings.merge_above
            for other in older
        )
