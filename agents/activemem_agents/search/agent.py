"""Keeps an index of the candidates and the taught views, and answers the server's requests to search."""

import asyncio
from time import monotonic

from activemem import Agent, Candidate, Event, InputError, NotFound, ObjectModel, Tuning, View, on
from activemem.answering import answer
from activemem.pictures import decode_image
from activemem_agents.search.finder import Finder
from activemem_agents.search.index import CandidateIndex
from activemem_agents.search.loading import Loading
from activemem_agents.search.recalling import Recalling
from activemem_agents.search.settings import SearchSettings
from activemem_agents.search.taught import TaughtLooks
from activemem_schemas.kinds.candidates import CandidatePresence
from activemem_schemas.kinds.recollections import Recollection
from activemem_schemas.kinds.search import Match, SearchAnswer, SearchRequest
from activemem_vision.features.networks.meanings import load_crop_encoder
from activemem_vision.recognition.descriptions import Description

_CATCH_UP_S = 30
"""The longest that a search waits for taught views and crops to be described. The rest are not found by their look."""


class Search(Agent):
    provides = (SearchAnswer, Recollection)

    def __init__(self, settings: Tuning[SearchSettings | None] = None) -> None:
        self.settings = settings or SearchSettings()

    async def start(self) -> None:
        self._index, self._taught = CandidateIndex(), TaughtLooks(self.memory, self.settings.views)
        self._finder = Finder(self.memory, self._index, self._taught, self.settings)
        self._recalling, self._synced = Recalling(self.memory, self._index), False
        self._catching_up: asyncio.Task[None] | None = None
        self._patient_until_s = 0.0
        self._for_words, self._for_pictures = Loading(lambda: Description("thing")), Loading(load_crop_encoder)

    # One subscription, so that a request meets all that was stored before it.
    @on(
        "/candidate | /candidate-presence | /view[not(@origin='track')] | /object-model | /search-request",
        snapshot=True,
    )
    async def follow(self, event: Event) -> None:
        if event.action == "synced" or event.kind == ObjectModel.KIND:
            self._follow_model(event)
        elif event.gone:
            self._index.discard(event.id)
            self._taught.discard(event.id)
        elif event.action == "replace" and event.moved_from:  # nothing here holds a position
            return
        elif event.kind == Candidate.KIND:
            try:
                self._index.put(event.read(Candidate))
            except InputError as error:
                self.log.warning("the candidate %s cannot be found: %s", event.id, error)
        elif event.kind == CandidatePresence.KIND:
            for each in event.read(CandidatePresence).seen:
                self._index.seen(each.candidate, each.last_seen)
        elif event.kind == View.KIND:
            self._taught.put(event.read(View))
        elif event.kind == SearchRequest.KIND:
            request = event.read(SearchRequest)
            self.background(answer(self.memory, request, SearchAnswer, self._find(request)), counts_as_lag=False)

    def _follow_model(self, event: Event) -> None:
        if event.action == "synced":
            self._synced = True
        elif event.gone:
            self._recalling.discard(event.id)
        else:
            self._recalling.put(event.read(ObjectModel))
        if self._synced:
            self.background(self._recalling.catch_up())

    async def _find(self, request: SearchRequest) -> list[Match]:
        if not self._index and not self._taught:
            return []
        data = await self.memory.read(request.image) if request.image else None
        await (self._for_pictures if data else self._for_words).wait()
        if (self._taught.is_behind or self._index.undescribed) and (not self._catching_up or self._catching_up.done()):
            self._catching_up = self.background(self._catch_up(), counts_as_lag=False)
            self._patient_until_s = monotonic() + _CATCH_UP_S
        if self._catching_up and not self._catching_up.done():
            await asyncio.wait([self._catching_up], timeout=max(self._patient_until_s - monotonic(), 0))
        if data is None:
            return await self._finder.by_words(request, request.words or "")
        return await self._finder.by_picture(request, await asyncio.to_thread(decode_image, data))

    async def _catch_up(self) -> None:
        await self._for_pictures.wait()
        await self._taught.catch_up()
        while waiting := self._index.undescribed:
            id, crop = next(reversed(waiting.items()))
            try:
                candidate, image = await self.memory.get(id, Candidate), await self.memory.read_image(crop)
                box = candidate.box_in_crop(image.shape[1], image.shape[0])
                meaning = await asyncio.to_thread(load_crop_encoder().encode, image, box)
                if waiting.get(id) is crop:
                    self._index.describe(id, meaning)
            except (NotFound, InputError):  # it has changed meanwhile, or its crop is no picture
                if waiting.get(id) is crop:
                    del waiting[id]
