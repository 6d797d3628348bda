"""One camera's tracks: when one starts, when a detection belongs to one, and when one ends."""

import itertools
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from activemem_agents.vision.geometry import Box, overlap
from activemem_agents.vision.tracker import CornerFlow, Estimate, Picture, Tracker, TrackerSettings


@dataclass(frozen=True)
class TrackingSettings:
    tracker: TrackerSettings = field(default_factory=lambda: TrackerSettings(glances=3, search_every=4))
    most_tracks: int = 12
    """For each camera. More cost time, and so frames."""
    same_object: float = 0.25
    """The overlap from which a detection belongs to a track. More splits tracks; less joins neighbours."""
    restart_below: float = 0.45
    """The overlap under which a track starts afresh from its detection. More follows the detector's jitter."""
    merge_above: float = 0.6
    """The overlap from which two tracks of one label follow one object. Less ends one of two that pass each other."""
    misses: int = 4
    """Searches in a row that fail to find a visible track's object, which end it. Fewer drop a thing in the hand."""
    patience_s: float = 3.0
    """How long a track may be out of sight. Recognition will start another."""
    user_patience_s: float = 60.0
    """The same for a user's box, which nothing would start again."""


@dataclass
class Track:
    id: str
    label: str
    tracker: Tracker
    requested: bool
    """By a user, and so not subject to recognition."""
    confirmed_s: float
    seen_s: float
    misses: int = 0
    history: deque[tuple[float, Estimate]] = field(default_factory=lambda: deque(maxlen=300))

    def advance(self, time_s: float, estimate: Estimate) -> None:
        self.history.append((time_s, estimate))
        if estimate.state == "visible":
            self.seen_s = time_s

    def at(self, time_s: float) -> Estimate:
        return min(self.history, key=lambda entry: abs(entry[0] - time_s))[1]

    @property
    def is_news(self) -> bool:
        """A lost track says so once."""
        return len(self.history) < 2 or any(self.history[back][1].state != "lost" for back in (-1, -2))


class Tracks:
    def __init__(self, settings: TrackingSettings) -> None:
        self.settings = settings
        self.by_id: dict[str, Track] = {}
        self._flow = CornerFlow()

    def begin(self, id: str, label: str, picture: Picture, box: Box, time_s: float, *, requested: bool) -> Track:
        """Start a track, or start it afresh."""
        if not self.by_id:
            self._flow = CornerFlow()
        track = Track(id, label, Tracker(picture, box, self.settings.tracker), requested, time_s, time_s)
        track.advance(time_s, track.tracker.estimate)
        self.by_id[id] = track
        return track

    @property
    def full(self) -> bool:
        return len(self.by_id) >= self.settings.most_tracks

    def advance(self, picture: Picture, time_s: float) -> None:
        corners = self._flow.update(picture)
        for track in self.by_id.values():
            track.advance(time_s, track.tracker.update(picture, corners))

    def confirm(self, label: str, box: Box, time_s: float) -> tuple[Track | None, bool]:
        """The track that a detection belongs to, if any, and whether that has a good hold of the object."""
        own = [track for track in self.by_id.values() if track.label == label]
        track = max(own, key=lambda each: overlap(each.at(time_s).box, box), default=None)
        if track is None or (shared := overlap(track.at(time_s).box, box)) < self.settings.same_object:
            return None, False
        track.confirmed_s, track.misses = max(track.confirmed_s, time_s), 0
        holds = shared >= self.settings.restart_below or track.requested
        return track, holds and track.at(time_s).state == "visible"

    def searched(self, labels: Collection[str], time_s: float) -> None:
        """A frame was searched for these labels, and what was found in it has been confirmed."""
        for track in self.by_id.values():
            if track.label in labels and track.confirmed_s < time_s and track.at(time_s).state == "visible":
                track.misses += not track.requested

    def spent(self, time_s: float) -> list[Track]:
        """Those that should end."""
        settings = self.settings
        return [
            track
            for track in self.by_id.values()
            if track.misses >= settings.misses
            or self._is_double(track)
            or time_s - track.seen_s > (settings.user_patience_s if track.requested else settings.patience_s)
        ]

    def _is_double(self, track: Track) -> bool:
        """An older track has found its object again, after recognition had started this one for it."""
        now = track.tracker.estimate
        older = itertools.takewhile(lambda other: other is not track, self.by_id.values())
        return not track.requested and any(
            other.label == track.label
            and other.misses < self.settings.misses
            and other.tracker.estimate.state == now.state == "visible"
            and overlap(other.tracker.estimate.box, now.box) > self.settings.merge_above
            for other in older
        )
