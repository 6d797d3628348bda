"""Compares a thing with a template in detail, and weighs the evidence into odds."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from activemem_vision.arrays import Vectors
from activemem_vision.features.appearance import Appearance, block_similarities
from activemem_vision.features.colours import chromaticity
from activemem_vision.features.keypoints import Alignment
from activemem_vision.recognition.models import LAB_WEIGHTS, Model, Template

_SAME_COLOUR = 20
"""The distance in CIELAB at which a patch's colour counts clearly against a match."""
_CHECKED_VIEWS = 4
_ALIGNED = 0.2, 0.4
_SAME_PART = 0.03
"""Parts whose similarities to a patch differ by less than this may each be the one that it shows."""
_PLAIN = 20
"""The variance of chroma under which a thing has no pattern to compare."""
_CLEAR_LEAD = 0.15
"""A rival that is farther behind than this is as good as none."""


@dataclass(frozen=True)
class Comparison:
    """Similarities, up to 1, to the template's nearest appearance."""

    similarity: float
    """Of the descriptors."""
    kind: float
    texture: float
    colours: float
    pattern: float
    """Whether its colours are laid out over its parts in the same way, whatever the tint of the light."""
    explained: float
    """How well the template's parts account for the thing's patches, in shape and colour."""
    covered: float
    """How well the thing's patches account for a whole side of the template. A part of the object falls short."""
    alignment: Alignment
    """With the view that has most inliers."""

    @property
    def inliers(self) -> float:
        """They count only if they make the box out to be the object."""
        return self.alignment.inliers * float(np.interp(self.alignment.overlap, _ALIGNED, (0, 1)))

    @property
    def likeness(self) -> float:
        return (self.similarity + self.explained + self.covered) / 3


def compare(template: Template, query: Appearance) -> Comparison:
    blocks = block_similarities(template.descriptors, query.descriptor)
    shapes = query.patches @ template.parts.T
    similarity, explained, covered = _resemblances(template, query, shapes)
    nearest = np.argsort(-(template.views @ query.descriptor), kind="stable")[:_CHECKED_VIEWS]
    return Comparison(
        similarity=similarity,
        kind=float(blocks[:, 0].max()),
        texture=float(blocks[template.is_view, 2].max()),
        colours=float(blocks[:, 3].max()),
        pattern=_pattern(shapes, query.patch_colours, template.part_colours),
        explained=explained,
        covered=covered,
        alignment=max(query.keypoints.align(template.keypoints_of(view)) for view in nearest),
    )


def likeness(template: Template, query: Appearance) -> float:
    """`Comparison.likeness` alone, and much sooner, as it needs no keypoints."""
    return sum(_resemblances(template, query, query.patches @ template.parts.T)) / 3


def _resemblances(template: Template, query: Appearance, shapes: Vectors) -> tuple[float, float, float]:
    gaps = np.linalg.norm((query.patch_colours[:, None] - template.part_colours) * LAB_WEIGHTS, axis=2)
    matches = shapes - (1 - np.exp(-((gaps / _SAME_COLOUR) ** 2))) / 2
    return (
        float((template.descriptors @ query.descriptor).max()),
        float(matches.max(axis=1).mean()),
        float((template.layouts @ matches.max(axis=0)).max()),
    )


def _pattern(shapes: Vectors, patch_colours: Vectors, part_colours: Vectors) -> float:
    """The concordance, from -1 to 1, of each patch's colour with that of the part which has its shape."""
    weights = np.maximum(shapes.max(axis=1), 0.01) ** 2
    weights /= weights.sum()
    shares, parts = softmax(shapes / _SAME_PART, axis=1), chromaticity(part_colours)
    # Parts of one shape may differ in colour, as a puzzle cube's do. A patch may then have any of those colours.
    leeway = weights @ (shares @ parts**2 - (shares @ parts) ** 2)
    seen, expected = (each - weights @ each for each in (chromaticity(patch_colours), shares @ parts))
    misfit = max((weights @ (seen - expected) ** 2 - leeway).sum(), 0)
    return float(1 - misfit / ((weights @ (seen**2 + expected**2)).sum() + _PLAIN))


class Evidence(NamedTuple):
    """The terms of a logistic regression."""

    constant: float
    vote: float
    """Of the object's classifier: about 1 for its own views, and 0 for its neighbours and rivals."""
    texture: float
    covered: float
    other_pattern: float
    """By how much its colours are laid out differently. That takes back the vote, which sees only their amounts."""
    inliers: float
    lead: float
    """In likeness, over the next label."""
    rival_inliers: float
    unvaried: float
    """1 for a model without variations, to which everything is less similar."""
    grey: float
    crowding: float
    """From 0 to 1: whether other taught objects are of its kind. Then the kind says little, and the details more."""
    crowded_vote: float
    crowded_kind: float
    crowded_colours: float

    @classmethod
    def of(cls, model: Model, own: Comparison, rivals: list[Comparison], *, vote: float, crowding: float) -> "Evidence":
        return cls(
            constant=1,
            vote=vote,
            texture=own.texture,
            covered=own.covered,
            other_pattern=(1 - own.pattern) * min(max(vote, 0), 1) * (1 - crowding),
            inliers=math.log1p(own.inliers),
            lead=min(own.likeness - max((each.likeness for each in rivals), default=0), _CLEAR_LEAD),
            rival_inliers=math.log1p(max((each.inliers for each in rivals), default=0)),
            unvaried=bool(model.template.is_view.all()),
            grey=model.grey,
            crowding=crowding,
            crowded_vote=crowding * vote,
            crowded_kind=crowding * own.kind,
            crowded_colours=crowding * own.colours,
        )

    @property
    def log_odds(self) -> float:
        return float(np.dot(self, WEIGHTS))


WEIGHTS = Evidence(
    constant=-10.79,
    vote=6.72,
    texture=4.47,
    covered=6.73,
    other_pattern=-6.85,
    inliers=1.73,
    lead=3.98,
    rival_inliers=-0.98,
    unvaried=1.46,
    grey=-1.47,
    crowding=-0.11,
    crowded_vote=0.86,
    crowded_kind=-10.75,
    crowded_colours=5.7,
)
"""Fitted by `python -m benchmarks.calibration`. Fit them again after any change to what they weigh."""
