"""Names the thing in a box, the query, among all the taught objects, with the probability that the name is right."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.special import expit, softmax

from activemem_schemas.fields import Probability
from activemem_vision.arrays import Vectors
from activemem_vision.features.appearance import Appearance, mean_patches
from activemem_vision.recognition.models import Model
from activemem_vision.recognition.verification import Comparison, Evidence, compare

_LOG_ODDS_PER_VOTE = 8
"""Between doubles."""


@dataclass(frozen=True)
class NamingSettings:
    listed: PositiveInt = 16
    """The labels with the nearest mean descriptors, whose views are then compared one by one."""
    verified: PositiveInt = 5
    """The nearest of those, which are compared in detail. More cost time, and rarely change the winner."""
    rivals: PositiveInt = 8
    """The nearest objects that each one's classifier is trained against."""
    ridge: PositiveFloat = 0.1
    """Regularises the classifiers. Less trusts smaller differences between look-alikes."""
    same_kind: tuple[Probability, Probability] = (0.7, 0.9)
    """The similarities of two objects' mean patches between which `Evidence.crowding` rises."""
    same_view: Probability = 0.96
    """Objects whose nearest views are this alike cannot be told apart from that side, and share one probability."""
    correction_weight: NonNegativeFloat = 60
    """Log odds for each unit by which a thing is more like the object than like what was corrected."""
    correction_margin: NonNegativeFloat = 0.02
    """A corrected thing is known to be about, and to be mistaken, so it wins a near tie."""
    corrected_twin: Probability = 0.88
    """Unless it is this similar to the object. Then the object wins, or correcting its twin would lose it."""

    def __post_init__(self) -> None:
        if self.same_kind[0] >= self.same_kind[1]:
            raise ValueError("same_kind is a lower similarity, then a higher one")


@dataclass(frozen=True)
class LabelMatch:
    label: str
    score: float
    """The probability that the thing is this object."""
    known: float
    """The probability that it is this object, or one that looks the same from this side."""
    comparison: Comparison
    corrected: bool = False
    """It is probably a thing that the user has said is not this object."""


@dataclass(frozen=True)
class LabelCandidate:
    """A label for a thing, and what speaks for it."""

    label: str
    comparison: Comparison
    evidence: Evidence
    """Against the other objects, but not its `doubles`."""
    doubles: frozenset[str]
    """With itself."""
    vote: float
    uncorrected: float
    """The probability that the thing is none of those that the user has said are not this object."""


@dataclass(frozen=True)
class _Classifier:
    weights: Vectors
    crowding: float


