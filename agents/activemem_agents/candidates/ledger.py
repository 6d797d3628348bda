"""Which candidates are stored, and which are due to be written or removed. It does no I/O."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass

from activemem import Candidate
from activemem_agents.candidates.inventory import Changes
from activemem_agents.candidates.settings import CandidateSettings
from activemem_agents.candidates.things import Thing

_DAY_S = 86_400
_ATTRIBUTES_BYTES = 1200
_UNSEEN_S = 10, 300
"""After so long out of sight its last time is written: the longer it has lain there, the later."""
_TEACHING_S = 60
"""By the clock. A candidate that turns out to be a taught object is left for so long, to become that object's past."""
_LOW_WATER = 0.95


@dataclass(eq=False)
class Entry:
    """`thing` is None for a candidate that cannot be compared, which only takes up room."""

    thing: Thing | None
    camera: str
    revision: int | None = None
    size: int = 0
    worth: float = 1
    """How many times more slowly it ages: up to 2 if it was seen often, and half that once it has gone."""
    written_s: float = -math.inf
    """The `last_seen` that is stored."""
    state: object = None
    seen_at_s: float = 0
    """By the server's clock, which is what `m:ttl` goes by."""
    recognised_at_s: float | None = None
    found_at_s: float = -math.inf
    """When it became a candidate, if that was since the agent started."""

    @property
    def has_new_crop(self) -> bool:
        return bool(self.thing and self.thing.crop and self.thing.crop.picture.data)


def _state(thing: Thing) -> object:
    """What is worth a write as soon as it changes."""
    return thing.gone_s, thing.returned_s, thing.fix is None, thing.world, thing.plane is None


class Ledger:
    """Its `now_s` are the server's time."""

    def __init__(self, settings: CandidateSettings) -> None:
        self._settings = settings
        self.entries: dict[str, Entry] = {}
        self.behind: dict[str, Entry] = {}
        """Those of which more is known than is stored."""
        self.size = 0
        self.taught_at_s = -math.inf
        """When an object was last taught."""
        self._void: set[str] = set()
        self._footage_s: dict[str, float] = {}

    def stored(self, document: Candidate, revision: int | None, thing: Thing | None, seen_at_s: float) -> None:
        found_at_s = self.entries[document.id].found_at_s if document.id in self.entries else -math.inf
        self.discard(document.id)
        last_s = document.last_seen.timestamp()
        size = _ATTRIBUTES_BYTES + len(document.descriptors) + len(document.meaning or "") + document.crop_bytes
        worth = (1 + min(math.log2(document.sightings), 5) / 5) / (2 if document.gone else 1)
        state = thing and _state(thing)
        self.entries[document.id] = Entry(thing, document.camera, revision, size, worth, last_s, state, seen_at_s)
        self.entries[document.id].found_at_s = found_at_s
        self.size += size

    def discard(self, id: str) -> None:
        self.behind.pop(id, None)
        self._void.discard(id)
        if entry := self.entries.pop(id, None):
            self.size -= entry.size

    def note(self, changes: Changes, camera: str, time_s: float, now_s: float) -> None:
        self._footage_s[camera] = time_s
        for thing in changes.seen | changes.missed:
            if thing.confirmed and not thing.passed_over:
                entry = self.behind[thing.id] = self.entries.setdefault(
                    thing.id, Entry(thing, camera, found_at_s=now_s)
                )
                entry.camera = camera
                entry.seen_at_s = now_s if thing in changes.seen else entry.seen_at_s
                entry.recognised_at_s = (entry.recognised_at_s or now_s) if thing.taught else None
        self._void |= {thing.id for thing in changes.void if thing.id in self.entries}

    def correct(self, changes: Changes) -> None:
        """These are due at once, though nothing has been seen. One that takes in a double is kept as long as that."""
        doubles = [self.entries[each.id] for each in changes.void if each.id in self.entries]
        seen_at_s = {each.thing.seen_s: each.seen_at_s for each in doubles if each.thing}
        for thing in changes.missed - changes.void:
            if entry := self.entries.get(thing.id):
                entry.state, entry.seen_at_s = None, max(entry.seen_at_s, seen_at_s.get(thing.seen_s, 0))
                self.behind[thing.id] = entry
        self._void |= {each.thing.id for each in doubles if each.thing}

    def ttl_s(self, entry: Entry, now_s: float) -> float:
        return max(round(self._settings.keep_days * _DAY_S - (now_s - entry.seen_at_s), 1), 0.1)

    def to_write(self, now_s: float, *, everything: bool = False) -> list[Entry]:
        """New ones first."""
        wanted = (each for id, each in self.behind.items() if id not in self._void and each.recognised_at_s is None)
        due = (each for each in wanted if everything or self._is_due(each, now_s))
        return sorted(due, key=lambda each: each.written_s)

    def _is_due(self, entry: Entry, now_s: float) -> bool:
        assert entry.thing
        thing, (soonest_s, latest_s) = entry.thing, self._settings.refresh_s
        if entry.state != _state(thing):
            return True
        latest_s = min(latest_s, self._settings.keep_days * _DAY_S / 4)
        written_stay_s = entry.written_s - (thing.returned_s or thing.first_s)
        if thing.seen_s - entry.written_s >= min(max(written_stay_s, soonest_s), latest_s):
            return True
        unseen_s = max(self._footage_s[entry.camera] - thing.seen_s, now_s - entry.seen_at_s)
        return unseen_s >= min(max(thing.stay_s / 10, _UNSEEN_S[0]), _UNSEEN_S[1], latest_s)

    def to_remove(self, now_s: float) -> Iterator[str]:
        yield from list(self._void)
        yield from [id for id, each in self.behind.items() if self._is_taught(each, now_s)]

    def _is_taught(self, entry: Entry, now_s: float) -> bool:
        """One that was found after all teaching is no object's past, so nothing needs to wait for it."""
        if entry.recognised_at_s is None or entry.thing is None:
            return False
        surely = entry.thing.is_surely_taught and entry.found_at_s > self.taught_at_s
        return surely or now_s - entry.recognised_at_s > _TEACHING_S

    def to_evict(self, now_s: float) -> list[str]:
        """The least useful, until there is some room again."""
        limit = self._settings.keep_mb * 1e6
        if self.size <= limit:
            return []
        heap, excess, chosen = (
            [((each.seen_at_s - now_s) / each.worth, id) for id, each in self.entries.items()],
            self.size - _LOW_WATER * limit,
            [],
        )
        heapq.heapify(heap)
        while excess > 0:
            chosen.append(id := heapq.heappop(heap)[1])
            excess -= self.entries[id].size
        return chosen
