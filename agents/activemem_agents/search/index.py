"""The candidates' vectors, in RAM only: they are read again at each start, and go when their candidate does."""

import itertools
import math
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

import numpy as np

from activemem import ActiveMemError, Blob, Candidate
from activemem_agents.search.vectors import VectorIndex
from activemem_schemas.descriptors import Descriptors, Meaning
from activemem_schemas.kinds.search import SearchRequest
from activemem_vision.arrays import Array, Vectors

_WIDER = 4
"""How many more than are wanted are looked at, before the scope is applied to all."""
_STAYS = 9
"""As many as the candidates agent keeps."""
_ROW = np.dtype([("stays_s", "f8", (_STAYS, 2)), ("plane", "i4"), ("digest", "i4"), ("proposal", "f4", 3)])
"""`stays_s` has the first and the last time of each stay, the latest first, and then NaN. `digest` is the meaning's,
and 0 without one. `proposal` is its shift, scale and objectness."""


class Shortlist(NamedTuple):
    """Candidates, nearest first. `stays_s` has the first and the last time of each one's latest stay in the scope."""

    keys: Array
    ids: list[str]
    meanings: Vectors
    stays_s: Array
    among: int
    """The number of candidates in the scope."""


class CandidateIndex:
    def __init__(self) -> None:
        self._meanings, self._embeddings = VectorIndex(), VectorIndex()
        """SigLIP's of the crops, and OWL-ViT's of the proposals. A candidate's key in both is its row's number."""
        self._rows = np.zeros(1, _ROW)
        self._keys: dict[str, int] = {}
        self._ids: dict[int, str] = {}
        self._free: list[int] = []
        self._numbers = defaultdict[str | None, int](itertools.count(1).__next__)
        """Of the planes' ids and the digests."""
        self.undescribed: dict[str, Blob] = {}
        """The crops of those without a meaning, which were stored before SigLIP had been downloaded."""

    def __len__(self) -> int:
        return len(self._keys)

    def put(self, candidate: Candidate) -> None:
        """`InputError` says that its vectors are damaged. It is then left out."""
        self.discard(id := candidate.id)
        descriptors = Descriptors.unpack(candidate.descriptors)
        meaning = Meaning.unpack(candidate.meaning) if candidate.meaning else None
        self._embeddings.add(self._free[-1] if self._free else len(self), descriptors.embedding)
        key = self._free.pop() if self._free else len(self)
        if key == len(self._rows):
            self._rows = np.concatenate([self._rows, np.zeros(key // 2 + 1, _ROW)])
        stays_s = [(first.timestamp(), last.timestamp()) for first, last, _ in reversed(candidate.stays[-_STAYS:])]
        stays_s += [(math.nan, math.nan)] * (_STAYS - len(stays_s))
        proposal = descriptors.shift, descriptors.scale, descriptors.objectness
        self._rows[key] = stays_s, self._numbers[candidate.plane], 0, proposal
        self._keys[id], self._ids[key] = key, id
        if meaning:
            self.describe(id, meaning)
        else:
            self.undescribed[id] = candidate.crop

    def describe(self, id: str, meaning: Meaning) -> None:
        self.undescribed.pop(id, None)
        self._meanings.add(key := self._keys[id], meaning.embedding)
        self._rows["digest"][key] = self._numbers[meaning.digest]

    def discard(self, id: str) -> None:
        if (key := self._keys.pop(id, None)) is not None:
            del self._ids[key]
            self.undescribed.pop(id, None)
            self._rows[key] = 0
            self._meanings.discard(key)
            self._embeddings.discard(key)
            self._free.append(key)

    def seen(self, id: str, time: datetime) -> None:
        """Later than its document says."""
        if (key := self._keys.get(id)) is not None:
            latest_s = self._rows["stays_s"][key, 0]
            latest_s[1] = max(latest_s[1], time.timestamp())

    def nearest(self, embeddings: Vectors, count: int) -> list[str]:
        """The ids of `count` that are near to these embeddings of proposals: first the nearest to each, and so on."""
        ranks = zip(*(self._embeddings.nearest(each, count).tolist() for each in embeddings), strict=False)
        return [self._ids[key] for key in dict.fromkeys(itertools.chain(*ranks))][:count]

    def like(self, meaning: Meaning, count: int, least: float, scope: SearchRequest) -> Shortlist | None:
        """Up to `count` within the scope whose crops have at least that cosine with it."""
        digest, vector, wanted = self._numbers[meaning.digest], meaning.embedding, _WIDER * count
        if not (self._rows["digest"] == digest).any() and self._rows["digest"].any():
            raise ActiveMemError(
                "the candidates were described with other weights: give the search agent the candidates agent's "
                "ACTIVEMEM_SEARCH_MODEL, or erase them with `activemem forget --candidates`"
            )
        fitting, near = (
            self._within(scope) & (self._rows["digest"] == digest),
            self._meanings.nearest(vector, wanted, least),
        )
        keys = near[fitting[near]][:count]
        if len(keys) < count and len(near) == wanted:  # the scope is narrow
            keys = self._meanings.nearest_among(np.flatnonzero(fitting), vector, count, least)
        if not len(keys):
            return None
        stays_s = self._rows["stays_s"][keys]
        stays_s = stays_s[np.arange(len(keys)), _overlap(stays_s, scope).argmax(axis=1)]
        ids = [self._ids[key] for key in keys.tolist()]
        return Shortlist(keys, ids, self._meanings.get(keys), stays_s, among=int(fitting.sum()))

    def detections(self, keys: Array, text: Vectors) -> tuple[Vectors, Vectors]:
        """OWL-ViT's log odds that each is what the text names, and that it is a thing."""
        shift, scale, objectness = self._rows["proposal"][keys].T
        return (self._embeddings.get(keys) @ text + shift) * scale, objectness

    def _within(self, scope: SearchRequest) -> Array:
        within: Array = np.ones(len(self._rows), bool)
        if scope.planes:
            within &= np.isin(self._rows["plane"], [self._numbers[each.plane] for each in scope.planes])
        if scope.since or scope.until:
            within &= _overlap(self._rows["stays_s"], scope).any(axis=1)
        return within


def _overlap(stays_s: Array, scope: SearchRequest) -> Array:
    since_s = scope.since.timestamp() if scope.since else -math.inf
    until_s = scope.until.timestamp() if scope.until else math.inf
    return (stays_s[..., 0] <= until_s) & (stays_s[..., 1] >= since_s)
