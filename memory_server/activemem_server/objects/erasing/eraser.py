"""Takes an erasure through its stages. Each works in short steps, and can be done again after a kill."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from functools import partial

from activemem_schemas.kinds.candidates import Candidate
from activemem_schemas.kinds.exclusions import Exclusion
from activemem_schemas.names import stable_id
from activemem_schemas.problems import Refusal
from activemem_schemas.wire import Erased
from activemem_server.auth.access import OWNER
from activemem_server.events.event import Event
from activemem_server.events.hub import Hub
from activemem_server.index import Index, IndexUnavailableError
from activemem_server.objects.erasing.blanking import Blanking
from activemem_server.objects.erasing.candidates import candidate_versions, exclusion_for
from activemem_server.retention.forgetter import Forgetter
from activemem_server.storage import erasure
from activemem_server.storage.backends import STORAGE_ERRORS
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.storage.journal import Journal
from activemem_server.storage.records import hashed
from activemem_server.write.blob_keeper import BlobKeeper
from activemem_server.write.committer import CommitGroup, Committer
from activemem_server.write.transactions import Author, RawOperation
from activemem_server.write.writer import Writer

log = logging.getLogger(__name__)

_READER_PATIENCE_S, _READER_REST_S = 60, 0.5
_IN_FLIGHT_S = 5
"""An upload is taken to be abandoned if no document has come for it in this time."""
_MOST_WATCHED = 64


class Eraser:
    def __init__(
        self,
        journal: Journal,
        blobs: BlobKeeper,
        fleeting: FleetingBuffer,
        index: Index,
        hub: Hub,
        committer: Committer,
        writer: Writer,
        forgetter: Forgetter,
        apply: Callable[[Author, Sequence[RawOperation]], Awaitable[object]],
    ) -> None:
        self._apply = apply
        self._journal, self._blobs, self._fleeting, self._index, self._hub = journal, blobs, fleeting, index, hub
        self._committer, self._submit, self._writer, self._forgetter = committer, committer.submit, writer, forgetter
        self._turn = asyncio.Lock()
        self._watched: dict[str, Blanking] = {}
        """Agents may still store pictures from before an erasure. Where its object was is kept only in RAM."""
        self._ended_s: float | None = None
        self._under_way = 0
        self._ended = asyncio.Event()

    def is_idle(self) -> bool:
        return not self._under_way

    async def until_idle(self) -> None:
        """An adjustment waits for this. It would rewrite the versions that an erasure has found, move the places that
        are being blanked, and keep the index from catching up."""
        while self._under_way:
            self._ended.clear()
            await self._ended.wait()

    @contextmanager
    def _holding_adjustments(self) -> Iterator[None]:
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1
            self._ended.set()

    async def erase(self, label: str) -> Erased:
        """Doing it again is harmless, and finishes whatever was left undone."""
        with self._holding_adjustments():
            return await self._erase_object(label)

    async def _erase_object(self, label: str) -> Erased:
        async with self._turn:
            fleeting = any(held.version.label == label for held in self._fleeting.documents())
            if fleeting or await asyncio.to_thread(self._journal.has_traces, label):
                await self._submit(partial(self._begin, label), slow=True)
            elif hashed(label) not in self._writer.erased_labels:
                raise Refusal("not-found", f"the memory holds nothing with the label {label!r}")
            with _unfinished_if_it_fails():
                erased = (await self._erase_rows()).get(label) or Erased(label=label, documents={}, blobs=0)
                erased.blobs, erased.remains = await self._scrub(), self._journal.remains
        with _unfinished_if_it_fails():
            await self._index.purge()
        log.info("Erased an object: %d documents and %d blobs", sum(erased.documents.values()), erased.blobs)
        return erased

    async def erase_candidate(self, id: str) -> Erased:
        """It leaves an exclusion, or the camera would bring it back at once."""
        async with self._turn:
            versions = await asyncio.to_thread(lambda: list(candidate_versions(self._journal, id)))
            name = stable_id(Exclusion.KIND, id)
            if not (versions or self._journal.get(name)):
                raise Refusal("not-found", f"the memory holds no candidate {id!r}; `activemem search` gives their ids")
            await self._exclude(exclusion_for(None, versions[-1:]), name)
        return await self.erase_kind(Candidate.KIND, {id})

    async def erase_kind(self, kind: str, ids: Set[str] | None = None) -> Erased:
        """Those with these ids, or all."""
        kinds = Counter[str]()
        with self._holding_adjustments(), _unfinished_if_it_fails():
            async with self._turn:
                await self._erase_without_object(kind, ids, kinds)
                blobs = await self._scrub()
                self._ended_s = time.time()  # an agent may be uploading a new crop for one of them
            await self._index.purge()
        return Erased(label="", documents=kinds, blobs=blobs, remains=self._journal.remains)

    async def _exclude(self, exclusion: Exclusion, id: str) -> None:
        if (exclusion.places or exclusion.signatures) and not self._journal.get(id):
            await self._apply(Author(OWNER), [RawOperation("insert", id, exclusion.to_xml())])

    async def _erase_without_object(self, kind: str, ids: Set[str] | None, kinds: Counter[str]) -> None:
        """An object's erasure is finished after a kill, so it needs only its last mark. Each costs BaseX a purge."""
        await self._submit(lambda group: group.editor.mark_erased())  # so that a restart wipes the files
        await self._erase_documents(kind, ids, kinds)
        await self._submit(lambda group: group.editor.mark_erased())

    async def _erase_documents(self, kind: str, ids: Set[str] | None, kinds: Counter[str]) -> None:
        """With all their versions, also those written meanwhile. Newer documents are left, so that it ends."""

        def versions() -> dict[int, str]:
            found = self._journal.versions_of_kind(kind)
            return {revision: id for revision, id, _ in found if ids is None or id in ids}

        while found := await asyncio.to_thread(versions):
            ids = set(found.values())
            await self._erase_versions([*reversed(found)], kinds)

    async def _erase_versions(self, versions: list[int], kinds: Counter[str]) -> None:
        done = 0
        while done < len(versions):
            await self._index.make_room()
            done += await self._submit(
                partial(self._erase_step, versions[done : done + erasure.STEP], kinds), slow=True
            )

    async def finish(self) -> None:
        """What a kill or a failure left undone."""
        async with self._turn:
            with self._holding_adjustments():
                await self._erase_rows()
                await self._scrub()

    async def watch(self) -> None:
        """Blanks the pictures that agents have stored late, and deletes those whose documents were refused."""
        async with self._turn:
            for label, blanking in list(self._watched.items()):
                if hashed(label) not in self._writer.erased_labels:
                    del self._watched[label]
                elif await self._blank(blanking, Counter(), late=True):
                    await self._destroy_blobs()
            if self._ended_s and time.time() > self._ended_s + 3 * _IN_FLIGHT_S:
                await self._forgetter.collect_pictures(time.time() - _IN_FLIGHT_S)
                self._ended_s = None

    async def _blank(self, blanking: Blanking, kinds: Counter[str], *, late: bool = False) -> bool:
        stand_ins = await blanking.catch_up()
        for other in self._watched.values():
            other.note(stand_ins)
        if candidates := blanking.candidates:
            erase = self._erase_without_object if late else self._erase_documents
            with self._holding_adjustments():
                await erase(Candidate.KIND, candidates, kinds)
            blanking.candidates = set()
        return bool(stand_ins or candidates)

    def _begin(self, label: str, group: CommitGroup) -> None:
        def stop_writes() -> None:
            for each in names:
                writer.erased_labels[hashed(each)] = group.editor.revision
                writer.successors.pop(each, None)
            for former in names[1:]:
                self._withdraw(set(self._fleeting.erase(former, set())))

        if now := group.editor.successors(label).get(label):
            raise Refusal("not-found", f"{label!r} has been renamed: it is called {now!r} now, and nothing was erased")
        writer, names = self._writer, group.editor.begin_erasure(label)
        group.afterwards.append(stop_writes)

    async def _erase_rows(self) -> dict[str, Erased]:
        return {
            label: await self._erase_one(label, began) for label, began in self._journal.erasures_under_way().items()
        }

    async def _erase_one(self, label: str, began: int) -> Erased:
        journal, kinds = self._journal, Counter[str]()
        found = await asyncio.to_thread(journal.find_traces, label, began)
        blanking = await asyncio.to_thread(
            Blanking, journal, self._committer, self._blobs.store, self._fleeting, label, found
        )
        await self._exclude(blanking.exclusion, stable_id(Exclusion.KIND, str(began)))
        await self._blank(blanking, kinds)  # first, because after a kill only its documents could say where it was
        while found.versions:
            await self._erase_versions(found.versions, kinds)
            found = await asyncio.to_thread(journal.find_traces, label, began, found)
        self._withdraw({*await blanking.drop_frames(), *self._fleeting.erase(label, found.ids)})
        await self._blank(blanking, kinds)
        await self._submit(lambda group: group.editor.end_erasure(label))
        self._ended_s = time.time()
        blanking.end(self._ended_s)
        self._watched = dict([*self._watched.items(), (label, blanking)][-_MOST_WATCHED:])
        return Erased(label=label, documents=kinds, blobs=0, blanked=blanking.count)

    def _erase_step(self, versions: list[int], kinds: Counter[str], group: CommitGroup) -> int:
        def announce() -> None:
            self._withdraw(ids)
            for revision, (id, _, _, layer, kind), xml in removals:
                self._hub.publish(Event("remove", revision, id, layer, kind, before=xml, erased=True))
                kinds[kind] += 1

        count, ids, removals = group.editor.erase(versions, group.now)
        group.afterwards.append(announce)
        return count

    def _withdraw(self, ids: set[str]) -> None:
        for subscription in self._hub.subscriptions:
            subscription.withdraw(ids)

    async def _scrub(self) -> int:
        """Takes what has been erased off the disk, and counts the blobs."""
        if (marks := self._journal.marks()).scrubbed == marks.erased:
            return 0
        await self._blobs.touch_released()
        started_s = time.time()
        self._index.hurry()  # BaseX purges its files meanwhile
        blobs = await self._destroy_blobs()
        await self._wipe()
        # Nothing says what an unused picture shows. Last, to give an upload that is under way time to be named.
        blobs += await self._forgetter.collect_pictures(started_s)
        await self._submit(lambda group: group.editor.mark_scrubbed())
        return blobs

    async def _destroy_blobs(self) -> int:
        def drop(hashes: list[str], group: CommitGroup) -> None:
            group.editor.drop_condemned(hashes)

        total = 0
        while hashes := await self._submit(lambda group: group.editor.condemned_blobs(erasure.STEP)):
            total += await self._blobs.destroy(hashes)
            await self._submit(partial(drop, hashes), slow=True)
        return total

    async def _wipe(self) -> None:
        steps, moved_s = await self._submit(lambda group: group.editor.wipe()), time.monotonic()
        try:
            while (moved := await self._submit(lambda _: next(steps, None), slow=True)) is not None:
                if moved:
                    moved_s = time.monotonic()
                elif time.monotonic() - moved_s > _READER_PATIENCE_S:
                    raise Refusal("unavailable", "another process, such as a backup, is reading the journal")
                else:
                    await asyncio.sleep(_READER_REST_S)
        finally:
            await self._submit(lambda _: steps.close(), slow=True)


@contextmanager
def _unfinished_if_it_fails() -> Iterator[None]:
    try:
        yield
    except (*STORAGE_ERRORS, IndexUnavailableError, Refusal) as cause:
        detail = f"the erasure has begun, but traces of the object are still on the disk ({cause})"
        raise Refusal("unavailable", f"{detail}; the server will keep trying") from None
