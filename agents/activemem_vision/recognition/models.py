"""What is known about one object's appearance, and the bytes in which an `object-model` holds it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from activemem_schemas.errors import InputError
from activemem_vision.arrays import Vectors, unit
from activemem_vision.features.appearance import Appearance
from activemem_vision.features.keypoints import Keypoints

_PARTS = 128
"""Typical patches kept for an object. More remember finer detail, and make its model larger."""
LAB_WEIGHTS = np.array([0.2, 1, 1], np.float32)
"""Lightness changes most with the light, so it counts least."""
_LAB_PER_TOKEN = 60
"""The distance in colour that counts as much as a whole token, when patches are grouped into parts."""


@dataclass(frozen=True, eq=False)
class Template:
    """The appearances of one thing, condensed: first its views, then variations on them."""

    descriptors: Vectors
    is_view: NDArray[np.bool_]
    parts: Vectors
    """Typical patches."""
    part_colours: Vectors
    layouts: Vectors
    """For each appearance, the share of its patches that each part stands for."""
    keypoints: Vectors
    """A row for each: the number of its view, its point, and its descriptor."""
    sizes: Vectors
    """For each view, that of the crop which its keypoints are in."""

    @classmethod
    def of(cls, views: Sequence[Appearance], variations: Sequence[Appearance] = ()) -> "Template":
        every = [*views, *variations]
        patches, colours = (np.concatenate([getattr(e, name) for e in every]) for name in ("patches", "patch_colours"))
        members = _grouped(np.hstack([patches, colours * LAB_WEIGHTS / _LAB_PER_TOKEN]), _PARTS)
        shares = np.split(members, np.cumsum([len(each.patches) for each in every[:-1]], dtype=int), axis=1)
        found = [view.keypoints for view in views]
        rows = [np.column_stack([np.full(len(k.points), n), k.points, k.descriptors]) for n, k in enumerate(found)]
        return cls(
            np.stack([each.descriptor for each in every]),
            np.arange(len(every)) < len(views),
            unit(members @ patches),
            members @ colours / members.sum(axis=1, keepdims=True),
            np.stack([share.mean(axis=1) for share in shares]),
            np.concatenate(rows, dtype=np.float32),
            np.array([each.size for each in found], np.float32),
        )

    def joined(self, other: "Template") -> "Template":
        layouts = np.zeros(np.add(self.layouts.shape, other.layouts.shape), np.float32)
        layouts[: len(self.layouts), : len(self.parts)] = self.layouts
        layouts[len(self.layouts) :, len(self.parts) :] = other.layouts
        keypoints = other.keypoints.copy()
        keypoints[:, 0] += len(self.views)
        both = {
            name: np.concatenate([getattr(self, name), getattr(other, name)])
            for name in ("descriptors", "is_view", "parts", "part_colours", "sizes")
        }
        return Template(layouts=layouts, keypoints=np.concatenate([self.keypoints, keypoints]), **both)

    @cached_property
    def views(self) -> Vectors:
        return self.descriptors[self.is_view]

    @cached_property
    def centre(self) -> Vectors:
        return unit(self.descriptors.mean(axis=0))

    def keypoints_of(self, view: int) -> Keypoints:
        rows = self.keypoints[self.keypoints[:, 0] == view]
        return Keypoints(rows[:, 1:3], rows[:, 3:], tuple(self.sizes[view].tolist()))


@dataclass(frozen=True, eq=False)
class Model:
    template: Template
    cues: Vectors
    """The embeddings of the proposals that lay on it in its views. They choose the proposals that are verified."""
    neighbours: Vectors
    """Descriptors of the other things in its pictures."""
    mistaken: Template | None = None
    """The things that the user has said it is not."""
    grey: bool = False
    """All its views are without colour, so it is compared with grey copies of pictures."""

    def extended(self, addition: "Model") -> "Model":
        """With more views, without going back to the ones that it has."""
        template, cues = self.template.joined(addition.template), np.concatenate([self.cues, addition.cues])
        return replace(self, template=template, cues=cues, grey=self.grey and addition.grey)

    def to_bytes(self) -> bytes:
        arrays = {"cues": self.cues, "neighbours": self.neighbours, "grey": np.array(self.grey)}
        for name, template in (("template", self.template), ("mistaken", self.mistaken)):
            arrays |= {f"{name}.{f.name}": getattr(template, f.name) for f in fields(Template) if template}
        return save({name: a if a.dtype == bool else np.ascontiguousarray(a, np.float16) for name, a in arrays.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        def template(name: str) -> Template:
            return Template(*(arrays[f"{name}.{field.name}"] for field in fields(Template)))

        try:
            arrays: dict[str, Any] = {k: a if a.dtype == bool else a.astype(np.float32) for k, a in load(data).items()}
            mistaken = template("mistaken") if "mistaken.parts" in arrays else None
            return cls(template("template"), arrays["cues"], arrays["neighbours"], mistaken, bool(arrays["grey"]))
        except (SafetensorError, KeyError) as error:
            raise InputError("the features of an object-model are not in the learning agent's format") from error


def spread_out(vectors: Vectors, count: int) -> list[int]:
    """Up to `count` rows: the most central, then always the one farthest from those chosen."""
    squares = (vectors**2).sum(axis=1)
    chosen, nearest = [int(np.argmin(squares - 2 * vectors @ vectors.mean(axis=0)))], np.full(len(vectors), np.inf)
    while len(chosen) < min(count, len(vectors)):
        nearest = np.minimum(nearest, squares + squares[chosen[-1]] - 2 * vectors @ vectors[chosen[-1]])
        nearest[chosen[-1]] = -np.inf
        chosen.append(int(np.argmax(nearest)))
    return chosen


def _grouped(vectors: Vectors, count: int) -> Vectors:
    """A row of ones and zeros for each group of k-means, from a start that involves no chance."""
    centres = vectors[spread_out(vectors, count)]
    for _ in range(4):
        nearest = (centres @ vectors.T - (centres**2).sum(axis=1, keepdims=True) / 2).argmax(axis=0)
        members = (nearest == np.unique(nearest)[:, None]).astype(np.float32)
        centres = members @ vectors / members.sum(axis=1, keepdims=True)
    return np.asarray(members, np.float32)
