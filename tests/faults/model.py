"""What the clients saw, and the check that one memory, changing in revision order, explains all of it.

Clients repeat each write under one key until it is acknowledged or refused, so the acknowledgements alone give the
whole history of the modelled documents. `began` and `ended` are ticks of one counter that all clients share.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple


class Version(NamedTuple):
    revision: int
    value: str
    """Unique to one write. Its first letter is what filtering subscribers choose by."""


class Operation(NamedTuple):
    action: str
    id: str
    value: str | None = None
    if_revision: int | None = None


class Write(NamedTuple):
    began: int
    ended: int
    operations: list[Operation]
    revisions: list[int] | None
    """None if it was refused."""


class Get(NamedTuple):
    began: int
    ended: int
    id: str
    version: Version | None


class Snapshot(NamedTuple):
    """From XQuery, or from a subscription. It holds the documents whose value starts with `prefix`."""

    began: int
    revision: int
    versions: dict[str, Version]
    prefix: str = ""


@dataclass
class Stream:
    """The events after `after` up to `upto`, over any number of connections, as (revision, action, id, value)."""

    prefix: str
    after: int
    upto: int
    events: list[tuple] = field(default_factory=list)


@dataclass
class History:
    writes: list[Write] = field(default_factory=list)
    gets: list[Get] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    streams: list[Stream] = field(default_factory=list)


def apply(state, operations, revisions):
    """The next state, or None if the transaction must be refused."""
    state = dict(state)
    for (action, id, value, if_revision), revision in zip(operations, revisions, strict=True):
        if (id in state) == (action == "insert") or (if_revision and state[id].revision != if_revision):
            return None
        if action == "remove":
            del state[id]
        else:
            state[id] = Version(revision, value)
    return state


class Model:
    def __init__(self, history):
        self._history = history
        self._accepted = sorted((each for each in history.writes if each.revisions), key=lambda each: each.revisions)
        self._ends, self.states = [0], [{}]
        for write in self._accepted:
            first = write.revisions[0]
            assert first > self._ends[-1], f"a revision was given twice: {write}"
            assert write.revisions == list(range(first, first + len(write.revisions))), f"not atomic: {write}"
            self.states.append(apply(self.states[-1], write.operations, write.revisions))
            assert self.states[-1] is not None, f"should have been refused: {write}"
            self._ends.append(write.revisions[-1])
        self._latest_starts = list(accumulate((write.began for write in self._accepted), max))
        self._earliest_ends = list(accumulate((write.ended for write in reversed(self._accepted)), min))[::-1]

    def check(self):
        history, latest_start = self._history, 0
        for write in self._accepted:
            assert write.ended > latest_start, f"ordered after a write that began when it had ended: {write}"
            latest_start = max(latest_start, write.began)
        for write in history.writes:
            if not write.revisions:
                unknown = [0] * len(write.operations)
                refusing = (apply(state, write.operations, unknown) is None for state in self._during(write))
                assert any(refusing), f"refused for no reason: {write}"
        for get in history.gets:
            assert any(state.get(get.id) == get.version for state in self._during(get)), f"stale or invented: {get}"
        for snapshot in history.snapshots:
            self._check_snapshot(snapshot)
        events = {prefix: list(self._events(prefix)) for prefix in {stream.prefix for stream in history.streams}}
        for stream in history.streams:
            expected = [event for event in events[stream.prefix] if stream.after < event[0] <= stream.upto]
            assert stream.events == expected, f"a gap, repeat or wrong event after revision {stream.after}"

    def _acknowledged_before(self, tick):
        return bisect_left(self._earliest_ends, tick)

    def _during(self, call):
        last = bisect_right(self._latest_starts, call.ended)
        return self.states[self._acknowledged_before(call.began) : last + 1]

    def _check_snapshot(self, snapshot):
        at = bisect_right(self._ends, snapshot.revision) - 1
        assert at >= self._acknowledged_before(snapshot.began), f"misses an acknowledged write: {snapshot}"
        if at < len(self._accepted):
            assert snapshot.revision < self._accepted[at].revisions[0], f"sees half a transaction: {snapshot}"
        expected = {id: each for id, each in self.states[at].items() if each.value.startswith(snapshot.prefix)}
        assert snapshot.versions == expected, f"differs from the journal at revision {snapshot.revision}"

    def _events(self, prefix):
        for write, (state, _) in zip(self._accepted, pairwise(self.states), strict=True):
            for operation, revision in zip(write.operations, write.revisions, strict=True):
                action, id, value, _ = operation
                matched = id in state and state[id].value.startswith(prefix)
                if value is not None and value.startswith(prefix):
                    yield revision, action, id, value
                elif matched:
                    yield revision, "remove" if action == "remove" else "leave", id, None
                state = apply(state, [operation], [revision])