class Gallery:
    def __init__(self, models: Mapping[str, Model], settings: NamingSettings | None = None) -> None:
        self.settings = settings or NamingSettings()
        self.labels = sorted(models)
        self.models = {label: models[label] for label in self.labels}
        self._classifiers: dict[tuple[str, frozenset[str]], _Classifier] = {}

    @cached_property
    def _centres(self) -> Vectors:
        return np.stack([model.template.centre for model in self.models.values()])

    @cached_property
    def _cues(self) -> tuple[Vectors, list[int]]:
        cues = [model.cues for model in self.models.values()]
        return np.concatenate(cues), np.cumsum([0, *map(len, cues[:-1])]).tolist()

    @cached_property
    def by_colour(self) -> "tuple[Gallery, Gallery]":
        """The objects that were taught in colour, and those that were taught in grey."""
        coloured, grey = ({k: m for k, m in self.models.items() if m.grey == side} for side in (False, True))
        return Gallery(coloured, self.settings), Gallery(grey, self.settings)

    def resemblances(self, embeddings: Vectors) -> Vectors:
        """For the embedding of each proposal, its similarity to each object."""
        cues, starts = self._cues
        return np.maximum.reduceat(embeddings @ cues.T, starts, axis=1)

    def nearest(self, descriptor: Vectors, count: int) -> list[str]:
        """The labels whose mean descriptor is most similar."""
        return [self.labels[index] for index in np.argsort(-(self._centres @ descriptor), kind="stable")[:count]]

    def rank(self, query: Appearance) -> list[LabelMatch]:
        """The nearest labels, best first."""
        return ranked([(each, each.evidence.log_odds) for each in self.candidates(query)])

    def candidates(self, query: Appearance) -> list[LabelCandidate]:
        settings, descriptor = self.settings, query.descriptor
        listed = {label: self.models[label].template for label in self.nearest(descriptor, settings.listed)}
        labels = sorted(listed, key=lambda label: -(listed[label].descriptors @ descriptor).max())[: settings.verified]
        compared = {label: compare(listed[label], query) for label in labels}
        sides = {label: listed[label].views[np.argmax(listed[label].views @ descriptor)] for label in listed}
        found = []
        for label, own in compared.items():
            model = self.models[label]
            doubles = frozenset(other for other in listed if sides[other] @ sides[label] > settings.same_view)
            classifier = self._classifier(label, doubles)
            evidence = Evidence.of(
                model,
                own,
                [comparison for other, comparison in compared.items() if other not in doubles],
                vote=float(classifier.weights @ descriptor),
                crowding=classifier.crowding,
            )
            vote = float(self._classifier(label, frozenset([label])).weights @ descriptor)
            found.append(LabelCandidate(label, own, evidence, doubles, vote, self._uncorrected(model, own, query)))
        return found

    def _uncorrected(self, model: Model, own: Comparison, query: Appearance) -> float:
        if model.mistaken is None:
            return 1
        settings, mistake = self.settings, model.mistaken.views[np.argmax(model.mistaken.views @ query.descriptor)]
        twin = (model.template.descriptors @ mistake).max() > settings.corrected_twin
        lead = own.likeness - compare(model.mistaken, query).likeness
        return float(expit(settings.correction_weight * (lead + settings.correction_margin * (1 if twin else -1))))

    def _classifier(self, label: str, doubles: frozenset[str]) -> _Classifier:
        """Ridge regression, which weighs what sets the object apart from its neighbours and its nearest rivals."""
        if (label, doubles) not in self._classifiers:
            settings, model = self.settings, self.models[label]
            near = self.nearest(model.template.centre, settings.rivals + len(doubles))
            rivals = [self.models[other].template for other in near if other not in doubles]
            own = model.template.descriptors
            examples = np.concatenate([own, model.neighbours, *(rival.descriptors for rival in rivals)])
            gram = examples @ examples.T + settings.ridge * np.eye(len(examples))
            shares = np.linalg.solve(gram, np.arange(len(examples)) < len(own)).astype(np.float32)
            kinds = (mean_patches(model.template.views) @ mean_patches(rival.views).T for rival in rivals)
            crowding = np.interp(max((kind.max() for kind in kinds), default=0), settings.same_kind, (0, 1))
            self._classifiers[label, doubles] = _Classifier(shares @ examples, float(crowding))
        return self._classifiers[label, doubles]


def ranked(weighed: list[tuple[LabelCandidate, float]]) -> list[LabelMatch]:
    """From candidates with their log odds. A thing has one name, so each gets only what the better ones have left."""
    matches: list[LabelMatch] = []
    left, waiting = 1.0, sorted(weighed, key=lambda pair: -pair[1])
    while waiting:
        best, log_odds = waiting[0]
        group = [pair for pair in waiting if pair[0].label in best.doubles]
        waiting = [pair for pair in waiting if pair[0].label not in best.doubles]
        shares = softmax([odds + _LOG_ODDS_PER_VOTE * each.vote for each, odds in group])
        scores = left * expit(log_odds) * shares * [each.uncorrected for each, _ in group]
        known = float(scores.sum())
        matches += [
            LabelMatch(each.label, float(s), known, each.comparison, each.uncorrected < 0.5)
            for (each, _), s in zip(group, scores, strict=True)
        ]
        left -= known
    return sorted(matches, key=lambda match: (-match.known, -match.score))
