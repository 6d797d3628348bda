"""Finds, stores and checks a transaction's blobs before it is queued, as a commit must not wait for the store."""

import io
import time
from collections.abc import Mapping
from typing import BinaryIO

from activemem_schemas.problems import Refusal, storage_failure
from activemem_server.storage.backends import STORAGE_ERRORS
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.storage.journal import Journal
from activemem_server.storage.transfer import fault_in
from activemem_server.write.blob_keeper import BlobKeeper
from activemem_server.write.drafts import Draft
from activemem_server.write.pictures import FoundBlobs, check_pictures, has_pictures, no_blob
from activemem_server.write.transactions import Request


class Lookahead:
    def __init__(
        self, journal: Journal, keeper: BlobKeeper, fleeting: FleetingBuffer, erased_labels: Mapping[str, int]
    ) -> None:
        self._journal, self._keeper, self._fleeting, self._erased_labels = journal, keeper, fleeting, erased_labels

    async def run(self, request: Request) -> None:
        """Gives each draft that names blobs its `found`. Submit the request straight afterwards.

        A fault is raised only in the commit, where a retry gets its receipt instead.
        """
        drafts = [step.draft for step in request.steps if step.draft and step.draft.blobs]
        named = {sha256 for draft in drafts for sha256 in draft.blobs}
        in_ram = {sha256: data for sha256 in named if (data := self._fleeting.blob(sha256)) is not None}
        lasting = {sha256 for draft in drafts if not draft.fleeting for sha256 in draft.blobs}
        if not lasting and len(in_ram) == len(named):
            self._check(drafts, in_ram, set(), {})
            return
        try:
            stand_ins = await self._stand_ins(lasting) if request.author.agent or request.fence else {}
            await self._find(drafts, lasting, named - in_ram.keys(), in_ram, stand_ins)
        except (Refusal, *STORAGE_ERRORS) as error:
            for draft in drafts:
                draft.found = FoundBlobs(failure=error if isinstance(error, Refusal) else storage_failure(error))

    async def _stand_ins(self, originals: set[str]) -> dict[str, str]:
        def recorded() -> dict[str, str]:
            return {each: sha256 for each in originals if (sha256 := self._journal.stand_in_for(each))}

        return await self._keeper.run(recorded) if self._erased_labels else {}

    async def _find(
        self, drafts: list[Draft], lasting: set[str], sought: set[str], in_ram: dict[str, bytes], known: dict[str, str]
    ) -> None:
        keeper, store, made = self._keeper, self._keeper.store, list[str]()

        def keep(sha256: str) -> None:
            if is_new := store.size(sha256) is None:
                made.append(sha256)
            # One that a current document names is durable already. Any other may not have been synced yet.
            if is_new or self._journal.unused_blobs([sha256]) or fault_in(store, sha256):
                store.write(sha256, in_ram[sha256])

        stand_ins = {}
        try:
            async with keeper.holding({*sought, *lasting, *known.values()}):
                sizes = await keeper.map(store.size, {*sought, *known.values()})
                stored = {sha256 for sha256, size in sizes.items() if size is not None}
                stand_ins = {each: sha256 for each, sha256 in known.items() if sha256 in stored}
                stored.update(await keeper.map(keep, (lasting & in_ram.keys()) - stand_ins.keys()))
                if any(has_pictures(draft.document) for draft in drafts):
                    await keeper.run(self._check, drafts, in_ram, stored, stand_ins)
                else:
                    self._check(drafts, in_ram, stored, stand_ins)
        finally:
            keeper.drop_unless_named([*made, *stand_ins], time.time())

    def _check(
        self, drafts: list[Draft], in_ram: dict[str, bytes], stored: set[str], stand_ins: dict[str, str]
    ) -> None:
        def open_blob(sha256: str) -> BinaryIO:
            if sha256 in in_ram:
                return io.BytesIO(in_ram[sha256])
            try:
                return self._keeper.store.open(stand_ins.get(sha256, sha256))
            except FileNotFoundError:
                raise no_blob(sha256) from None

        for draft in drafts:
            draft.found = FoundBlobs(in_ram if draft.fleeting else {}, stored)
            try:
                check_pictures(draft.document, open_blob)
            except Refusal as refusal:
                draft.found.picture_fault = refusal
