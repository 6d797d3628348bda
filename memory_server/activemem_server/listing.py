"""Pages of the documents that match: the lasting ones from the journal, then the fleeting ones."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from activemem_schemas.wire import Listed, Page
from activemem_server.filters import Filter
from activemem_server.journal import Journal
from activemem_server.problems import Refusal
from activemem_server.records import Selection, Stored

CURSOR_PATTERN = "^[lf][0-9]{1,18}$"
_PAGE_BYTES = 8 * 2**20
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

    def page(self, limit: int, cursor: str | None) -> Page:
        if cursor and not re.fullmatch(CURSOR_PATTERN, cursor):
            raise Refusal("bad-request", "the cursor must be the `next` of the page before")
        revision, deadline = self.journal.revision, time.monotonic() + _SEARCH_S
        found: list[Listed] = []
        size, looked = 0, False
        for stored in self._candidates(cursor, limit + 1):
            matches = self.filter.matches(stored.xml, stored.kind)
            if (matches and (len(found) == limit or size > _PAGE_BYTES)) or (looked and time.monotonic() > deadline):
                return Page(revision=revision, documents=found, next=cursor)
            if matches:
                id, changed, layer, kind, xml, _, _ = stored
                found.append(Listed(id=id, revision=changed, layer=layer, kind=kind, xml=xml))
                size += len(xml)
            cursor, looked = f"{'f' if stored.revision is None else 'l'}{stored.born}", True
        return Page(revision=revision, documents=found, next=None)

    def _candidates(self, cursor: str | None, wanted: int) -> Iterator[Stored]:
        parts = "fl" if self.selection.newest else "lf"
        after = int(cursor[1:]) if cursor else None
        for part in parts[parts.index(cursor[0]) :] if cursor else parts:
            yield from self._lasting(after, wanted) if part == "l" else self._fleeting(after)
            after = None

    def _lasting(self, after: int | None, wanted: int) -> Iterator[Stored]:
        while self.lasting and (chunk := self.journal.chunk(self.selection, after, wanted)):
            yield from chunk
            after, wanted = chunk[-1].born, 1000

    def _fleeting(self, after: int | None) -> Iterator[Stored]:
        wanted = self.selection
        for stored in reversed(self.fleeting) if wanted.newest else self.fleeting:
            if (
                (after is None or (stored.born < after if wanted.newest else stored.born > after))
                and (wanted.kinds is None or stored.kind in wanted.kinds)
                and wanted.layer in (None, stored.layer)
                and (wanted.since is None or stored.time >= wanted.since)
                and (wanted.until is None or stored.time <= wanted.until)
            ):
                yield stored
