"""The belief about one object, or about something that may turn out to be one."""

import math
from dataclasses import dataclass, field

from activemem_agents.anchoring.settings import AnchoringSettings
from activemem_schemas.kinds.anchors import EpisodeType
from activemem_vision.places.absence import Verdict
from activemem_vision.places.measurements import Measurement
from activemem_vision.places.resting_place import RestingPlace

_BEST_SCORES = 3
_MOST_EVIDENCE = 4
"""In units of its strength, so that what is only ever recognised weakly stays doubtful."""
_VOTE_MEMORY = 0.9
_LONGEST_SEARCH_GAP_S = 2
"""The most that the gap between two searches counts as time spent searching."""


@dataclass(eq=False)
class Belief:
    """A candidate until it has a `history`. One with `maybe` has none yet, but is given to those who ask."""

    label: str
    place: RestingPlace
    first_s: float
    """When it was first detected at all."""
    since_s: float
    """When it came to this place, or was found gone from it."""
    found_s: float = -math.inf
    seen_s: float = -math.inf
    """As `found_s`, but the tracker's word counts too."""
    history: EpisodeType | None = None
    """Its latest episode."""
    maybe: "Belief | None" = None
    look_alike_of: "Belief | None" = None
    former: RestingPlace | None = None
    track: str | None = None
    watched: bool = False
    """The camera that last saw it has not stopped since."""
    recalled: bool = False
    """It was taught afterwards, and no camera has recognised it since."""
    rested: bool = False
    """It is known to have come to rest here, so that its next move is another episode."""
    among_people: bool = False
    """It has been found while somebody was in view."""
    evidence: float = 0
    context: float = 1
    """The factor by which its surroundings make its scores more believable. It never enters the evidence."""
    scores: list[float] = field(default_factory=list)
    votes: dict[str, float] = field(default_factory=dict)
    distinct_from: dict["Belief", int] = field(default_factory=dict)
    """How often it was seen while, or before, each of these was seen elsewhere."""
    verdict: Verdict | None = None
    """The latest since it was found, other than `UNSEEN`."""
    hidden_searches: int = 0
    hidden_since_s: float | None = None
    hidden: bool = False
    """Its place has been covered for so long that nobody can say whether it is still there."""
    missing: bool = False
    """Its place was empty when the camera stopped, too briefly for a removal."""
    cover: "Belief | None" = None
    """The anchor that hides it, or at which it vanished."""
    empty_times: list[float] = field(default_factory=list)
    empty_s: float = 0

    @classmethod
    def at(cls, measurement: Measurement, settings: AnchoringSettings) -> "Belief":
        time_s = measurement.time_s
        belief = cls(measurement.detection.label, RestingPlace(measurement, settings), time_s, time_s)
        belief.credit(measurement)
        return belief

    @property
    def present(self) -> bool:
        return self.history not in (None, "removed")

    @property
    def is_anchor(self) -> bool:
        """Whether it is an anchor."""
        return self.history is not None or self.maybe is not None

    @property
    def newest_s(self) -> float:
        """The time of the latest frame that said anything of it."""
        return max(self.seen_s, self.since_s, *self.empty_times)

    @property
    def missed_s(self) -> float | None:
        """When its place was first seen empty or covered, unless it has been removed for that."""
        times_s = [*self.empty_times[:1], *filter(None, [self.hidden_since_s])]
        return min(times_s) if times_s and self.history != "removed" else None

    @property
    def strength(self) -> float:
        return sum(self.scores) / len(self.scores)

    @property
    def reliability(self) -> float:
        return 1 - math.exp(-max(self.evidence, 0))

    def credit(self, measurement: Measurement) -> None:
        """Count a detection. A late one adds evidence, but cannot undo what was seen after it."""
        detection = measurement.detection
        self.scores, self.recalled = sorted([*self.scores, detection.score])[-_BEST_SCORES:], False
        self.evidence = min(max(self.evidence, 0) + detection.score, _MOST_EVIDENCE * self.strength)
        self.votes = {label: vote * _VOTE_MEMORY for label, vote in self.votes.items()}
        self.votes[detection.label] = self.votes.get(detection.label, 0) + detection.score
        if measurement.time_s >= self.found_s:
            self.found_s, self.seen_s = measurement.time_s, max(self.seen_s, measurement.time_s)
            self.track, self.watched = detection.track or self.track, True
        if not self.empty_times or measurement.time_s >= self.empty_times[0]:
            self.forget_misses()

    def forget_misses(self) -> None:
        self.verdict, self.hidden_searches, self.empty_times, self.empty_s = None, 0, [], 0
        self.hidden_since_s, self.hidden, self.missing, self.cover = None, False, False, None

    def miss(self, verdict: Verdict, time_s: float, settings: AnchoringSettings) -> None:
        self.watched = True
        if verdict is Verdict.UNSEEN:
            return
        if verdict is Verdict.UNCHANGED:
            self.forget_misses()
        elif verdict is Verdict.HIDDEN:
            self.hidden_searches, self.empty_s, self.missing = self.hidden_searches + 1, 0, False
            self.hidden_since_s = time_s if self.hidden_since_s is None else min(self.hidden_since_s, time_s)
            self.hidden |= time_s - self.hidden_since_s >= settings.hidden_s
        elif not self.empty_times or time_s > self.empty_times[-1]:
            self.empty_s += min(time_s - self.empty_times[-1], _LONGEST_SEARCH_GAP_S) if self.empty_times else 0
            self.empty_times = [*self.empty_times[: settings.gone_searches], time_s]
        self.verdict = verdict
        if not self.is_anchor and verdict is not Verdict.HIDDEN:
            self.evidence -= settings.miss_cost

    def is_gone(self, after_s: float, settings: AnchoringSettings) -> bool:
        return len(self.empty_times) >= settings.gone_searches and self.empty_s >= after_s

    def take_over(self, other: "Belief") -> None:
        """It turns out to be `other`."""
        self.former, self.place, self.since_s = self.place, other.place, other.place.first_s
        self.found_s, self.seen_s, self.track = other.found_s, other.seen_s, other.track or self.track
        self.evidence, self.rested, self.watched = max(self.evidence, other.evidence), False, True
        self.scores, self.recalled = sorted([*self.scores, *other.scores])[-_BEST_SCORES:], False
        self.forget_misses()


@dataclass(frozen=True, eq=False)
class BeliefChange:
    """An episode. It `continues` the object's previous one if the object never came to rest in between."""

    type: EpisodeType
    belief: Belief
    time_s: float
    after: Measurement
    origin: RestingPlace | None = None
    continues: bool = False
