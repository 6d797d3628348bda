"""What is known about each object's looks, and how a descriptor is named among all of them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from activemem_agents.vision.embedding import Vectors, unit
from activemem_schemas.errors import InputError

_VOTES_FOR_SIMILARITY = 10


@dataclass(frozen=True)
class Model:
    """One object. Descriptors and patches are unit vectors, one in each row."""

    descriptors: Vectors
    """Its views, then variations on them."""
    views: int
    negatives: Vectors
    """Descriptors of things that it is not."""
    parts: Vectors
    """Typical patches on it."""
    outline: Vectors
    """Weights and a bias that tell its patches from those round it."""
    aspects: Vectors
    """The least and the greatest width over height."""
    threshold: float
    """The similarity to `descriptors` below which a thing is unknown."""
    impostor: float = 0.0
    """The greatest similarity that anything in the background of its views reached."""
    grey: bool = False
    """All its views are without colour, so it is compared with grey copies of pictures."""

    @cached_property
    def centre(self) -> Vectors:
        return unit(self.descriptors.mean(axis=0))

    def inside(self, patches: Vectors) -> Vectors:
        """About 1 for a patch on the object, and -1 for one beside it."""
        return np.asarray(patches @ self.outline[:-1] + self.outline[-1], np.float32)

    def to_bytes(self) -> bytes:
        values = {field.name: np.array(getattr(self, field.name)) for field in fields(self)}
        return save({name: value.astype(np.float16) if value.ndim else value for name, value in values.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        try:
            values: dict[str, Any] = load(data)
            return cls(
                **{name: value.astype(np.float32) if value.ndim else value.item() for name, value in values.items()}
            )
        except (SafetensorError, TypeError) as error:
            raise InputError("the features of an object-model are not in the learning agent's format") from error


@dataclass(frozen=True)
class NamingSettings:
    rivals: int = 16
    """The nearest labels that are compared in detail. More cost time, and rarely change the winner."""
    close: float = 0.08
    """A rival whose similarity is further than this behind the best is out of the running."""
    ridge: float = 0.1
    """Regularises the comparison. Less trusts smaller differences between look-alikes."""
    softness: float = 0.04
    """The similarity above the threshold that raises the odds of a score by a factor of e."""
    least_vote: float = 0.35
    """An untaught thing divides its vote of about 1 among those that it resembles."""
    vote_softness: float = 0.1
    same_view: float = 0.94
    """Objects whose nearest views are this alike cannot be told apart from that side, so they pool their votes. Lower
    also accepts untaught things that lie between taught ones."""
    most_pooled_vote: float = 0.42
    """Keeps the score of such a find modest, since its label is a guess."""
    grey_margin: float = 0.08
    """Added to the threshold of an object that was taught in grey, in which all things are more alike."""


@dataclass(frozen=True)
class Match:
    label: str
    score: float
    """From 0 to 1, and above a half if the thing is taken for this object."""
    similarity: float


class Gallery:
    """All models, stacked so that one product compares a vector with every object."""

    def __init__(self, models: Mapping[str, Model], settings: NamingSettings | None = None) -> None:
        self.settings = settings or NamingSettings()
        self.labels = sorted(models)
        self.models = [models[label] for label in self.labels]

    @cached_property
    def _centres(self) -> Vectors:
        return np.stack([model.centre for model in self.models])

    @cached_property
    def _parts(self) -> Vectors:
        return np.concatenate([model.parts for model in self.models])

    @cached_property
    def by_colour(self) -> "tuple[Gallery, Gallery]":
        """The objects that were taught in colour, and those that were taught in grey."""
        named = list(zip(self.labels, self.models, strict=True))
        coloured, grey = ({label: model for label, model in named if model.grey == side} for side in (False, True))
        return Gallery(coloured, self.settings), Gallery(grey, self.settings)

    def part_maps(self, patches: Vectors) -> Vectors:
        """For each label, how like the object each patch is: (labels, rows, columns)."""
        products = self._parts @ patches.reshape(-1, patches.shape[-1]).T
        groups = np.split(products, np.cumsum([len(model.parts) for model in self.models[:-1]], dtype=int))
        return np.stack([group.max(axis=0) for group in groups]).reshape(-1, *patches.shape[:2])

    def nearest(self, descriptor: Vectors, count: int) -> list[int]:
        """The places of the models whose mean descriptor is most similar."""
        return [int(index) for index in np.argsort(-(self._centres @ descriptor), kind="stable")[:count]]

    def rank(self, descriptor: Vectors) -> list[Match]:
        """The nearest labels, best first.

        Ridge regression on the close rivals' views orders them. It weighs what sets just these objects apart, which
        plain similarity does not, and its cost does not grow with the gallery.
        """
        if not self.models:
            return []
        near = self.nearest(descriptor, self.settings.rivals)
        rivals = [self.models[index] for index in near]
        similarities = np.array([(model.descriptors @ descriptor).max() for model in rivals])
        behind = (similarities.max() - similarities - self.settings.close).clip(0)
        votes = self._votes(rivals, descriptor) - _VOTES_FOR_SIMILARITY * behind
        support = np.maximum(votes, self._pooled(rivals, descriptor, votes))
        matches: list[Match] = []
        for place in np.argsort(-votes, kind="stable"):
            score = self._score(rivals[place], descriptor, float(similarities[place]), float(support[place]))
            if matches:
                score = min(
                    score, matches[-1].score, matches[0].score * float(np.exp(4 * (votes[place] - votes.max())))
                )
            matches.append(Match(self.labels[near[place]], score, float(similarities[place])))
        return matches

    def _votes(self, models: list[Model], descriptor: Vectors) -> NDArray[np.float64]:
        # Variations stay out: they would teach that the small differences in colour between look-alikes mean nothing.
        examples = np.concatenate([model.descriptors[: model.views] for model in models])
        owners = np.repeat(np.arange(len(models)), [model.views for model in models])
        gram = examples @ examples.T + self.settings.ridge * np.eye(len(examples))
        return np.asarray(np.bincount(owners, np.linalg.solve(gram, examples @ descriptor)), np.float64)

    def _pooled(self, models: list[Model], descriptor: Vectors, votes: NDArray[np.float64]) -> NDArray[np.float64]:
        nearest = np.stack([m.descriptors[np.argmax(m.descriptors[: m.views] @ descriptor)] for m in models])
        alike = nearest @ nearest.T > self.settings.same_view
        return np.asarray(np.minimum(alike @ votes, self.settings.most_pooled_vote), np.float64)

    def _score(self, model: Model, descriptor: Vectors, similarity: float, vote: float) -> float:
        settings = self.settings
        bar = float((model.negatives @ descriptor).max(initial=model.threshold + model.grey * settings.grey_margin))
        odds = min((similarity - bar) / settings.softness, (vote - settings.least_vote) / settings.vote_softness)
        return float(0.5 + 0.5 * np.tanh(odds / 2))
