"""Which documents a forgetting policy lets go of."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from activemem_schemas.kinds.policies import Policy
from activemem_schemas.names import format_time
from activemem_schemas.problems import Refusal
from activemem_server.events.filters import Filter, Matcher, ParsedDocument
from activemem_server.events.filters.candidate import start_tag
from activemem_server.storage.journal import Journal
from activemem_server.storage.parsing import blobs_in, parse_stored
from activemem_server.storage.records import Selection, Stored
from activemem_server.write.blob_keeper import BlobKeeper

_STEP = 100
_MOST_SIZES = 100_000


class Policies:
    def __init__(self, journal: Journal, blobs: BlobKeeper, matcher: Matcher) -> None:
        self._journal, self._blobs, self._matcher = journal, blobs, matcher
        self._undecided: dict[tuple[str, int | None], dict[int | None, str]] = {}
        """For a version of a policy, the revisions on which its filter failed, so that it is not run there again."""
        self._sizes = lru_cache(_MOST_SIZES)(self._size)  # each pass would cost S3 a request for each blob

    def _size(self, sha256: str) -> int:
        return self._blobs.store.size(sha256) or 0

    async def preview(self, policy: Policy, now_s: float) -> Counter[str]:
        """How many documents of each kind it would forget."""
        kinds = Counter[str]()
        async for step in self._condemned(policy, now_s, None):
            kinds.update(stored.kind for stored in step)
        return kinds

    async def condemned(self, stored: Stored, now_s: float) -> AsyncIterator[list[Stored]]:
        """For a policy that is in force. A document on which its filter fails is spared, with a warning."""
        self._drop_ended()
        before = self._undecided.setdefault((stored.id, stored.revision), {})
        async for step in self._condemned(Policy.from_xml(stored.xml), now_s, before):
            yield step

    def warnings(self) -> list[str]:
        self._drop_ended()
        return [
            f"The policy {id} spares what it cannot judge ({len(causes):,} in all), such as {cause}"
            for (id, _), causes in self._undecided.items()
            for cause in list(causes.values())[-1:]
        ]

    def _drop_ended(self) -> None:
        self._undecided = {
            (id, revision): causes
            for (id, revision), causes in self._undecided.items()
            if (current := self._journal.get(id)) and current.revision == revision
        }

    async def _condemned(
        self, policy: Policy, now_s: float, undecided: dict[int | None, str] | None
    ) -> AsyncIterator[list[Stored]]:
        """Newest first, so that a document comes before those that it is derived from."""
        matching, sweep = Filter(policy.match), _Sweep(policy, self._journal, self._sizes, now_s)
        selection, after, met = matching.narrow(sweep.selection), None, set[int | None]()
        while True:
            async with self._matcher.searching:
                if not (chunk := await self._matcher.read(self._journal.select, selection, _STEP, after)):
                    break
                matches = [stored for stored in chunk if await self._matches(matching, stored, undecided)]
            step = await self._blobs.run(sweep.victims, matches) if matches else []
            after = chunk[-1].first_revision
            met.update(stored.revision for stored in chunk if undecided and stored.revision in undecided)
            if step:
                yield step
        if undecided:
            for gone in undecided.keys() - met:
                del undecided[gone]

    async def _matches(self, matching: Filter, stored: Stored, undecided: dict[int | None, str] | None) -> bool:
        if stored.kind == Policy.KIND or (undecided and stored.revision in undecided):
            return False
        try:
            return await self._matcher.matches(
                matching, ParsedDocument(stored.xml, stored.kind), search=undecided is None
            )
        except Refusal as refusal:
            if undecided is None or refusal.code == "unavailable":
                raise
            undecided[stored.revision] = f"{stored.id}: {refusal}"
            return False


class _Sweep:
    """One pass of a policy over its matches, newest first."""

    def __init__(self, policy: Policy, journal: Journal, size_of: Callable[[str], int], now_s: float) -> None:
        self._policy, self._journal, self._size_of, self._until = policy, journal, size_of, None
        if policy.older_than_s is not None:
            self._until = format_time(datetime.fromtimestamp(max(0, now_s - policy.older_than_s), UTC))
        # Young documents count towards what is kept; otherwise the time index can pass over them.
        counting = policy.keep_newest is not None or policy.keep_bytes is not None
        self.selection = Selection(newest=True, until=None if counting else self._until)
        self._count, self._size = 0, 0
        self._counted_blobs: set[str] = set()
        self._going: set[str] = set()

    def victims(self, matches: list[Stored]) -> list[Stored]:
        victims, due = [], list(filter(self._meets_the_conditions, matches))
        derived = self._journal.derived_from_each(stored.id for stored in due)
        for stored in due:
            if all(id in self._going or id == stored.id for id in derived[stored.id]):
                self._going.add(stored.id)
                victims.append(stored)
        return victims

    def _meets_the_conditions(self, stored: Stored) -> bool:
        policy = self._policy
        self._count += 1
        if policy.keep_bytes is not None and self._size <= policy.keep_bytes:
            new_blobs = blobs_in(parse_stored(stored.xml)) - self._counted_blobs
            self._counted_blobs |= new_blobs
            self._size += len(stored.xml.encode()) + sum(map(self._size_of, new_blobs))
        return (
            (self._until is None or stored.time < self._until)
            and (policy.keep_newest is None or self._count > policy.keep_newest)
            and (policy.keep_bytes is None or self._size > policy.keep_bytes)
            and (policy.reliability_below is None or _is_less_reliable(stored, policy.reliability_below))
        )


def _is_less_reliable(stored: Stored, threshold: float) -> bool:
    with suppress(ValueError):
        return float(parse_stored(start_tag(stored.xml)).get("reliability", "")) < threshold
    return False
