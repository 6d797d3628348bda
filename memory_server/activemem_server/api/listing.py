"""Pages of the documents that match: the lasting ones from the journal, then the fleeting ones."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from activemem_schemas.problems import Refusal
from activemem_schemas.wire import Listed, Page
from activemem_server.events.filters import Filter, Matcher, ParsedDocument
from activemem_server.storage.journal import Journal
from activemem_server.storage.records import Selection, Stored

CURSOR_PATTERN = "^[lf][0-9]{1,18}$"
_PAGE_BYTES = 8 * 2**20
_CHUNK = 1000
_SEARCH_S = 2.0
"""A page ends after this long even if it is short, so that no request runs for minutes."""


@dataclass(frozen=True)
class Listing:
    """`fleeting` is the buffer's documents, oldest first."""

    journal: Journal
    fleeting: Sequence[Stored]
    lasting: bool
    selection: Selection
    filter: Filter

    async def page(self, matcher: Matcher, limit: int, cursor: str | None) -> Page:
        if cursor and not re.fullmatch(CURSOR_PATTERN, cursor):
            raise Refusal("bad-request", "the cursor must be the `next` of the page before")
        page, size = Page(revision=self.journal.revision, documents=[], next=cursor), 0
        chunks, deadline = self._chunks(cursor, limit + 1), time.monotonic() + _SEARCH_S
        while True:
            async with matcher.searching:
                if (chunk := await matcher.read(lambda: next(chunks, None))) is None:
                    page.next = None
                    return page
                for id, revision, layer, kind, xml, first_revision, _ in chunk:
                    if page.next != cursor and time.monotonic() > deadline:
                        return page
                    if await matcher.matches(self.filter, ParsedDocument(xml, kind), search=True):
                        if len(page.documents) == limit or size > _PAGE_BYTES:
                            return page
                        page.documents.append(Listed(id=id, revision=revision, layer=layer, kind=kind, xml=xml))
                        size += len(xml)
                    page.next = f"{'f' if revision is None else 'l'}{first_revision}"

    def _chunks(self, cursor: str | None, wanted: int) -> Iterator[list[Stored]]:
        parts = "fl" if self.selection.newest else "lf"
        after = int(cursor[1:]) if cursor else None
        for part in parts[parts.index(cursor[0]) :] if cursor else parts:
            if part == "l":
                yield from self._lasting(after, wanted)
            else:
                fleeting = self._fleeting(after)
                while chunk := list(islice(fleeting, _CHUNK)):
                    yield chunk
            after = None

    def _lasting(self, after: int | None, wanted: int) -> Iterator[list[Stored]]:
        while self.lasting and (chunk := self.journal.select(self.selection, wanted, after)):
            after, wanted = chunk[-1].first_revision, _CHUNK
            yield chunk

    def _fleeting(self, after: int | None) -> Iterator[Stored]:
        wanted = self.selection
        for stored in reversed(self.fleeting) if wanted.newest else self.fleeting:
            if (
                (after is None or (stored.first_revision < after if wanted.newest else stored.first_revision > after))
                and (wanted.kinds is None or stored.kind in wanted.kinds)
                and wanted.layer in (None, stored.layer)
                and (wanted.since is None or stored.time >= wanted.since)
                and (wanted.until is None or stored.time <= wanted.until)
            ):
                yield stored
