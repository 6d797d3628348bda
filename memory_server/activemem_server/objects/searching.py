"""Search by words or by a picture. An agent says what looks like it, and the journal where and when that was."""

import asyncio
import unicodedata
from collections.abc import Awaitable, Callable, Sequence
from typing import BinaryIO

from activemem_schemas.element import Blob
from activemem_schemas.fields import Box
from activemem_schemas.kinds.search import Match, OnPlane, SearchAnswer, SearchRequest
from activemem_schemas.problems import Refusal
from activemem_schemas.searching import SearchResults
from activemem_server.auth.access import Client
from activemem_server.objects.naming import bare, labels_of_kind
from activemem_server.objects.photos import as_query, in_turn
from activemem_server.objects.providers import Provider
from activemem_server.objects.queries import ObjectQueries
from activemem_server.objects.requests import Insert, Requests
from activemem_server.objects.search_results import Scope, results_of
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.storage.journal import Journal
from activemem_server.storage.records import label_key
from activemem_server.write.transactions import Author, RawOperation

MOST_CHARACTERS = 200


class Searching:
    """Words and pictures take turns apart, so that words, which are quick, never wait for a picture."""

    def __init__(
        self,
        journal: Journal,
        fleeting: FleetingBuffer,
        provider: Provider,
        apply: Callable[[Author, Sequence[RawOperation]], Awaitable[object]],
    ) -> None:
        self._journal, self._fleeting, self._apply = journal, fleeting, apply
        self._words = Requests(fleeting, provider, SearchAnswer, "words", "searched for")
        self._pictures = Requests(fleeting, provider, SearchAnswer, "pictures", "searched for")

    async def by_words(self, client: Client, words: str, scope: Scope) -> SearchResults:
        words = label_key("".join(each if each.isprintable() else " " for each in words))
        if not any(each.isalnum() for each in words) or len(words) > MOST_CHARACTERS:
            raise Refusal("bad-request", f"say what to look for in 1 to {MOST_CHARACTERS} characters, as in 'red mug'")
        queries = ObjectQueries(self._journal, self._fleeting)
        request = (await self._request(queries, scope)).changed(words=bare(words))
        labels = await asyncio.to_thread(lambda: labels_of_kind(words, queries.present.labels))
        matches = [Match(label=label, score=1) for label in sorted(labels, key=lambda each: each != words)]
        if all(unicodedata.name(each, "").startswith("LATIN") for each in words if each.isalpha()):
            with self._words.queued() as watch:
                async with self._words.turn:
                    matches += (await self._words.ask(self._as(client), watch, request)).found
        elif not matches:
            raise Refusal("invalid", f"no object is called {words!r}, and only English words can describe a thing")
        return await asyncio.to_thread(results_of, self._journal, queries, matches, scope)

    async def by_picture(self, client: Client, file: BinaryIO, box: Box | None, scope: Scope) -> SearchResults:
        request = await self._request(ObjectQueries(self._journal, self._fleeting), scope)
        with self._pictures.queued() as watch:
            async with self._pictures.turn:
                picture = await in_turn(as_query, file, box)
                request = request.changed(image=Blob.of(picture.data), box=picture.box)
                answer = await self._pictures.ask(self._as(client), watch, request, picture.data)
        queries = ObjectQueries(self._journal, self._fleeting)
        return await asyncio.to_thread(results_of, self._journal, queries, answer.found, scope)

    async def _request(self, queries: ObjectQueries, scope: Scope) -> SearchRequest:
        planes = await asyncio.to_thread(queries.planes, scope.place) if scope.place else None
        on = [OnPlane(plane=id) for id in planes or ()]
        return SearchRequest(since=scope.since, until=scope.until, limit=scope.limit, planes=on)

    def _as(self, client: Client) -> Insert:
        """Asking changes nothing that lasts, so a client that may only read may ask."""
        return lambda operation: self._apply(Author(Client(client.name)), [operation])
