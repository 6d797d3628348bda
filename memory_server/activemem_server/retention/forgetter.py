"""What the memory does by itself: time to live, policies, trimming of history, collection of blobs."""

import asyncio
import itertools
import logging
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from activemem_schemas.kinds.policies import Policy
from activemem_server.retention.policies import Policies
from activemem_server.settings import Retention
from activemem_server.storage.blobs import SHARDS, BlobStore
from activemem_server.storage.journal import Journal, scan
from activemem_server.storage.records import Selection, Stored
from activemem_server.write.committer import CommitGroup, Committer

log = logging.getLogger(__name__)

_STEP = 100
_STEP_BYTES = 4 * 2**20
_SHARDS_PER_SWEEP = 16
_PICTURE = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8|BM|II\*\0|MM\0\*|RIFF....WEBP", re.DOTALL)


class Forgetter:
    """Works in small steps, between which clients' writes take their turn."""

    def __init__(
        self, journal: Journal, committer: Committer, blobs: BlobStore, retention: Retention, policies: Policies
    ) -> None:
        self._policies = policies
        self._journal, self._committer, self._blobs, self._retention = journal, committer, blobs, retention
        self._shards = itertools.cycle(SHARDS)
        self.forgotten: Counter[str] = Counter()
        """Documents and blobs, by cause."""

    async def expire(self) -> None:
        def remove_due(group: CommitGroup) -> int:
            due = group.editor.expired(group.now, _STEP)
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
        shards = itertools.islice(self._shards, _SHARDS_PER_SWEEP)
        await self._collect(shards, time.time() - self._retention.loose_blob_s, lambda _: True)

    async def collect_pictures(self, before_s: float) -> int:
        """All those that no current document names, without their time of grace. Counts them."""
        return await self._collect(SHARDS, before_s, self._is_picture)

    def _is_picture(self, sha256: str) -> bool:
        with suppress(OSError), self._blobs.open(sha256) as file:
            return _PICTURE.match(file.read(12)) is not None
        return False

    async def _collect(self, shards: Iterable[str], before_s: float, chosen: Callable[[str], bool]) -> int:
        def find(shard: str) -> list[str]:
            return list(filter(chosen, self._journal.unused_blobs(self._blobs.older_than(shard, before_s))))

        def delete(hashes: list[str], group: CommitGroup) -> int:
            return self._blobs.destroy(group.editor.unused_blobs(hashes), before_s)

        total = 0
        for shard in shards:
            hashes = await asyncio.to_thread(find, shard)
            for start in range(0, len(hashes), _STEP):
                total += await self._committer.submit(partial(delete, hashes[start : start + _STEP]), slow=True)
        self.forgotten["blob"] += total
        return total


def _remove_unless_changed(policy: Stored, victims: list[Stored], group: CommitGroup) -> int:
    """Writes went on while the victims were chosen: the policy, they or their dependants may have changed."""
    editor, removed = group.editor, 0
    in_force = editor.current(policy.id)
    if in_force and in_force.revision == policy.revision:
        for victim in victims:
            current = editor.current(victim.id)
            if current and current.revision == victim.revision and set(editor.derived_from(victim.id)) <= {victim.id}:
                group.remove(current)
                removed += 1
    return removed
