"""Keeps the segments equal to the journal, for one run of BaseX."""

import asyncio
import time
from bisect import bisect_right
from collections.abc import AsyncIterator, Awaitable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

from activemem_server.index import vocabulary
from activemem_server.index.databases import Databases
from activemem_server.index.gate import Gate
from activemem_server.index.jvm import Jvm
from activemem_server.index.manifest import FORMAT, Manifest, Segment
from activemem_server.index.session import BaseXError
from activemem_server.settings import IndexSettings
from activemem_server.storage.feed import Batch, Entry, Feed

_ADDS_PER_DELETE = 10  # deleting a document takes BaseX about as long as adding this many
_CHEAP_DELETES = 50
_AT_ONCE = 3  # segments that BaseX works on; more keep queries waiting longer, and take more of its heap
_TOLERATED_REMOVALS = 2000  # BaseX keeps the space of deleted documents, and its id map grows with them


class Feeder:
    """A document lives in the segment whose range holds its current revision, so a replace moves it to the last.

    A range therefore only ever loses documents. That lets a segment be rebuilt from the journal as it is now, and
    lets equal counts prove equal contents.
    """

    def __init__(self, path: Path, jvm: Jvm, source: Feed, gate: Gate, settings: IndexSettings) -> None:
        self._path, self._source, self._gate, self._settings = path, source, gate, settings
        self.manifest = Manifest.load(path, f"{FORMAT} {source.memory} {jvm.jar.version}", source.revision)
        self.databases = Databases(jvm, self.manifest, settings)
        self.unsaved = False
        self.purged = -1
        """No file holds text that was erased by this erasure, or an earlier one."""
        self._saved_at = time.monotonic()

    async def open(self) -> None:
        for segment in self.manifest.segments:
            if not segment.stale:
                try:
                    await self.databases.open(segment)
                except BaseXError:  # a file that went missing just before a checkpoint is missing from its checksum too
                    segment.stale = True

    async def step(self) -> None:
        """Rebuilds one stale segment, or else applies one batch, if there is either."""
        manifest, source = self.manifest, self._source
        if stale := [segment for segment in manifest.segments if segment.stale]:
            await self._rebuild(stale[:1])
        elif (
            self._gate.revision is None
            or source.revision > manifest.revision
            or source.marks().erased > manifest.erased
        ):
            limits = self._settings
            batch = await asyncio.to_thread(source.batch, manifest.revision, limits.batch_documents, limits.batch_bytes)
            async with self._gate.writing():
                await self._apply(batch)
        if self.unsaved and time.monotonic() - self._saved_at > self._settings.busy_checkpoint_s:
            await self.checkpoint()

    async def tidy(self) -> bool:
        """Purges a few tainted segments, rebuilds a worn one, or joins two small ones. False if none needs it."""
        if tainted := [segment for segment in self.manifest.segments if segment.tainted]:
            await self.checkpoint()  # or a kill would cost a rebuild of all of them
            await self._purge(tainted[:_AT_ONCE])
            return True
        if self._gate.revision is not None and self.purged != self.manifest.erased:
            if self.unsaved and self.manifest.erased:
                await self.checkpoint()  # the saved manifest holds the erased documents' element names
            self.purged = self.manifest.erased
            self._gate.announce()
        if untidy := self._untidy():
            await self._rebuild(untidy)
        return bool(untidy)

    async def checkpoint(self) -> None:
        for segment in self.manifest.segments:
            if segment.checksum is None and not segment.stale:
                await self.databases.flush(segment)
        await asyncio.to_thread(self.manifest.save, self._path)
        self.unsaved, self._saved_at = False, time.monotonic()

    async def _apply(self, batch: Batch) -> None:
        manifest = self.manifest
        self.unsaved = True
        if batch.retired is None:
            manifest.missed_removals = True
        else:
            await self._retire(sorted(batch.retired))
        if manifest.segments and manifest.segments[-1].stale:
            manifest.segments[-1].upto = batch.upto  # its rebuild will read these entries too
        else:
            await self.databases.append(manifest.segments, batch.entries)
        manifest.revision = batch.upto
        if batch.upto < batch.head:
            return
        if manifest.missed_removals:
            for segment in manifest.segments:
                segment.stale |= segment.documents != await asyncio.to_thread(
                    self._source.count, segment.after, segment.upto
                )
            manifest.missed_removals = False
        if batch.erased > manifest.erased:
            for segment in manifest.segments:
                segment.tainted = segment.removed > 0  # any of them may be an earlier version of an erased document
            manifest.erased = batch.erased
        if not any(segment.stale for segment in manifest.segments):
            self._gate.revision = batch.head

    async def _retire(self, revisions: Sequence[int]) -> None:
        deletions = []
        for segment in self.manifest.segments:
            own = revisions[bisect_right(revisions, segment.after) : bisect_right(revisions, segment.upto)]
            if len(own) > max(_CHEAP_DELETES, segment.documents // _ADDS_PER_DELETE):
                segment.stale = True
            elif own:
                deletions.append(partial(self.databases.delete, segment, own))
        for start in range(0, len(deletions), _AT_ONCE):
            await _together(delete() for delete in deletions[start : start + _AT_ONCE])

    async def _purge(self, segments: list[Segment]) -> None:
        async def purge(segment: Segment) -> None:
            _, fresh = await asyncio.gather(self.databases.compact(segment), self._described(segment))
            if fresh.documents and fresh.documents == segment.documents:
                self.manifest.segments[self._position(segment)] = fresh
            else:  # the journal has moved on, so that is not what the files hold
                left.append(segment)

        left: list[Segment] = []
        async with self._gate.writing():
            self.unsaved = True
            await _together(map(purge, segments))
        for segment in left:
            await self._rebuild([segment])

    async def _described(self, old: Segment) -> Segment:
        """As if it had only ever held the documents that it has now."""
        fresh = Segment(name=old.name, after=old.after, upto=old.after)
        async for entries in self._entries(old.after, old.upto):
            if (fresh.names, fresh.namespaces) != (old.names, old.namespaces):  # most are in the first batch
                fresh.names, fresh.namespaces = await asyncio.to_thread(fresh.vocabulary_with, entries)
            fresh.note(entries)
        return fresh

    async def _entries(self, after: int, upto: int) -> AsyncIterator[Sequence[Entry]]:
        limits = self._settings.batch_documents, self._settings.batch_bytes
        while entries := await asyncio.to_thread(self._source.entries, after, upto, *limits):
            yield entries
            after = entries[-1].revision

    def _position(self, segment: Segment) -> int:
        return [each.name for each in self.manifest.segments].index(segment.name)

    def _untidy(self) -> list[Segment]:
        segments, limits = self.manifest.segments, self._settings
        for segment in segments:
            emptied = not segment.documents and segment is not segments[-1]
            worn = segment.removed > max(_TOLERATED_REMOVALS, segment.documents)
            bloated = segment.added_bytes - segment.live_bytes > limits.segment_bytes
            if emptied or worn or bloated:
                return [segment]
        for first, second in pairwise(segments[:-1]):
            if (
                first.documents + second.documents <= limits.segment_documents // 2
                and first.live_bytes + second.live_bytes <= limits.segment_bytes // 2
                and len(first.names | second.names) <= vocabulary.MAX_NAMES
                and len(first.namespaces | second.namespaces) <= vocabulary.MAX_NAMESPACES
            ):
                return [first, second]
        return []

    async def _rebuild(self, old: list[Segment]) -> None:
        """Queries go on with the old segments meanwhile. The new ones are ahead of the rest until the next batch."""
        new: list[Segment] = []
        async for entries in self._entries(old[0].after, old[-1].upto):
            await self.databases.append(new, entries)
        async with self._gate.writing():
            start = self._position(old[0])
            self.manifest.segments[start : start + len(old)] = new
            self.unsaved = True
            for segment in old:
                await self.databases.drop(segment)


async def _together(work: Iterable[Awaitable[None]]) -> None:
    """All of it has ended by the time that a failure is raised."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if outcome:
            raise outcome
