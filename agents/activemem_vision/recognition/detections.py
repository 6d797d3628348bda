"""Makes one find for each thing out of the closer looks, whose boxes may be its parts, its whole, or more."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from activemem_vision.features.networks.proposals import Proposal
from activemem_vision.geometry import Box, area, overlap, shared_area
from activemem_vision.recognition.gallery import Match

_CLEARLY_WORSE_FIT = 2
_USUAL_ALIGNMENT = 0.6
_LIKELY = 0.5


@dataclass(frozen=True)
class DetectionSettings:
    least_score: float = 0.5
    least_support: float = 0.25
    """The score from which a look joins the others at the same thing. Lower lets boxes that fit badly win."""
    second_look: float = 0.5
    """What a second box on a thing counts beside the surest. They share pixels, so more makes scores too high."""
    most_growth: float = 4
    """How many times larger than a likely part an unlikely box may be, and still be taken for the whole."""
    sure: float = 0.85
    """The score that a look needs if it lies within a corrected thing, or hardly stands out."""
    distinct: tuple[float, float] = (-5.5, -4.5)
    """The objectness between which a patch comes to stand out. Below, a doubtful look is at a part, or at ground."""


SETTINGS = DetectionSettings()


@dataclass(frozen=True)
class Detection:
    label: str
    score: float
    box: Box


@dataclass(frozen=True, eq=False)
class Look:
    """A closer look at one proposal."""

    proposal: Proposal
    matches: Sequence[Match]
    """Best first."""

    @property
    def best(self) -> Match:
        return self.matches[0]

    @property
    def fit(self) -> float:
        """Chooses among nested boxes of one object: the whole is larger and more like an object than its parts."""
        comparison, box = self.best.comparison, self.proposal.box
        aligned = comparison.alignment.overlap if comparison.alignment.inliers else _USUAL_ALIGNMENT
        likeness = 6 * comparison.covered + 4 * aligned + 3 * math.log(self.best.known)
        return likeness + 0.8 * self.proposal.objectness + 2 * math.log(area(box))


@dataclass
class _Thing:
    """The looks at it, all of one label, and that whose box fits best."""

    looks: list[Look]
    boxed: Look

    def take(self, look: Look, settings: DetectionSettings) -> None:
        self.looks.append(look)
        largest = settings.most_growth * area(self.looks[0].proposal.box)
        if look.fit > self.boxed.fit and area(look.proposal.box) <= largest:
            self.boxed = look

    def find(self, settings: DetectionSettings) -> Detection | None:
        surest, *others = sorted(self.looks, key=lambda look: -look.best.known)
        best, second = surest.best, (o.best.known for o in others if shared_area(o.proposal.box, surest.proposal.box))
        known = best.known + (1 - best.known) * settings.second_look * next(second, 0)
        score = known * best.score / best.known
        return Detection(best.label, score, self.boxed.proposal.box) if known > settings.least_score else None


def detections_among(looks: Sequence[Look], settings: DetectionSettings = SETTINGS) -> list[Detection]:
    """Best first. The likely looks say what things there are; an unlikely one may only add to one of them."""
    counted = (look for look in looks if look.best.known > _score_needed(look, looks, settings))
    things: list[_Thing] = []
    for look in sorted(counted, key=lambda look: (look.best.known <= _LIKELY, -look.fit)):
        same = [thing for thing in things if _same_thing(look, thing.boxed)]
        if not same:
            things.append(_Thing([look], look))
        elif len(same) == 1 and same[0].boxed.best.label == look.best.label:
            same[0].take(look, settings)
    return sorted(filter(None, (thing.find(settings) for thing in things)), key=lambda detection: -detection.score)


def _score_needed(look: Look, looks: Sequence[Look], settings: DetectionSettings) -> float:
    box, label = look.proposal.box, look.best.label
    around = (other for other in looks if shared_area(box, other.proposal.box) > 0.8 * area(box))
    if any(match.label == label and match.corrected for other in around for match in other.matches):
        return settings.sure
    least = min(settings.least_support, settings.least_score)
    return float(np.interp(look.proposal.objectness, settings.distinct, (settings.sure, least)))


def _same_thing(look: Look, kept: Look) -> bool:
    """A box that takes in some of an object borrows its looks. A twin that touches it is about as sure."""
    a, b = look.proposal.box, kept.proposal.box
    shared = shared_area(a, b) / min(area(a), area(b))
    weaker = look.best.known < 0.98 and look.fit < kept.fit - _CLEARLY_WORSE_FIT
    return overlap(a, b) > 0.6 or (look.best.label == kept.best.label and shared > (0.2 if weaker else 0.4))
