"""The order of results: best first, but of one thing's places the latest first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from activemem_vision.arrays import Array, Vectors

_AS_SURE = 0.6
"""The share of a result's score that a later sighting needs, to go before it."""


class Ranked(NamedTuple):
    row: int
    score: float


def ranked(scores: Vectors, meanings: Vectors, stays_s: Array, same_thing: float) -> Iterator[Ranked]:
    """`stays_s` has each one's first and last time. What was there at the same time is another thing, however alike.

    One thing's later places share the score of its best.
    """
    waiting = np.ones(len(scores), bool)
    for best in np.argsort(-scores, kind="stable").tolist():
        if waiting[best]:
            later = waiting & (stays_s[:, 0] > stays_s[best, 1]) & (scores >= _AS_SURE * scores[best])
            rows = np.flatnonzero(later)
            rows = rows[meanings[rows] @ meanings[best] >= same_thing]
            for row in [*rows[np.argsort(-stays_s[rows, 1], kind="stable")].tolist(), best]:
                waiting[row] = False
                yield Ranked(row, float(scores[best]))
