"""What the memory does by itself: time to live, policies, trimming of history, collection of blobs."""

import itertools
import logging
import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from activemem_schemas.kinds.policies import Policy
from activemem_server.retention.policies import Policies
from activemem_server.settings import Retention
from activemem_server.storage.blobs import SHARDS
from activemem_server.storage.journal import Journal, scan
from activemem_server.storage.records import Selection, Stored
from activemem_server.write.blob_keeper import BlobKeeper
from activemem_server.write.committer import CommitGroup, Committer

log = logging.getLogger(__name__)

_STEP = 100
_STEP_BYTES = 4 * 2**20
_PICTURE = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8|BM|II\*\0|MM\0\*|RIFF....WEBP", re.DOTALL)


class Forgetter:
    """Works in small steps, between which clients' writes take their turn."""

    def __init__(
        self, journal: Journal, committer: Committer, blobs: BlobKeeper, retention: Retention, policies: Policies
    ) -> None:
        self._policies = policies
        self._journal, self._committer, self._blobs, self._retention = journal, committer, blobs, retention
        # From anywhere, or a server that never runs for long would never reach the last.
        self._shards = itertools.islice(itertools.cycle(SHARDS), random.randrange(len(SHARDS)), None)
        self.forgotten: Counter[str] = Counter()
        """Documents and blobs, by cause."""

    async def expire(self) -> None:
        def remove_due(group: CommitGroup) -> int:
            due = group.editor.expired(group.now, _STEP)
            group.editor.look_ahead(changing=[each.id for each in due])
            size = 0
            for count, current in enumerate(due, 1):
                group.remove(current)
                if (size := size + len(group.events[-1].before or "")) > _STEP_BYTES:
                    return count
            return len(due)

        while self._journal.expired(time.time(), 1):
            self.forgotten["ttl"] += await self._committer.submit(remove_due)

    async def apply_policies(self) -> None:
        for stored in scan(self._journal, Selection(frozenset({Policy.KIND}))):
            total = 0
            async for step in self._policies.condemned(stored, time.time()):
                removed = await self._committer.submit(partial(_remove_unless_changed, stored, step))
                self.forgotten["policy"] += removed
                total += removed
            if total:
                log.info("The policy %s forgot %d documents", stored.id, total)

    async def trim(self) -> None:
        def step(group: CommitGroup) -> bool:
            kept = self._retention
            return group.editor.trim(group.now - kept.history_s, kept.history_changes, group.now - kept.receipt_s)

        while await self._committer.submit(step, slow=True):
            pass

    async def collect_blobs(self) -> None:
        before_s = time.time() - self._retention.loose_blob_s
        for shard in itertools.islice(self._shards, self._blobs.store.shards_per_sweep):
            await self._destroy(await self._blobs.run(list, self._unused(shard, before_s)), before_s)

    async def collect_pictures(self, before_s: float) -> int:
        """All those that no current document names, without their time of grace. Counts them."""
        unused: list[str] = await self._blobs.run(list, self._unused(None, before_s))
        pictures = await self._blobs.map(self._is_picture, unused)
        return await self._destroy([sha256 for sha256 in unused if pictures[sha256]], before_s)

    def _is_picture(self, sha256: str) -> bool:
        with suppress(OSError):
            return _PICTURE.match(self._blobs.store.read_start(sha256, 12)) is not None
        return False

    def _unused(self, shard: str | None, before_s: float) -> Iterator[str]:
        old = self._blobs.store.older_than(shard, before_s)
        while hashes := list(itertools.islice(old, 10 * _STEP)):
            yield from self._journal.unused_blobs(hashes)

    async def _destroy(self, hashes: list[str], before_s: float) -> int:
        count = await self._blobs.destroy(hashes, before_s)
        self.forgotten["blob"] += count
        return count


def _remove_unless_changed(policy: Stored, victims: list[Stored], group: CommitGroup) -> int:
    """Writes went on while the victims were chosen: the policy, they or their dependants may have changed."""
    editor, removed = group.editor, set[str]()
    in_force = editor.current(policy.id)
    if in_force and in_force.revision == policy.revision:
        derived = editor.derived_from_each(victim.id for victim in victims)
        editor.look_ahead(changing=derived)
        for victim in victims:
            current = editor.current(victim.id)
            if current and current.revision == victim.revision and set(derived[victim.id]) - removed <= {victim.id}:
                group.remove(current)
                removed.add(victim.id)
    return len(removed)
