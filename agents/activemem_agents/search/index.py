"""The candidates' vectors, in RAM only: they are read again at each start, and go when their candidate does."""

import itertools
import math
import sys
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import numpy as np

from activemem import ActiveMemError, Candidate, InputError
from activemem_schemas.descriptors import Descriptors, Meaning
from activemem_schemas.kinds.search import SearchRequest
from activemem_vision.arrays import Array, Vectors, unit
from activemem_vision.features.networks.graphs import in_bytes

# isort: split
# Last, as activemem_vision turns its telemetry off; and before USearch, whose Linux wheel otherwise crashes its import.
import onnxruntime  # noqa: F401
from usearch.compiled import MetricKind
from usearch.index import Index, search

_WIDER = 4
"""How many more than are wanted are looked at, before the scope is applied to all."""


class Entry(NamedTuple):
    """`stays_s` has the first and the last time of each stay, oldest first. `digest` is its meaning's."""

    key: int
    id: str
    stays_s: tuple[tuple[float, float], ...]
    plane: str | None
    shift: float
    scale: float
    digest: str | None


class Scope:
    """The times and planes of a request."""

    def __init__(self, request: SearchRequest) -> None:
        self._since_s = request.since.timestamp() if request.since else -math.inf
        self._until_s = request.until.timestamp() if request.until else math.inf
        self._planes = {each.plane for each in request.planes}

    def stay_of(self, entry: Entry) -> tuple[float, float] | None:
        """The latest that lies at least partly within it."""
        if not self._planes or entry.plane in self._planes:
            for first_s, last_s in reversed(entry.stays_s):
                if first_s <= self._until_s:
                    return (first_s, last_s) if last_s >= self._since_s else None
        return None


class VectorIndex:
    """Directions in signed bytes. Every one is compared, which takes 5 ms for 100,000 and misses none, whereas a
    graph loses the matches of words, which lie far from all crops. So USearch builds the least graph that it can."""

    def __init__(self) -> None:
        self._index: Index | None = None
        self._blanks: set[int] = set()
        """The keys whose vectors were discarded. USearch would leave those in their slots, so zeros take them."""

    def add(self, key: int, vector: Vectors) -> None:
        if self._index is None:
            self._index = Index(ndim=len(vector), metric="cos", dtype="i8", connectivity=2, expansion_add=2)
        if len(vector) != self._index.ndim:
            raise InputError(f"its vector has {len(vector)} numbers, and the others have {self._index.ndim}")
        if self._blanks:
            self._index.remove(self._blanks.pop())
        self._index.add(key, _in_bytes(vector), threads=1)

    def discard(self, key: int) -> None:
        if self._index is not None and self._index.remove(key):
            self._index.add(key, np.zeros(self._index.ndim, np.int8), threads=1)
            self._blanks.add(key)
            if len(self._blanks) == len(self._index):
                self._index, self._blanks = None, set()

    def get(self, keys: list[int]) -> Vectors:
        assert self._index is not None
        return unit(np.asarray(self._index.get(np.array(keys, np.uint64), "i8"), np.float32))

    def nearest(self, vector: Vectors, count: int, least: float = -1) -> list[int]:
        """The keys of up to `count` with at least that cosine, nearest first. Blanks have a cosine of 0."""
        if self._index is None:
            return []
        found = self._index.search(_in_bytes(vector), min(count, len(self._index)), exact=True, threads=1)
        return [key for key in found.keys[found.distances <= 1 - least].tolist() if key not in self._blanks]

    def nearest_among(self, keys: list[int], vector: Vectors, count: int, least: float) -> list[int]:
        if self._index is None or not keys:
            return []
        some = np.asarray(self._index.get(np.array(keys, np.uint64), "i8"))
        found = search(some, _in_bytes(vector), min(count, len(keys)), MetricKind.Cos, exact=True, threads=1)
        return [keys[row] for row in found.keys[found.distances <= 1 - least].tolist()]


def _in_bytes(vector: Vectors) -> Array:
    return in_bytes(vector[None])[0].ravel()


class CandidateIndex:
    def __init__(self) -> None:
        self.meanings, self.embeddings = VectorIndex(), VectorIndex()
        """SigLIP's of the crops, and OWL-ViT's of the proposals."""
        self._keys: dict[str, int] = {}
        self._entries: dict[int, Entry] = {}
        self._numbers = itertools.count()
        self._digests = Counter[str | None]()

    def __len__(self) -> int:
        return len(self._entries)

    def put(self, candidate: Candidate) -> None:
        """`InputError` says that its vectors are damaged. It is then left out."""
        self.discard(candidate.id)
        descriptors, key = Descriptors.unpack(candidate.descriptors), next(self._numbers)
        stays = [(each.since, each.last_seen) for each in candidate.earlier]
        stays.append((candidate.returned or candidate.time or candidate.last_seen, candidate.last_seen))
        stays_s = tuple((first.timestamp(), last.timestamp()) for first, last in stays)
        meaning = Meaning.unpack(candidate.meaning) if candidate.meaning else None
        id, digest = candidate.id, sys.intern(meaning.digest) if meaning else None
        self.embeddings.add(key, descriptors.embedding)
        self._keys[id] = key
        self._entries[key] = Entry(key, id, stays_s, candidate.plane, descriptors.shift, descriptors.scale, digest)
        self._digests[digest] += 1
        if meaning:
            self.meanings.add(key, meaning.embedding)

    def discard(self, id: str) -> None:
        if (key := self._keys.pop(id, None)) is not None:
            self._digests[self._entries.pop(key).digest] -= 1
            self.meanings.discard(key)
            self.embeddings.discard(key)

    def seen(self, id: str, time: datetime) -> None:
        """Later than its document says."""
        if entry := self._entries.get(self._keys.get(id, -1)):
            *earlier, (first_s, last_s) = entry.stays_s
            self._entries[entry.key] = entry._replace(stays_s=(*earlier, (first_s, max(last_s, time.timestamp()))))

    def nearest(self, embeddings: Vectors, count: int) -> list[str]:
        """The ids of `count` that are near to these embeddings of proposals: first the nearest to each, and so on."""
        ranks = zip(*(self.embeddings.nearest(each, count) for each in embeddings), strict=False)
        return [self._entries[key].id for key in dict.fromkeys(itertools.chain(*ranks))][:count]

    def like(self, meaning: Meaning, count: int, least: float, scope: Scope) -> list[Entry]:
        """Up to `count` within the scope whose crops have at least that cosine with it, nearest first."""
        if not self._digests[meaning.digest] and self._digests[None] < len(self):
            raise ActiveMemError(
                "the candidates were described with other weights: give the search agent the candidates agent's "
                "ACTIVEMEM_SEARCH_MODEL, or erase them with `activemem forget --candidates`"
            )
        vector, wanted = meaning.embedding, _WIDER * count

        def fitting(entries: Iterable[Entry]) -> list[Entry]:
            return [each for each in entries if each.digest == meaning.digest and scope.stay_of(each)]

        near = self.meanings.nearest(vector, wanted, least)
        found = fitting(map(self._entries.__getitem__, near))
        if len(found) < count and len(near) == wanted:  # the scope is narrow
            keys = [each.key for each in fitting(self._entries.values())]
            return [self._entries[key] for key in self.meanings.nearest_among(keys, vector, count, least)]
        return found[:count]
