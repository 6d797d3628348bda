"""Finds the candidates that show an object, or may. When in doubt it counts one in."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
from lxml import etree

from activemem_schemas.descriptors import Descriptors
from activemem_schemas.errors import InputError
from activemem_schemas.kinds.anchors import Anchor, Sighting, Site
from activemem_schemas.kinds.candidates import Candidate
from activemem_schemas.kinds.exclusions import Exclusion
from activemem_schemas.kinds.objects import ObjectModel
from activemem_schemas.kinds.recollections import Recollection
from activemem_server.objects.erasing.stays import Stay
from activemem_server.storage.blobs import BlobStore
from activemem_server.storage.journal import Journal
from activemem_vision.arrays import Array, Vectors
from activemem_vision.exclusions import ALIKE, SLIGHTLY_ALIKE, Excluded, exclusion_of
from activemem_vision.geometry import area, overlap, shared_area

_SAME_BOX, _INSIDE = 0.5, 0.7
_LARGEST = 3
"""In radii of the object. A larger thing at its place is what it lay on, and only has it blanked."""


class CandidateSearch:
    """Takes the object's versions, and then looks through every version of every candidate. It blocks."""

    def __init__(self, journal: Journal, blobs: BlobStore, label: str) -> None:
        self._journal, self._blobs, self._label = journal, blobs, label
        self._embeddings: list[Vectors] = []
        self._places: list[Site] = []
        self._matched: set[str] = set()
        self._taken: set[str] = set()
        self.found: dict[str, Candidate] = {}
        """The last version of each."""

    def add(self, root: etree._Element, current: bool) -> None:
        with suppress(InputError, FileNotFoundError):
            if root.tag == Recollection.KIND:
                matches = Recollection.from_xml(root).matches
                self._taken |= {each.candidate for each in matches if each.taken}
                self._matched |= {each.candidate for each in matches if current}
            elif current and root.tag == Anchor.KIND and (anchor := Anchor.from_xml(root)).state == "present":
                self._places.append(Site(**anchor.model_dump(include=Site.model_fields.keys() - {"doubt"})))
            elif current and root.tag == Sighting.KIND and root.find("recalled") is not None:
                self._taken |= {each.candidate for each in [Sighting.from_xml(root).recalled] if each}
            elif current and root.tag == ObjectModel.KIND:
                from activemem_vision.recognition.models import Model  # here, as it loads OpenCV

                with self._blobs.open(ObjectModel.from_xml(root).features.sha256) as file:
                    self._embeddings += list(Model.from_bytes(file.read()).cues)

    def run(self, stays: list[Stay]) -> None:
        looks = Excluded(exclusion_of(None, self._embeddings, ()))
        since_s, until_s = np.reshape([(stay.since_s, stay.until_s) for stay in stays], (-1, 2)).T
        for candidate in candidate_versions(self._journal):
            similarity = looks.similarity(embedding_of(candidate))
            during = [stays[each] for each in np.flatnonzero(_was_there(candidate, since_s, until_s))]
            taken = candidate.id in self._taken and not self._journal.get(candidate.id)
            alike = similarity >= ALIKE or candidate.id in self._matched
            if (
                taken
                or candidate.id in self.found
                or any(_lay_at(candidate, stay) for stay in (stays if similarity >= SLIGHTLY_ALIKE else during))
                or (alike and not any(_lay_apart(candidate, stay) for stay in during))
            ):
                self.found[candidate.id] = candidate

    def exclusion(self) -> Exclusion:
        """The cameras' views come first, as a camera is what would see it again."""
        return exclusion_for(self._label, self.found.values(), self._embeddings, self._places)


def exclusion_for(
    label: str | None, candidates: Iterable[Candidate], cues: Iterable[Vectors] = (), places: Iterable[Site] = ()
) -> Exclusion:
    newest = sorted(candidates, key=lambda each: each.last_seen, reverse=True)
    embeddings = [each for each in map(embedding_of, newest[:8]) if len(each)]
    return exclusion_of(label, [*embeddings, *cues], [*places, *(each.site for each in newest if not each.gone)])


def candidate_versions(journal: Journal, id: str | None = None) -> Iterator[Candidate]:
    for _, its_id, xml in journal.versions_of_kind(Candidate.KIND):
        with suppress(InputError):
            if id in (None, its_id):
                yield Candidate.from_xml(xml)


def embedding_of(candidate: Candidate) -> Vectors:
    """Empty if it is damaged."""
    try:
        return Descriptors.unpack(candidate.descriptors).embedding
    except InputError:
        return np.zeros(0, np.float32)


def _was_there(candidate: Candidate, since_s: Array, until_s: Array) -> Array:
    """For each of these spans."""
    overlaps = [(first.timestamp() < until_s) & (since_s < last.timestamp()) for first, last, _ in candidate.stays]
    return np.asarray(np.any(overlaps, axis=0))


def _lay_at(candidate: Candidate, stay: Stay) -> bool:
    if candidate.position:
        balls = [each for each in stay.balls if each.world == candidate.world]
        small = (each for each in balls if (candidate.size_m or 0) < _LARGEST * each.radius_m)
        return any(math.dist(candidate.position, each.centre) < each.radius_m for each in small)
    box = candidate.box
    boxes = [each for (camera, _), seen in stay.boxes.items() if camera == candidate.camera for each in seen.values()]
    return any(overlap(box, each) > _SAME_BOX or shared_area(box, each) > _INSIDE * area(box) for each in boxes)


def _lay_apart(candidate: Candidate, stay: Stay) -> bool:
    """Whether it was in view while the object was seen elsewhere. Then it is a look-alike."""
    if not _was_there(candidate, *np.reshape([*stay.watched.values()], (-1, 2)).T).any():
        return False
    if position := candidate.position:
        balls = [each for each in stay.balls if each.world == candidate.world]
        return bool(balls) and all(math.dist(position, e.centre) > 2 * (e.radius_m + e.margin_m) for e in balls)
    boxes = stay.still_boxes(candidate.camera)
    return bool(boxes) and not any(shared_area(candidate.box, each) for each in boxes)
