"""The fast time scale: a model straight from the views, in two passes of the embedding for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from activemem_agents.vision.appearance import describe, patch_features
from activemem_agents.vision.crops import Image, cut, full_box, intersection, is_grey
from activemem_agents.vision.embedding import Embedding, Vectors, unit
from activemem_agents.vision.geometry import Box
from activemem_agents.vision.models import Model


@dataclass(frozen=True)
class QuickSettings:
    parts: int = 24
    """Typical patches kept for an object. The search's cost for each taught object is in proportion."""
    threshold: float = 0.7
    """The similarity that counts as a find until it is calibrated. Higher misses more views, and mistakes less."""
    twin: float = 0.75
    """A background patch this like the object is not held against it: it may be a second one of the same."""
    ridge: float = 0.002
    """Regularises the outline. Less follows the taught pictures more closely, and other scenes less well."""


SETTINGS = QuickSettings()


@dataclass(frozen=True)
class Example:
    """What one picture of an object contributes."""

    descriptor: Vectors
    parts: Vectors
    surround: Vectors
    background: Vectors
    aspect: float
    grey: bool


def study(embedding: Embedding, image: Image, box: Box) -> Example:
    """Looks at the object close up, and then small among its surroundings, as a search will meet it."""
    close = describe(embedding, image, box)
    x, y, w, h = box
    reach = 1.5 * (w * h) ** 0.5
    wide = cut(image, intersection((x - reach, y - reach, w + 2 * reach, h + 2 * reach), full_box(image)), 144)
    patches, inside = patch_features(embedding, wide), wide.coverage(box)
    on_object = (inside > 0.7) & ((patches @ close.parts.T).max(axis=2) > (patches @ close.surround.T).max(axis=2))
    parts = np.concatenate([close.parts, patches[on_object]])
    return Example(close.descriptor, parts, close.surround, patches[inside < 0.1], w / h, is_grey(image))


def quick_model(examples: Sequence[Example], settings: QuickSettings = SETTINGS) -> Model:
    descriptors = np.stack([example.descriptor for example in examples])
    on_object = np.concatenate([example.parts for example in examples])
    parts = typical(on_object, settings.parts)
    background = np.concatenate([example.background for example in examples])
    background = background[(background @ parts.T).max(axis=1) < settings.twin]
    off_object = np.concatenate([background, *(example.surround for example in examples)])
    aspects = [example.aspect for example in examples]
    return Model(
        descriptors=descriptors,
        views=len(examples),
        negatives=descriptors[:0],
        parts=parts,
        outline=_separator(on_object, off_object, settings.ridge),
        aspects=np.array([min(aspects), max(aspects)], np.float32),
        threshold=settings.threshold,
        grey=all(example.grey for example in examples),
    )


def extended(model: Model, addition: Model) -> Model:
    """A model with more views, without going back to the ones that it has."""
    share = addition.views / (addition.views + model.views)
    aspects = np.concatenate([model.aspects, addition.aspects])
    return replace(
        model,
        descriptors=np.concatenate([addition.descriptors, model.descriptors]),
        views=addition.views + model.views,
        parts=typical(np.concatenate([model.parts, addition.parts]), 2 * SETTINGS.parts),
        outline=np.asarray((1 - share) * model.outline + share * addition.outline, np.float32),
        aspects=np.array([aspects.min(), aspects.max()], np.float32),
        grey=model.grey and addition.grey,
    )


def _separator(inside: Vectors, outside: Vectors, ridge: float) -> Vectors:
    """Least-squares weights, and last a bias, that give +1 inside and -1 outside; both sides count equally."""
    sides = [np.pad(side, ((0, 0), (0, 1)), constant_values=1) for side in (inside, outside)]
    moments = sum(side.T @ side / len(side) for side in sides) + ridge * np.eye(sides[0].shape[1])
    return np.asarray(np.linalg.solve(moments, sides[0].mean(axis=0) - sides[1].mean(axis=0)), np.float32)


def spread_out(vectors: Vectors, count: int) -> list[int]:
    """Up to `count` rows: the most central, then always the one least like those chosen."""
    chosen = [int(np.argmax(vectors @ vectors.mean(axis=0)))]
    nearest = vectors @ vectors[chosen[0]]
    while len(chosen) < min(count, len(vectors)):
        nearest[chosen] = np.inf
        chosen.append(int(np.argmin(nearest)))
        nearest = np.maximum(nearest, vectors @ vectors[chosen[-1]])
    return chosen


def typical(vectors: Vectors, count: int) -> Vectors:
    """Centres of k-means on the sphere, from a start that involves no chance."""
    if len(vectors) <= count:
        return vectors
    centres = vectors[spread_out(vectors, count)]
    for _ in range(5):
        members = (centres @ vectors.T).argmax(axis=0) == np.arange(len(centres))[:, None]
        centres = unit(members[members.any(axis=1)].astype(np.float32) @ vectors)
    return centres
