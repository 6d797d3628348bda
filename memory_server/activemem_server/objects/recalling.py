"""Teaching afterwards: the picture of a search result, and the wait until a lesson has reached the past."""

import asyncio
from collections.abc import Collection
from io import BytesIO
from time import monotonic

from activemem_schemas.crops import in_frame
from activemem_schemas.fields import Box
from activemem_schemas.kinds.anchors import Anchor, Sighting
from activemem_schemas.kinds.candidates import Candidate
from activemem_schemas.kinds.objects import ObjectModel
from activemem_schemas.kinds.recollections import Recollection
from activemem_schemas.problems import Refusal
from activemem_server.objects.present import Present
from activemem_server.objects.providers import Provider
from activemem_server.storage.blobs import BlobStore
from activemem_server.storage.journal import Journal
from activemem_server.storage.records import Selection

_LONGEST_WAIT_S = 60
_IDLE_S = 3
"""An agent that has had nothing to do for this long is not going to answer."""


def picture_of_result(journal: Journal, blobs: BlobStore, id: str, label: str) -> tuple[BytesIO, Box]:
    """A frame, and the thing's box in it. It blocks. A candidate that `label` has taken still serves, for a retry."""
    stored = journal.get(id)
    shown: Anchor | Sighting | None
    if stored and stored.kind == Candidate.KIND:
        candidate = Candidate.from_xml(stored.xml)
        with blobs.open(candidate.crop.sha256) as crop:
            return BytesIO(in_frame(candidate, crop.read())), candidate.box
    if stored and stored.kind == Anchor.KIND:
        shown = Anchor.from_xml(stored.xml)
    else:
        sightings = Present(journal, ()).all(Sighting, label)
        shown = next((each for each in sightings if each.recalled and each.recalled.candidate == id), None)
    if shown is None or shown.image is None:
        raise Refusal("not-found", f"no search result with a picture has the id {id!r}; search again for its id")
    with blobs.open(shown.image.sha256) as frame:
        return BytesIO(frame.read()), shown.box


class Recalling:
    """A lesson passes three agents. None is needed: one that does not run now does its part when it starts."""

    def __init__(self, journal: Journal, learning: Provider, search: Provider, anchoring: Provider) -> None:
        self._journal, self._learning, self._search, self._anchoring = journal, learning, search, anchoring

    async def recalled(self, views: Collection[str]) -> int | None:
        """How many candidates have become the past of the object that has learned these views. None if not yet."""
        if not self._journal.select(Selection(frozenset({Candidate.KIND})), 1):
            state = await asyncio.to_thread(self._state, views)
            return state if isinstance(state, int) else 0
        began_s = busy_s = monotonic()
        awaited: Provider | int | None = None
        with self._search.watch() as watch:
            while not isinstance(state := await asyncio.to_thread(self._state, views), int):
                if not all(each.copies() or each.is_expected() for each in (self._search, self._anchoring)):
                    return None
                working = (each for each in state.copies() if each.state != "standby" and not each.caught_up)
                if state is not awaited or any(working):
                    awaited, busy_s = state, monotonic()
                if monotonic() > min(busy_s + _IDLE_S, began_s + _LONGEST_WAIT_S):
                    return None
                await watch.next()
        return state

    def _state(self, views: Collection[str]) -> Provider | int:
        """Whose turn it is, or the count."""
        derived = filter(None, map(self._journal.get, self._journal.derived_from(min(views))))
        if (model := next((each for each in derived if each.kind == ObjectModel.KIND), None)) is None:
            return 0
        stored = self._journal.get(Recollection.id_for(model.id))
        if stored and set(views) <= set((recollection := Recollection.from_xml(stored.xml)).views):
            return self._anchoring if recollection.pending else sum(each.taken for each in recollection.matches)
        return self._learning if ObjectModel.from_xml(model.xml).stage == "quick" else self._search
