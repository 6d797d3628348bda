"""One subscriber's stream: first a backlog from the journal, then a bounded queue of live events."""

import asyncio
from array import array
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, NoReturn

import orjson

from activemem_schemas.problems import Refusal
from activemem_schemas.wire import Action, Gap
from activemem_server.events.event import Event, Interest
from activemem_server.events.filters import Matcher
from activemem_server.events.log import Log
from activemem_server.storage.journal import Journal
from activemem_server.storage.records import Selection

Send = Callable[[str], Awaitable[None]]

_PAGE = 500
_OVERHEAD_BYTES = 200
_BEHIND = Gap(reason="behind", detail="this subscriber fell behind, and has missed fleeting documents")
_NOT_LOOKED_AT = Gap(
    reason="behind", detail="this subscriber's filter fell behind, and may have missed fleeting documents"
)


class EventSources(NamedTuple):
    """What all subscriptions share."""

    journal: Journal
    log: Log
    matcher: Matcher
    queue_bytes: int
    term: str | None = None
    """The active server's, where several share the journal."""


class StreamStart(NamedTuple):
    """Where a stream begins. With `catch_up`, it goes on where history has been trimmed."""

    after: int | None = None
    snapshot: bool = False
    catch_up: bool = False
    gap: Gap | None = None
    snapshot_after: int | None = None
    """Makes a snapshot resumable: it comes in the order of its revisions, from after this one. With `after`, it is
    what is left of the snapshot of that revision, and what has changed since then follows as changes."""


class QueuedEvent(NamedTuple):
    message: str
    revision: int | None
    id: str | None
    """None for a bookmark."""


def _mark(action: str, revision: int, gap: Gap | None = None, **more: str) -> str:
    told = {"gap": gap.model_dump(exclude_none=True)} if gap else {}
    return orjson.dumps({"action": action, "revision": revision, **more, **told}).decode()


