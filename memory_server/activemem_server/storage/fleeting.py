"""The last few seconds of fleeting documents and their blobs, in RAM."""

import hashlib
import itertools
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple

from activemem_schemas.problems import Refusal
from activemem_server.settings import Limits, Retention
from activemem_server.storage.records import Stored, Version

_OVERHEAD_BYTES = 1000  # of the Python objects around one entry
_AWAITED_PER_LANE = 32
_RECEIPTS = 20_000


class FleetingEntry(NamedTuple):
    stored: Stored
    version: Version
    arrived_s: float
    hidden_s: float
    size: int


@dataclass
class _Lane:
    """The documents of one kind from one camera, oldest first."""

    held: deque[FleetingEntry] = field(default_factory=deque)
    size: int = 0


class FleetingBuffer:
    """A blob lives while a document here refers to it; until the first does, it counts as a loose upload."""

    def __init__(self, limits: Limits, retention: Retention, clock: Callable[[], float] = monotonic) -> None:
        self._limits, self._retention, self._clock = limits, retention, clock
        self._documents: dict[str, FleetingEntry] = {}
        self._lanes: dict[tuple[str, str | None], _Lane] = {}
        self._blobs: dict[str, bytes] = {}
        self._uses: Counter[str] = Counter()
        self._loose: OrderedDict[str, float] = OrderedDict()
        self._loose_size = 0
        self._receipts: OrderedDict[str, tuple[int, str]] = OrderedDict()
        self._numbers = itertools.count(1)
        self.size = 0

    def __len__(self) -> int:
        return len(self._documents)

    def __contains__(self, id: str) -> bool:
        return id in self._documents

    def get(self, id: str) -> Stored | None:
        held = self._documents.get(id)
        return held.stored if held and held.hidden_s > self._clock() else None

    def documents(self) -> list[FleetingEntry]:
        """Oldest first."""
        now = self._clock()
        return [held for held in self._documents.values() if held.hidden_s > now]

    def newest(self, kind: str) -> list[Stored]:
        """Of one kind, the last from each camera."""
        now = self._clock()
        last = (lane.held[-1] for (its_kind, _), lane in self._lanes.items() if its_kind == kind and lane.held)
        return [held.stored for held in last if held.hidden_s > now]

    def blob(self, sha256: str) -> bytes | None:
        return self._blobs.get(sha256)

    def check_blob_size(self, size: int) -> None:
        if size > (limit := self._limits.fleeting_blob_bytes):
            raise Refusal("too-large", f"a fleeting blob has {limit:,} bytes at most; upload it without fleeting=true")

    def upload(self, data: bytes) -> str:
        """Gives its hash."""
        self.check_blob_size(len(data))
        self.add_blob(sha256 := hashlib.sha256(data).hexdigest(), data)
        return sha256

    def add_blob(self, sha256: str, data: bytes) -> None:
        if sha256 not in self._loose:
            self._loose_size += len(data) + _OVERHEAD_BYTES
            self._hold(sha256, data)
        self._loose[sha256] = self._clock()
        self._loose.move_to_end(sha256)
        while self._loose_size > self._limits.fleeting_bytes / 4 and len(self._loose) > 1:
            self._drop_loose(next(iter(self._loose)))
        self._make_room()

    def add(self, version: Version, blobs: dict[str, bytes], ttl_s: float | None) -> None:
        """`blobs` are those of the document's that are not on the disk."""
        now = self._clock()
        size = len(version.xml) + _OVERHEAD_BYTES
        stored = Stored(version.id, None, version.layer, version.kind, version.xml, next(self._numbers), version.time)
        for sha256, data in blobs.items():
            self._hold(sha256, data)
            if sha256 in self._loose:
                self._drop_loose(sha256)
        hidden_s = float("inf") if ttl_s is None else now + ttl_s
        held = FleetingEntry(
            stored, version._replace(blobs=frozenset(blobs)), now, hidden_s, size + sum(map(len, blobs.values()))
        )
        lane = self._lanes.setdefault((version.kind, version.camera), _Lane())
        lane.held.append(held)
        lane.size += held.size
        self._documents[version.id] = held
        self.size += size
        self._make_room()

    def receipt(self, key: str) -> tuple[int, str] | None:
        return self._receipts.get(key)

    def keep_receipt(self, key: str, checksum: int, answer: str) -> None:
        self._receipts[key] = checksum, answer
        if len(self._receipts) > _RECEIPTS:
            self._receipts.popitem(last=False)

    def expire(self, *, awaited: bool) -> None:
        """While an agent is busy (`awaited`), the newest of each lane are kept for it."""
        now = self._clock()
        due_s, overdue_s = now - self._retention.fleeting_s, now - self._retention.awaited_fleeting_s
        for lane in self._lanes.values():
            while lane.held and (arrived_s := lane.held[0].arrived_s) < due_s:
                if awaited and len(lane.held) <= _AWAITED_PER_LANE and arrived_s > overdue_s:
                    break
                self._drop(lane, lane.held.popleft())
        self._lanes = {key: lane for key, lane in self._lanes.items() if lane.held}
        for sha256 in list(itertools.takewhile(lambda sha256: self._loose[sha256] < due_s, self._loose)):
            self._drop_loose(sha256)

    def erase(self, label: str, ids: set[str]) -> Iterator[str]:
        """Drops the documents with this label, or derived only from `ids` or from those, and yields their ids."""
        ids = set(ids)
        for held in list(self._documents.values()):
            version = held.version
            if version.label == label or (
                version.label is None and version.sources and ids.issuperset(version.sources)
            ):
                self.discard([version.id])
                ids.add(version.id)
                yield version.id

    def discard(self, ids: Iterable[str]) -> None:
        for held in filter(None, map(self._documents.get, ids)):
            lane = self._lanes[held.version.kind, held.version.camera]
            lane.held.remove(held)
            self._drop(lane, held)

    def clear(self) -> None:
        self.discard(list(self._documents))
        for sha256 in list(self._loose):
            self._drop_loose(sha256)

    def _make_room(self) -> None:
        # The heaviest lane pays, so that one fast camera cannot push out the others' frames.
        while self.size > self._limits.fleeting_bytes and self._documents:
            lane = max(self._lanes.values(), key=lambda lane: lane.size)
            self._drop(lane, lane.held.popleft())

    def _drop(self, lane: _Lane, held: FleetingEntry) -> None:
        del self._documents[held.stored.id]
        lane.size -= held.size
        self.size -= len(held.stored.xml) + _OVERHEAD_BYTES
        for sha256 in held.version.blobs:
            self._release(sha256)

    def _drop_loose(self, sha256: str) -> None:
        del self._loose[sha256]
        self._loose_size -= len(self._blobs[sha256]) + _OVERHEAD_BYTES
        self._release(sha256)

    def _hold(self, sha256: str, data: bytes) -> None:
        self._uses[sha256] += 1
        if sha256 not in self._blobs:
            self._blobs[sha256] = data
            self.size += len(data)

    def _release(self, sha256: str) -> None:
        self._uses[sha256] -= 1
        if not self._uses[sha256]:
            del self._uses[sha256]
            self.size -= len(self._blobs.pop(sha256))
