"""A keyframe's proposals as one array, which recognition hands on so that the network runs only once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from activemem_schemas.descriptors import Descriptors
from activemem_schemas.errors import InputError
from activemem_vision.arrays import Array, Vectors, unit
from activemem_vision.geometry import Box

if TYPE_CHECKING:  # a reader of tables needs no onnxruntime
    from activemem_vision.features.networks.proposals import Proposal

_LEAST_LOG_ODDS = -4.5
_NUMBERS = "thing", "person", "fixture", "table", "clothing", "objectness", "shift", "scale"


@dataclass(frozen=True, eq=False)
class RatedProposal:
    """With the log odds that it is a thing, a person or a part of one, a fixture such as a wall, and so on."""

    box: Box
    thing: float
    person: float
    fixture: float
    table: float
    clothing: float
    descriptors: Descriptors


def _record(width: int) -> np.dtype[np.void]:
    return np.dtype([("box", "<f4", 4), *((name, "<f4") for name in _NUMBERS), ("embedding", "<f2", (width,))])


def table_of(proposals: Sequence["Proposal"], categories: dict[str, Vectors]) -> Array:
    """Of those that have any chance of being a thing or a person. `categories` are the proposer's."""
    rows = []
    for each in proposals:
        odds = {name: ((texts @ each.embedding).max() + each.shift) * each.scale for name, texts in categories.items()}
        thing, person = max(each.objectness, odds["belongings"]), max(each.personness, odds["bodies"])
        if max(thing, person, odds["tables"]) > _LEAST_LOG_ODDS:
            kinds = thing, person, max(odds["fixtures"], odds["tables"]), odds["tables"], odds["clothes"]
            rows.append((each.box, *kinds, each.objectness, each.shift, each.scale, each.embedding))
    return np.array(rows, _record(categories["bodies"].shape[1]))


def read_table(table: Array) -> list[RatedProposal]:
    if table.ndim != 1 or table.dtype.names != _record(1).names or table["embedding"].ndim != 2:
        raise InputError("this blob is not a table of proposals")
    embeddings = unit(table["embedding"].astype(np.float32))
    rows = zip(table["box"].tolist(), table[list(_NUMBERS)].tolist(), embeddings, strict=True)
    return [
        RatedProposal(
            tuple(box), thing, person, fixture, desk, clothing, Descriptors(embedding, shift, scale, objectness)
        )
        for box, (thing, person, fixture, desk, clothing, objectness, shift, scale), embedding in rows
    ]