class Subscription:
    """Invariant: each matching lasting change up to `_position` has been sent; those up to `_backlog_end` are in
    the journal; later ones are in the queue, or in the log from `place` on. Both are given up by moving
    `_backlog_end`, which loses only fleeting documents, and the subscriber is told of that before anything else."""

    def __init__(self, interest: Interest, sources: EventSources, start: StreamStart) -> None:
        self.interest, self._start = interest, start
        self._journal, self._log, self._matcher, self._queue_bytes, term = sources
        self._origin = {"memory": self._journal.memory} | ({"term": term} if term else {})
        self._position = self._journal.revision if start.after is None else start.after
        self._backlog_end = self._journal.revision
        self._snapshot_left = int(start.snapshot)
        self.place: int | None = None
        """The next event of the log that its filter must look at, while it is behind."""
        self._queue: deque[QueuedEvent] = deque()
        self._queued_bytes = 0
        self._unfinished = 0
        self._erasures = 0
        """What was read from the journal before this last rose must be read again."""
        self._gap: Gap | None = None
        self._trimmed: Gap | None = None
        self._stirred = asyncio.Event()
        self._failure: Refusal | None = None
        self.on_idle: Callable[[], None] = lambda: None

    @property
    def lag(self) -> int:
        """Events that are not yet done. In a backlog or the log, every change that has yet to be looked at counts."""
        backlog = max(0, self._backlog_end - self._position) + self._snapshot_left
        unmatched = 0 if self.place is None else self._log.end - self.place
        return backlog + unmatched + self._waiting() + self._unfinished + (self._failure is not None)

    def _waiting(self) -> int:
        return len(self._queue)

    def offer(self, event: Event) -> None:
        try:
            self.accept(event, self.interest.action_now(event))
        except Refusal as refusal:
            self.fail(refusal)

    def accept(self, event: Event, action: Action | None) -> None:
        if action and not self._failure:
            self._enqueue(event, action)
            self._stirred.set()

    def _enqueue(self, event: Event, action: Action) -> None:
        if self._queued_bytes > self._queue_bytes:
            self._fall_back_on_journal()
        message = event.message(action)
        self._queue.append(QueuedEvent(message, event.revision, event.id))
        self._queued_bytes += len(message) + _OVERHEAD_BYTES

    def _fall_back_on_journal(self) -> None:
        if any(queued.revision is None for queued in self._queue):
            self._gap = _BEHIND
        self._backlog_end = max([self._backlog_end, *(queued.revision or 0 for queued in self._queue)])
        self._queue.clear()
        self._queued_bytes = 0
        self._stirred.set()

    def read_journal_up_to(self, revision: int) -> None:
        """For changes that are not published."""
        self._fall_back_on_journal()
        self._backlog_end = max(self._backlog_end, revision)

    def skip_log(self) -> None:
        """Gives up the events that its filter has not looked at."""
        if self.place is not None and self.place < self._log.end:
            self._give_up_unmatched(self.place)
            self.place = self._log.end

    def _give_up_unmatched(self, place: int) -> None:
        if self._log.has_fleeting(self.interest.filter.kinds, place):
            self._gap = self._gap or _NOT_LOOKED_AT
        self._fall_back_on_journal()
        self._backlog_end = max(self._backlog_end, self._log.revision)

    def withdraw(self, ids: set[str]) -> None:
        """Erased documents that have not been sent yet never will be."""
        self._erasures += 1
        if self.place is not None and self._log.has_any(ids, self.place):
            self.skip_log()
        if any(queued.id in ids for queued in self._queue):
            self._fall_back_on_journal()

    def bookmark(self) -> None:
        """Tells a subscriber for whom nothing has matched how far it can move its cursor."""
        revision = self._journal.revision
        busy = self._queue or self._snapshot_left or self._failure or self.place is not None
        if not busy and self._backlog_end <= self._position < revision:
            self._queue.append(QueuedEvent(_mark("progress", revision), revision, None))
            self._queued_bytes += len(self._queue[0].message) + _OVERHEAD_BYTES
            self._stirred.set()

    def fail(self, refusal: Refusal) -> None:
        self._failure = self._failure or refusal
        self._stirred.set()

    def hear(self, message: str) -> None:
        """What the client says."""
        if message == "done":
            self._unfinished = max(0, self._unfinished - 1)
            self.on_idle()
        elif message != "next":
            self.fail(Refusal("bad-request", "a subscriber sends only `next` and `done`"))

    async def run(self, send: Send) -> NoReturn:
        """Sends until it is cancelled, or raises the refusal that ends the stream."""
        if self._snapshot_left:
            await self._send_snapshot(send)
        else:
            await send(_mark("ready", self._position, self._start.gap, **self._origin))
        while True:
            if self._gap:
                gap, self._gap = self._gap, None
                await send(_mark("progress", self._position, gap))
            elif self._position < self._backlog_end:
                await self._replay_page(send)
            elif queued := self._next():
                if queued.revision is None or queued.revision > self._position:
                    self._position = queued.revision or self._position
                    self._unfinished += queued.id is not None
                    await send(queued.message)
            elif self._failure:
                raise self._failure
            else:
                self._stirred.clear()
                self.on_idle()
                await self._stirred.wait()

    def _next(self) -> QueuedEvent | None:
        if not self._queue:
            return None
        queued = self._queue.popleft()
        self._queued_bytes -= len(queued.message) + _OVERHEAD_BYTES
        return queued

    async def _send_if_wanted(self, send: Send, interest: Interest, event: Event, erasures: int) -> bool:
        """False if the event must be read again, as it may have been erased."""
        action = await interest.action_for(event, self._matcher)
        event.drop_trees()
        if action and erasures == self._erasures:
            self._unfinished += 1
            await send(event.message(action))
            return True
        return erasures == self._erasures

    async def _replay_page(self, send: Send) -> None:
        erasures, end = self._erasures, self._backlog_end
        events, trimmed = await self._matcher.read(self._read_changes, self._position, end)
        if trimmed != self._trimmed:
            self._trimmed = trimmed
            self._unfinished += 1
            await send(_mark("progress", self._position, trimmed))
        for event in events:
            if not await self._send_if_wanted(send, self.interest, event, erasures):
                return
            self._position = event.revision or self._position
        if not events:
            self._position = end

    def _read_changes(self, after: int, end: int) -> tuple[list[Event], Gap | None]:
        """Where history has been trimmed, the versions that were current at its start are still there."""
        changes = self._journal.changes(after, min(_PAGE, end - after), whole=not self._start.catch_up)
        trimmed = self._trimmed
        if self._start.catch_up and (floor := self._journal.marks().floor) > after:
            since = trimmed.after if trimmed and after <= (trimmed.until or 0) else after
            trimmed = Gap.trimmed(since or 0, floor)
        events = []
        for change in changes:
            # To this subscriber, a document whose insert has been trimmed is new.
            unseen = (
                trimmed and change.revision <= (trimmed.until or 0) and change.first_revision > (trimmed.after or 0)
            )
            if change.revision <= end:
                new = unseen and change.action == "replace" and change.before is None
                events.append(Event.replayed(change._replace(action="insert") if new else change))
        return events, trimmed

    async def _send_snapshot(self, send: Send) -> None:
        def read(revisions: Sequence[int]) -> list[Event]:
            return [Event.replayed(version) for version in self._journal.versions(revisions)]

        inserts = Interest(self.interest.filter, self.interest.layer, frozenset({"insert"}))
        selection = inserts.filter.narrow(Selection(layer=inserts.layer))
        self._position, revisions = await self._matcher.read(self._journal.snapshot, selection)
        if (seen := self._start.snapshot_after) is not None:
            end = self._position = self._position if self._start.after is None else self._start.after
            revisions = await self._matcher.read(lambda: array("q", sorted(r for r in revisions if seen < r <= end)))
        await send(_mark("ready", self._position, self._start.gap, **self._origin))
        sent = 0
        while sent < len(revisions):
            self._snapshot_left, erasures = len(revisions) - sent, self._erasures
            for event in await self._matcher.read(read, revisions[sent : sent + _PAGE]):
                if not await self._send_if_wanted(send, inserts, event, erasures):
                    break
                sent += 1
        self._unfinished += 1
        await send(_mark("synced", self._position))
        self._snapshot_left = 0
