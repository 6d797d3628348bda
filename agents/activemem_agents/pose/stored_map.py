"""One map, and the `map` document that it is kept in."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

from activemem import Blob, Conflict, Memory, NotFound
from activemem_schemas.kinds.maps import ScaleSource, WorldMap
from activemem_schemas.kinds.worlds import Adjustment
from activemem_schemas.warps import Warp
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.storage import from_bytes, to_bytes


@dataclass(eq=False)
class StoredMap:
    """The other fields are those of `WorldMap`. It has no `document` until it is first written."""

    map: Map
    named: str | None = None
    board: str | None = None
    scale: ScaleSource | None = None
    document: WorldMap | None = None
    """As it was last read or written."""
    map_revision: int = 0
    """For its poses' placements."""
    size_bytes: int = 0
    saved_changes: int = 0
    saved_at: float = field(default_factory=time.monotonic)
    used_at: float | None = None
    """When a camera of this copy of the agent was last in it."""
    camera: str | None = None

    @classmethod
    async def read(cls, memory: Memory, document: WorldMap) -> "StoredMap":
        """Raises `InputError` if its data are unreadable."""
        data = await memory.read(document.data)
        map = await asyncio.to_thread(from_bytes, data, document.world)
        kept = document.named, document.board, document.scale, document, document.revision or 0
        return cls(map, *kept, size_bytes=len(data), saved_changes=map.changes, camera=document.camera)

    @property
    def is_published(self) -> bool:
        """Whether positions may have been stored in its world."""
        return bool(self.document and self.document.scale)

    @property
    def is_unsaved(self) -> bool:
        return self.map.changes != self.saved_changes

    @property
    def idle_s(self) -> float:
        """Since this copy's cameras were in it or, if they never were, since it was stored."""
        if self.used_at is None and self.document and self.document.stored:
            return time.time() - self.document.stored.timestamp()
        return time.monotonic() - (self.used_at or self.saved_at)

    def absorb(self, other: "StoredMap") -> None:
        """What another laptop has added is stored already. Counting it would have the two write in turn for ever."""
        before = self.map.changes
        self.map.absorb(other.map)
        self.saved_changes += self.map.changes - before
        self.document = other.document

    def move_with(self, adjustment: Adjustment) -> None:
        """One that somebody else has made. The map goes as one piece."""
        warp, keyframes = Warp.of(adjustment), self.map.keyframes
        if self.scale == "poses" and keyframes:  # it may have keyframes from before and after a restart
            self.map.bend({id: warp.at(each.centre, each.time_s) for id, each in keyframes.items()})
        elif keyframes:
            self.map.move(warp.at(next(iter(keyframes.values())).centre))
        self.map.take_moves()

    async def write(
        self,
        memory: Memory,
        adjustment: Adjustment | None = None,
        *,
        has_moved: bool = False,
        removing: WorldMap | None = None,
    ) -> None:
        """All in one commit, so that a crash cannot part a map from the positions in its world.

        Raises `Conflict` or `NotFound` if another has written or removed the document meanwhile.
        """
        map, old = self.map, self.document
        data = await asyncio.to_thread(to_bytes, map)
        if map.is_measured and not map.is_fixed:
            self.scale = "depth"
        elif map.is_metric:
            self.scale = self.scale or "inertial"
        new = WorldMap(
            id=WorldMap.id_for(map.name),
            world=map.name,
            scale=self.scale,
            level=map.is_level,
            board=self.board,
            named=self.named,
            camera=self.camera,
            adjustments=old.adjustments + has_moved if old else 0,
            keyframes=len(map.keyframes),
            data=Blob.of(data),
        )
        async with memory.transaction() as transaction:
            if adjustment:
                transaction.insert(adjustment)
            if removing:
                transaction.remove(removing.id)
            if old:
                transaction.replace(new, if_revision=old.revision)
            else:
                transaction.insert(new)
        revision = transaction.results[-1].revision or 0
        self.document = new.changed(revision=revision, data=Blob(sha256=new.data.sha256))
        self.size_bytes, self.saved_changes, self.saved_at = len(data), map.changes, time.monotonic()
        if has_moved or adjustment or not old:
            self.map_revision = revision

    async def remove(self, memory: Memory) -> None:
        """Unless another laptop has just added to it."""
        if self.document:
            with suppress(Conflict, NotFound):
                await memory.remove(self.document.id, if_revision=self.document.revision)
