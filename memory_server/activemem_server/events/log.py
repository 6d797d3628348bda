"""The events that some subscribers' filters have yet to look at."""

from collections import OrderedDict

from activemem_server.events.event import Event

_OVERHEAD_BYTES = 600
_PARSED_CHARACTERS = 2**20


class Log:
    """One for all subscribers, so that it does not grow with their number. Places run from `start` up to `end`."""

    def __init__(self) -> None:
        self._events: dict[int, Event] = {}
        self._last_fleeting: dict[str, int] = {}
        self._last_place: dict[str, int] = {}
        self._parsed: OrderedDict[Event, None] = OrderedDict()
        self._parsed_size = 0
        self.start = self.end = self.size = 0
        self.revision = 0
        """Of the last lasting event."""

    def __getitem__(self, place: int) -> Event:
        return self._events[place]

    def append(self, event: Event) -> None:
        event.drop_trees()
        self._events[self.end], self._last_place[event.id] = event, self.end
        if event.revision is None:
            self._last_fleeting[event.kind] = self.end
        else:
            self.revision = event.revision
        self.end += 1
        self.size += event.size + _OVERHEAD_BYTES

    def keep_trees(self, event: Event) -> None:
        """After a filter has looked at it. Others are about to, and parsing would cost each far more than its test."""
        if event not in self._parsed:
            self._parsed[event] = None
            self._parsed_size += event.size
            self._drop_trees(_PARSED_CHARACTERS)

    def _drop_trees(self, size: int) -> None:
        while self._parsed_size > size:
            event, _ = self._parsed.popitem(last=False)
            event.drop_trees()
            self._parsed_size -= event.size

    def shrink_to(self, size: int) -> None:
        self._drop_trees(size)
        while self.size > size:
            event = self._events.pop(self.start)
            if self._last_place[event.id] == self.start:
                del self._last_place[event.id]
            self.size -= event.size + _OVERHEAD_BYTES
            self.start += 1

    def has_any(self, ids: set[str], place: int) -> bool:
        return any(self._last_place[id] >= place for id in self._last_place.keys() & ids)

    def has_fleeting(self, kinds: frozenset[str] | None, place: int) -> bool:
        """Whether one of those kinds has come at `place` or since, even if it has just been dropped."""
        return any(self._last_fleeting.get(kind, -1) >= place for kind in kinds or self._last_fleeting)

    def forget_dropped(self) -> None:
        self._last_fleeting = {kind: place for kind, place in self._last_fleeting.items() if place >= self.start}
