"""Keeps forgotten things from becoming candidates, and out of the crops of other things."""

from collections.abc import Iterable
from dataclasses import replace

from activemem_agents.candidates.crops import GREY
from activemem_agents.candidates.selection import Selection, lies_in
from activemem_agents.candidates.things import Thing
from activemem_schemas.kinds.anchors import Site
from activemem_schemas.kinds.exclusions import Exclusion
from activemem_vision.arrays import Array
from activemem_vision.exclusions import ALIKE, Excluded
from activemem_vision.geometry import crop, overlap
from activemem_vision.recognition.proposal_table import RatedProposal

_MARGIN = 0.05
_SAME_BOX = 0.5


class ForgottenThings:
    def __init__(self) -> None:
        self._excluded: dict[str, Excluded] = {}
        self._look_alikes: dict[str, Array] = {}
        """The embeddings of stored candidates that resemble one. Erasure has spared them, so they are other things."""

    def add(self, exclusion: Exclusion, stored: Iterable[Thing]) -> None:
        self._excluded[exclusion.id] = Excluded(exclusion)
        for thing in stored:
            self.note(thing)

    def note(self, stored: Thing) -> None:
        if self._similarity(stored.descriptors.embedding) >= ALIKE:
            self._look_alikes[stored.id] = stored.descriptors.embedding

    def discard(self, id: str) -> None:
        """An exclusion, or a candidate."""
        self._excluded.pop(id, None)
        self._look_alikes.pop(id, None)

    def _similarity(self, embedding: Array) -> float:
        return max((each.similarity(embedding) for each in self._excluded.values()), default=0)

    def holds(self, embedding: Array, site: Site) -> bool:
        return any(each.holds(embedding, site) for each in self._excluded.values())

    def hidden(self, camera: str, image: Array, selection: Selection) -> tuple[Array, Selection]:
        """The frame with them painted out, and its things without them and their parts."""
        boxes = [each.box for each in selection.things if self._excluded and self._is_forgotten(camera, each)]
        if not boxes:
            return image, selection
        image = image.copy()
        for box in boxes:
            crop(image, box, _MARGIN)[:] = GREY
        others = [
            each
            for each in selection.things
            if not any(lies_in(each.box, box) or overlap(each.box, box) > _SAME_BOX for box in boxes)
        ]
        return image, replace(selection, things=others)

    def _is_forgotten(self, camera: str, proposal: RatedProposal) -> bool:
        embedding = proposal.descriptors.embedding
        if not self.holds(embedding, Site(camera=camera, box=proposal.box)):
            return False
        similarity = self._similarity(embedding)
        return all(each @ embedding < similarity for each in self._look_alikes.values())
