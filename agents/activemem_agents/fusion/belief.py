"""A posterior over object and pose, and the likelihood by which each view changes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from activemem_agents.fusion.sphere import DIRECTIONS, ON_OBJECT, TURNS, Viewpoint
from activemem_schemas.fields import Probability
from activemem_vision.arrays import Vectors
from activemem_vision.geometry import Array

TaughtView = tuple[Vectors, Viewpoint | None]


@dataclass(frozen=True)
class FusionSettings:
    vote_weight: NonNegativeFloat = 8.0
    """Log odds for a whole vote of the ridge regression that names objects. More decides sooner, and errs more."""
    similarity_weight: NonNegativeFloat = 15.0
    """Log odds for a unit of similarity to the views taught from that side. This is what finds the pose."""
    ridge: PositiveFloat = 0.1
    """Regularises that regression. Less trusts smaller differences."""
    sharpness: PositiveFloat = 8.0
    """Concentration of the weights that interpolate between taught views. More suits densely taught objects."""
    reach_deg: PositiveFloat = 60.0
    """The angle from the nearest taught view at which a view is expected to tell 1/e as much."""
    optimism: Probability = 0.5
    """How much of a taught view's own evidence a new view from the same side is expected to give."""
    sure_bits: PositiveFloat = 0.1
    """The entropy at which to stop. This is about 99% for one object."""
    most_views: PositiveInt = 8
    """After so many it gives up."""
    apart_deg: PositiveFloat = 20.0
    """Views closer than this count once, since Bayes' rule takes them to be independent."""


class ViewLikelihood:
    """The candidates' taught views, on their view spheres. A view with no viewpoint may be from any side."""

    def __init__(self, views: Mapping[str, Sequence[TaughtView]], settings: FusionSettings | None = None) -> None:
        settings = settings or FusionSettings()
        self.settings = settings
        self.labels = sorted(views)
        flat = [view for label in self.labels for view in views[label]]
        self.owners = np.repeat(np.arange(len(self.labels)), [len(views[label]) for label in self.labels])
        self._members = np.eye(len(self.labels), dtype=np.float32)[self.owners]
        self._descriptors = np.stack([descriptor for descriptor, _ in flat])
        self._gram = self._descriptors @ self._descriptors.T
        self._voting = np.linalg.solve(self._gram + settings.ridge * np.eye(len(flat)), self._members)
        anywhere = np.full(len(DIRECTIONS), 0.7)
        self._cosines = np.array([DIRECTIONS @ point.direction() if point else anywhere for _, point in flat])
        weights = np.exp(settings.sharpness * self._cosines)
        self._weights = weights / (self._members.T @ weights)[self.owners]

    def evidence(self, descriptor: Vectors) -> Array:
        """The log likelihood of a view for each object, seen from each cell of its sphere."""
        return self._evidence(self._descriptors @ descriptor)

    def _evidence(self, similarities: Array) -> Array:
        by_side = self._members.T @ (similarities[:, None] * self._weights)
        votes = similarities @ self._voting
        return np.asarray(
            self.settings.similarity_weight * by_side + self.settings.vote_weight * votes[:, None], np.float32
        )

    @cached_property
    def _expected(self) -> tuple[Array, Array, Array]:
        """Each taught view's evidence; and for each object and cell, the nearest view and how well it stands in."""
        own = [np.where(member[:, None], self._cosines, -1) for member in self._members.T > 0]
        angles_deg = np.degrees(np.arccos(np.max(own, axis=1).clip(-1, 1)))
        trust = self.settings.optimism * np.exp(-((angles_deg / self.settings.reach_deg) ** 2))
        return np.array([self._evidence(row) for row in self._gram]), np.argmax(own, axis=1), trust.astype(np.float32)

    def imagine(self, object_index: int, pose: int, cells: Array) -> Array:
        """The log likelihoods (cells, objects, poses) to be expected from those cells, if this is what stands there."""
        evidence, nearest, trust = self._expected
        sides = ON_OBJECT[cells, pose]
        seen = evidence[nearest[object_index, sides][:, None], :, ON_OBJECT[cells]].swapaxes(1, 2)
        return np.asarray(seen * trust[object_index, sides][:, None, None])


def normalised(log_joint: Array) -> Array:
    """Probabilities over the last two axes."""
    joint = np.exp(np.maximum(log_joint - log_joint.max(axis=(-2, -1), keepdims=True), -60))
    return np.asarray(joint / joint.sum(axis=(-2, -1), keepdims=True))


def entropy_bits(joint: Array) -> Array:
    """Of the object, whatever its pose: a plain mug's pose may stay unknown for ever."""
    marginals = joint.sum(axis=-1)
    return np.asarray(-(marginals * np.log2(marginals)).sum(axis=-1))


@dataclass(frozen=True)
class Posterior:
    """Log probabilities (objects, poses), up to a constant, after the views from `visited`."""

    log_joint: Array
    visited: tuple[int, ...] = ()

    @classmethod
    def ignorant(cls, likelihood: ViewLikelihood) -> "Posterior":
        return cls(np.zeros((len(likelihood.labels), TURNS), np.float32))

    def fused(self, evidence: Array, cell: int) -> "Posterior":
        """Bayes' rule, for a view from that cell."""
        return Posterior(self.log_joint + evidence[:, ON_OBJECT[cell]], (*self.visited, cell))

    def turned_blindly(self) -> "Posterior":
        """After a movement that nobody measured, the pose is unknown again."""
        return Posterior(np.log(self.joint.sum(axis=1, keepdims=True)).repeat(TURNS, axis=1))

    @cached_property
    def joint(self) -> Array:
        return normalised(self.log_joint)

    @property
    def entropy_bits(self) -> float:
        return float(entropy_bits(self.joint))

    @property
    def best(self) -> tuple[int, int]:
        """The most probable object, and its most probable pose."""
        object_index = int(self.joint.sum(axis=1).argmax())
        return object_index, int(self.joint[object_index].argmax())
