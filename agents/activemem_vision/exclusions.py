"""Tells a forgotten thing by the little that is kept of it. It needs no network, so the server uses it too."""

import hashlib
import math
from collections.abc import Iterable, Sequence

import numpy as np

from activemem_schemas.kinds.anchors import Site
from activemem_schemas.kinds.exclusions import Exclusion, Signature
from activemem_vision.arrays import Vectors
from activemem_vision.geometry import overlap

ALIKE = 0.75
"""The similarity that most views of one thing reach, and few others but things of its kind."""
SLIGHTLY_ALIKE = 0.5
_SAME_VIEW = 0.93
_BITS, _MOST_SIGNATURES, _MOST_PLACES = 256, 16, 8
_SAME_BOX = 0.5
_PLACE = {"camera", "box", "world", "position", "uncertainty_m", "size_m"}


def exclusion_of(label: str | None, embeddings: Iterable[Vectors], places: Sequence[Site]) -> Exclusion:
    """The first embeddings and places are kept, without their times."""
    distinct = {(each.camera, each.box): each for each in places}
    exclusion = Exclusion(
        tag=None if label is None else _tag(label),
        places=[Site(**each.model_dump(include=_PLACE)) for each in list(distinct.values())[:_MOST_PLACES]],
    )
    for embedding in embeddings:
        if len(exclusion.signatures) < _MOST_SIGNATURES and Excluded(exclusion).similarity(embedding) < _SAME_VIEW:
            signature = Signature(bits=np.packbits(embedding[:_BITS] > 0).tobytes().hex())
            exclusion = exclusion.changed(signatures=[*exclusion.signatures, signature])
    return exclusion


def _tag(label: str) -> int:
    return hashlib.sha256(label.encode()).digest()[0]


class Excluded:
    """An exclusion, ready to be compared with."""

    def __init__(self, exclusion: Exclusion) -> None:
        self._exclusion = exclusion
        packed = np.frombuffer(bytes.fromhex("".join(each.bits for each in exclusion.signatures)), np.uint8)
        self._signs = np.unpackbits(packed).reshape(-1, _BITS).astype(np.float32) * 2 - 1

    def similarity(self, embedding: Vectors) -> float:
        """About the cosine between the embedding and the nearest of those that were kept."""
        part = embedding[:_BITS]
        return float((self._signs @ part).max(initial=0) / max(abs(part).sum(), 1e-9)) if len(part) == _BITS else 0

    def holds(self, embedding: Vectors, site: Site) -> bool:
        """Whether the thing with this embedding, at this place, may be the forgotten one."""
        similarity = self.similarity(embedding) if len(self._signs) else SLIGHTLY_ALIKE
        if similarity >= ALIKE:
            return True
        return similarity >= SLIGHTLY_ALIKE and any(_is_at(site, place) for place in self._exclusion.places)

    def is_taught_as(self, label: str, cues: Vectors) -> bool:
        """Under its old label, or from nearly the same picture. Teaching a look-alike must not lift it."""
        similarity = max(map(self.similarity, cues), default=0) if len(self._signs) else SLIGHTLY_ALIKE
        return similarity >= (SLIGHTLY_ALIKE if self._exclusion.tag == _tag(label) else _SAME_VIEW)


def _is_at(site: Site, place: Site) -> bool:
    if site.position and place.position:
        reach_m = (place.size_m or 0) + (place.uncertainty_m or 0) + (site.uncertainty_m or 0)
        return site.world == place.world and math.dist(site.position, place.position) <= reach_m
    return site.camera == place.camera and overlap(site.box, place.box) > _SAME_BOX
