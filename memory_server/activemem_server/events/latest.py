"""The stream of a subscriber that wants only what is newest."""

from activemem_schemas.wire import Action, Gap
from activemem_server.events.event import Event, Interest
from activemem_server.events.subscription import EventSources, QueuedEvent, StreamStart, Subscription

_MAX_LANES = 256
_QUEUES = 4
"""The lanes hold as much as this many queues, as there is no journal to fall back on."""
_DROPPED = Gap(reason="behind", detail="this subscriber fell behind, and may have missed a camera's newest match")


class LatestSubscription(Subscription):
    """Keeps only the newest match of each kind from each camera, and sends one each time that it is asked."""

    def __init__(self, interest: Interest, sources: EventSources, start: StreamStart) -> None:
        super().__init__(interest, sources, start)
        self._newest: dict[tuple[str, str | None], QueuedEvent] = {}
        self._asked = True

    def _waiting(self) -> int:
        return len(self._newest)

    def _enqueue(self, event: Event, action: Action) -> None:
        # A lane keeps its place when its match is renewed, so cameras take turns.
        renewed = self._newest.get(event.lane)
        self._newest[event.lane] = queued = QueuedEvent(event.message(action), event.revision, event.id)
        self._queued_bytes += len(queued.message) - (len(renewed.message) if renewed else 0)
        while len(self._newest) > (_MAX_LANES if self._queued_bytes <= _QUEUES * self._queue_bytes else 1):
            self._take_first()
            self._gap = _DROPPED

    def _take_first(self) -> QueuedEvent:
        queued = self._newest.pop(next(iter(self._newest)))
        self._queued_bytes -= len(queued.message)
        return queued

    def _next(self) -> QueuedEvent | None:
        while self._asked and self._newest:
            queued = self._take_first()
            if queued.revision is None or queued.revision > self._position:
                self._asked = False
                return queued._replace(revision=None)  # lanes are not in revision order, and there is no cursor
        return None

    def _give_up_unmatched(self, place: int) -> None:
        self._gap = _DROPPED
        self._stirred.set()

    def read_journal_up_to(self, revision: int) -> None:
        self._give_up_unmatched(revision)

    def withdraw(self, ids: set[str]) -> None:
        self._newest = {lane: queued for lane, queued in self._newest.items() if queued.id not in ids}
        self._queued_bytes = sum(len(queued.message) for queued in self._newest.values())
        super().withdraw(ids)

    def bookmark(self) -> None:
        """There is no cursor to move."""

    def hear(self, message: str) -> None:
        if message == "next":
            self._asked = True
            self._stirred.set()
        super().hear(message)
