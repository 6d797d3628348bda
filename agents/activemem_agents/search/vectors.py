"""Vectors by key, in a USearch index."""

import numpy as np

from activemem import InputError
from activemem_vision.arrays import Array, Vectors, unit
from activemem_vision.features.networks.graphs import in_bytes

# isort: split
# After activemem_vision, which turns its telemetry off, and before USearch. That one's Linux wheel has a libstdc++ of
# its own, and exports the ids of its locale facets. The system's would take those for its own, and crash in the first
# std::regex, unless onnxruntime has had it set up its locale.
import onnxruntime  # noqa: F401
from usearch.compiled import MetricKind
from usearch.index import Index, search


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
        if key in self._blanks:
            self._blanks.remove(key)
            self._index.remove(key)
        self._index.add(key, _in_bytes(vector), threads=1)

    def discard(self, key: int) -> None:
        if self._index is not None and self._index.remove(key):
            self._index.add(key, np.zeros(self._index.ndim, np.int8), threads=1)
            self._blanks.add(key)
            if len(self._blanks) == len(self._index):
                self._index, self._blanks = None, set()

    def get(self, keys: Array) -> Vectors:
        return unit(self._bytes_of(keys).astype(np.float32))

    def nearest(self, vector: Vectors, count: int, least: float = -1) -> Array:
        """The keys of up to `count` with at least that cosine, nearest first. Blanks have a cosine of 0."""
        if self._index is None:
            return np.zeros(0, int)
        found = self._index.search(_in_bytes(vector), min(count, len(self._index)), exact=True, threads=1)
        return np.array(
            [key for key in found.keys[found.distances <= 1 - least].tolist() if key not in self._blanks], int
        )

    def nearest_among(self, keys: Array, vector: Vectors, count: int, least: float) -> Array:
        if not len(keys):
            return keys
        some, count = self._bytes_of(keys), min(count, len(keys))
        found = search(some, _in_bytes(vector), count, MetricKind.Cos, exact=True, threads=1)
        return np.asarray(keys[found.keys[found.distances <= 1 - least]])

    def _bytes_of(self, keys: Array) -> Array:
        assert self._index is not None
        return np.asarray(self._index.get(keys.astype(np.uint64), "i8"))


def _in_bytes(vector: Vectors) -> Array:
    return in_bytes(vector[None])[0].ravel()
