"""Makes one detection for each object out of the scored proposals, whose boxes may be its parts, its whole, or more."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat

from activemem_schemas.fields import Probability
from activemem_vision.features.networks.proposals import Proposal
from activemem_vision.geometry import Box, area, overlap, shared_area
from activemem_vision.recognition.gallery import LabelMatch

_CLEARLY_WORSE_FIT = 2
_USUAL_ALIGNMENT = 0.6
_LIKELY = 0.5


@dataclass(frozen=True)
class DetectionSettings:
    least_score: Probability = 0.5
    """The score from which an object is reported. Lower finds more, and more that are wrong."""
    least_support: Probability = 0.25
    """The score from which a proposal joins the others on the same object. Lower lets boxes that fit badly win."""
    second_box: Probability = 0.5
    """What a second box on an object counts beside the surest. They share pixels, so more makes scores too high."""
    most_growth: PositiveFloat = 4
    """How many times larger than a likely part an unlikely box may be, and still be taken for the whole."""
    sure: Probability = 0.85
    """The score that a proposal needs if it lies within a corrected thing, or hardly stands out."""
    distinct: tuple[float, float] = (-5.5, -4.5)
    """The objectness between which a patch comes to stand out. Below, a doubtful box is on a part, or on ground."""

    def __post_init__(self) -> None:
        if self.distinct[0] >= self.distinct[1]:
            raise ValueError("distinct is a lower objectness, then a higher one")


@dataclass(frozen=True)
class Detection:
    label: str
    score: float
    box: Box


@dataclass(frozen=True, eq=False)
class ScoredProposal:
    """A proposal that was described, and compared with the gallery."""

    proposal: Proposal
    matches: Sequence[LabelMatch]
    """Best first."""

    @property
    def best(self) -> LabelMatch:
        return self.matches[0]

    @property
    def fit(self) -> float:
        """Chooses among nested boxes of one object: the whole is larger and more like an object than its parts."""
        comparison, box = self.best.comparison, self.proposal.box
        aligned = comparison.alignment.overlap if comparison.alignment.inliers else _USUAL_ALIGNMENT
        likeness = 6 * comparison.covered + 4 * aligned + 3 * math.log(self.best.known)
        return likeness + 0.8 * self.proposal.objectness + 2 * math.log(area(box))


@dataclass
class _Cluster:
    """The proposals on one object, all of one label, and that whose box fits best."""

    members: list[ScoredProposal]
    boxed: ScoredProposal

    def add(self, scored: ScoredProposal, settings: DetectionSettings) -> None:
        self.members.append(scored)
        largest = settings.most_growth * area(self.members[0].proposal.box)
        if scored.fit > self.boxed.fit and area(scored.proposal.box) <= largest:
            self.boxed = scored

    def detection(self, settings: DetectionSettings) -> Detection | None:
        surest, *others = sorted(self.members, key=lambda each: -each.best.known)
        best, second = surest.best, (o.best.known for o in others if shared_area(o.proposal.box, surest.proposal.box))
        known = best.known + (1 - best.known) * settings.second_box * next(second, 0)
        score = known * best.score / best.known
        return Detection(best.label, score, self.boxed.proposal.box) if known > settings.least_score else None


def detections_among(proposals: Sequence[ScoredProposal], settings: DetectionSettings | None = None) -> list[Detection]:
    """Best first. The likely proposals say what objects there are; an unlikely one may only add to one of them."""
    settings = settings or DetectionSettings()
    counted = (each for each in proposals if each.best.known > _score_needed(each, proposals, settings))
    clusters: list[_Cluster] = []
    for scored in sorted(counted, key=lambda scored: (scored.best.known <= _LIKELY, -scored.fit)):
        same = [cluster for cluster in clusters if _same_object(scored, cluster.boxed)]
        if not same:
            clusters.append(_Cluster([scored], scored))
        elif len(same) == 1 and same[0].boxed.best.label == scored.best.label:
            same[0].add(scored, settings)
    return sorted(filter(None, (each.detection(settings) for each in clusters)), key=lambda each: -each.score)


def _score_needed(scored: ScoredProposal, proposals: Sequence[ScoredProposal], settings: DetectionSettings) -> float:
    box, label = scored.proposal.box, scored.best.label
    around = (other for other in proposals if shared_area(box, other.proposal.box) > 0.8 * area(box))
    if any(match.label == label and match.corrected for other in around for match in other.matches):
        return settings.sure
    least = min(settings.least_support, settings.least_score)
    return float(np.interp(scored.proposal.objectness, settings.distinct, (settings.sure, least)))


def _same_object(scored: ScoredProposal, kept: ScoredProposal) -> bool:
    """A box that takes in some of an object borrows its appearance. A twin that touches it is about as sure."""
    a, b = scored.proposal.box, kept.proposal.box
    shared = shared_area(a, b) / min(area(a), area(b))
    weaker = scored.best.known < 0.98 and scored.fit < kept.fit - _CLEARLY_WORSE_FIT
    return overlap(a, b) > 0.6 or (scored.best.label == kept.best.label and shared > (0.2 if weaker else 0.4))
