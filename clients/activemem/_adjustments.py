"""How an agent keeps the positions that it holds in step with the memory's."""

from typing import TYPE_CHECKING, TypeVar, cast

from activemem._memory import Memory
from activemem_schemas.document import Document
from activemem_schemas.kinds.cameras import Placement
from activemem_schemas.kinds.worlds import Adjustment
from activemem_schemas.wire import AdjustmentList

if TYPE_CHECKING:  # NumPy is imported on first use, as most commands need none
    from activemem_schemas.warps import Warp

P = TypeVar("P", bound=Document | Placement | None)
_KEPT = 20


class Adjustments:
    """An agent's `self.frames.adjustments`. The server moves what it writes through those that it has not taken."""

    def __init__(self, memory: Memory) -> None:
        self.memory, self.lease = memory, memory.lease
        self._revision: int | None = None
        self._taken: list[Warp] = []

    async def take(self, *values: Document | Placement | None) -> "list[Warp]":
        """Those since the last call, oldest first: move what you hold by them before you write anything.

        The first call gives none, so make it before reading any positions. Given placements or documents, it asks
        the server only if one of them may allow for an adjustment that has not been taken.
        """
        known = self._revision
        if values and known is not None and all((_allows_for(each) or 0) <= known for each in values):
            return []
        from activemem_schemas.warps import Warp

        listed = await self.memory._get(AdjustmentList, "/v1/adjustments", after=known)
        warps = [Warp.of(Adjustment.from_xml(xml)) for xml in listed.adjustments]
        warps = [warp for warp in warps if warp.revision > (self._revision or 0)]  # another task may have taken them
        self._taken = [*self._taken, *warps][-_KEPT:]
        self.memory.map_revision = self._revision = max(listed.revision, self._revision or 0)
        return [] if known is None else warps

    def current(self, value: P, time_s: float | None = None) -> P:
        """A placement of that time, or a document that was read, moved by what has been taken since.

        Of a fleeting document, such as a frame, only a placement that names its `map_revision` is moved.
        """
        part: Document | Placement | None = value
        known = _allows_for(part)
        for warp in self._taken:
            if part and known is not None and warp.revision > known:
                from activemem_schemas.moving import moved

                part = moved(part, warp, time_s)
        return cast(P, part)


def _allows_for(value: Document | Placement | None) -> int | None:
    if isinstance(value, Document) and value.revision is not None:
        return value.revision
    placement = value if isinstance(value, Placement) else getattr(value, "placement", None)
    return placement.map_revision if isinstance(placement, Placement) else None
