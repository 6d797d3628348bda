"""One subscriber's stream: first a backlog from the journal, then a bounded queue of live events."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, NoReturn

import orjson

from activemem_schemas.wire import Action
from activemem_server.events.event import Event, Interest
from activemem_server.journal import Journal
from activemem_server.problems import Refusal
from activemem_server.records import Selection

Send = Callable[[str], Awaitable[None]]

_PAGE = 500
_OVERHEAD_BYTES = 200


class _Queued(NamedTuple):
    message: str
    revision: int | None
    id: str | None
    """None for a bookmark."""


def _mark(action: str, revision: int, **more: str) -> str:
    return orjson.dumps({"action": action, "revision": revision, **more}).decode()


class Subscription:
    """Invariant: each matching lasting change up to `_position` has been sent; those up to `_backlog_end` are in
    the journal; later ones are in the queue. A full queue is emptied by moving `_backlog_end`, so it loses only
    fleeting documents."""

    def __init__(
        self, interest: Interest, journal: Journal, queue_bytes: int, after: int | None, snapshot: bool
    ) -> None:
        self.interest = interest
        self._journal = journal
        self._position = journal.revision if after is None else after
        self._backlog_end = journal.revision
        self._snapshot_left = int(snapshot)
        self._queue: deque[_Queued] = deque()
        self._queued_bytes, self._queue_bytes = 0, queue_bytes
        self._unfinished = 0
        self._stirred = asyncio.Event()
        self._failure: Refusal | None = None
        self.on_idle: Callable[[], None] = lambda: None

    @property
    def lag(self) -> int:
        """Events that are not yet done. In a backlog, every change that has yet to be looked at counts."""
        backlog = max(0, self._backlog_end - self._position) + self._snapshot_left
        return backlog + self._waiting() + self._unfinished + (self._failure is not None)

    def _waiting(self) -> int:
        return len(self._queue)

    def offer(self, event: Event) -> None:
        try:
            action = self.interest.action_for(event)
        except Refusal as refusal:
            self.fail(refusal)
        else:
            if action and not self._failure:
                self._enqueue(event, action)
                self._stirred.set()

    def _enqueue(self, event: Event, action: Action) -> None:
        if self._queued_bytes > self._queue_bytes:
            self._fall_back_on_journal()
        message = event.message(action)
        self._queue.append(_Queued(message, event.revision, event.id))
        self._queued_bytes += len(message) + _OVERHEAD_BYTES

    def _fall_back_on_journal(self) -> None:
        self._backlog_end = max([self._backlog_end, *(queued.revision or 0 for queued in self._queue)])
        self._queue.clear()
        self._queued_bytes = 0

    def withdraw(self, ids: set[str]) -> None:
        """Erased documents that have not been sent yet never will be."""
        if any(queued.id in ids for queued in self._queue):
            self._fall_back_on_journal()

    def bookmark(self) -> None:
        """Tells a subscriber for whom nothing has matched how far it can move its cursor."""
        revision = self._journal.revision
        if not (self._queue or self._snapshot_left or self._failure) and self._backlog_end <= self._position < revision:
            self._queue.append(_Queued(_mark("progress", revision), revision, None))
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
            await send(_mark("ready", self._position, memory=self._journal.memory))
        while True:
            if self._position < self._backlog_end:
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

    def _next(self) -> _Queued | None:
        if not self._queue:
            return None
        queued = self._queue.popleft()
        self._queued_bytes -= len(queued.message) + _OVERHEAD_BYTES
        return queued

    async def _send_all(self, send: Send, messages: Sequence[str]) -> None:
        for message in messages:
            self._unfinished += 1
            await send(message)

    async def _replay_page(self, send: Send) -> None:
        def read(after: int, end: int) -> tuple[int, list[str]]:
            changes = self._journal.changes(after, min(_PAGE, end - after))
            return changes[-1].revision, self._messages([Event.replayed(change) for change in changes])

        position, messages = await asyncio.to_thread(read, self._position, self._backlog_end)
        await self._send_all(send, messages)
        self._position = position

    async def _send_snapshot(self, send: Send) -> None:
        def read(revisions: Sequence[int]) -> tuple[int, list[str]]:
            versions = self._journal.versions(revisions)
            return len(versions), self._messages([Event.replayed(each) for each in versions if each.xml], always=True)

        selection = self.interest.filter.narrow(Selection(layer=self.interest.layer))
        self._position, revisions = await asyncio.to_thread(self._journal.snapshot, selection)
        await send(_mark("ready", self._position, memory=self._journal.memory))
        start = 0
        while start < len(revisions):
            self._snapshot_left = len(revisions) - start
            count, messages = await asyncio.to_thread(read, revisions[start : start + _PAGE])
            await self._send_all(send, messages)
            start += count
        await self._send_all(send, [_mark("synced", self._position)])
        self._snapshot_left = 0

    def _messages(self, events: list[Event], *, always: bool = False) -> list[str]:
        """`always` passes over the subscriber's choice of actions, which is about changes."""
        interest = Interest(self.interest.filter, self.interest.layer) if always else self.interest
        return [event.message(action) for event in events if (action := interest.action_for(event))]


class LatestSubscription(Subscription):
    """Keeps only the newest match of each kind from each camera, and sends one each time that it is asked."""

    _MAX_LANES = 256

    def __init__(
        self, interest: Interest, journal: Journal, queue_bytes: int, after: int | None, snapshot: bool
    ) -> None:
        super().__init__(interest, journal, queue_bytes, after, snapshot)
        self._newest: dict[tuple[str, str | None], _Queued] = {}
        self._asked = True

    def _waiting(self) -> int:
        return len(self._newest)

    def _enqueue(self, event: Event, action: Action) -> None:
        root = event.before_root if event.root is None else event.root
        # A lane keeps its place when its match is renewed, so cameras take turns.
        lane = event.kind, None if root is None else root.get("camera")
        self._newest[lane] = _Queued(event.message(action), event.revision, event.id)
        if len(self._newest) > self._MAX_LANES:
            del self._newest[next(iter(self._newest))]

    def _next(self) -> _Queued | None:
        while self._asked and self._newest:
            queued = self._newest.pop(next(iter(self._newest)))
            if queued.revision is None or queued.revision > self._position:
                self._asked = False
                return queued._replace(revision=None)  # lanes are not in revision order, and there is no cursor
        return None

    def withdraw(self, ids: set[str]) -> None:
        self._newest = {lane: queued for lane, queued in self._newest.items() if queued.id not in ids}

    def bookmark(self) -> None:
        """There is no cursor to move."""

    def hear(self, message: str) -> None:
        if message == "next":
            self._asked = True
            self._stirred.set()
        super().hear(message)
