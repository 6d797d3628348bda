"""Which links may be found, and how they are stored. A user's word outranks them."""

from contextlib import suppress
from datetime import datetime

from activemem import Conflict, Memory, NotFound
from activemem_agents.pose.link_votes import Agreement
from activemem_schemas.kinds.worlds import Link, Separation
from activemem_schemas.links import Links, link_id
from activemem_vision.geometry import Array

_LEAST_CHANGE_M = 0.02


class FoundLinks:
    """Those of one world, as they were when read."""

    def __init__(self, memory: Memory, world: str, links: Links, separations: list[Separation]) -> None:
        self._memory, self._world, self._links, self._separations = memory, world, links, separations
        self.joined = set(links.into(world))
        self.own = {
            link.other if link.world == world else link.world: link
            for link in links.used
            if link.basis in ("view", "board") and world in (link.world, link.other)
        }
        """By the world at the other end."""

    @classmethod
    async def read(cls, memory: Memory, world: str) -> "FoundLinks":
        return cls(memory, world, Links(await memory.find(Link)), await memory.find(Separation))

    def transform(self, other: str) -> Array | None:
        return self._links.transform(self._world, other)

    def may_join(self, other: str) -> bool:
        """Not if it is linked already, nor if that would join a pair that a user has unlinked, by whatever chain."""
        theirs = self._links.into(other).keys()
        pairs = ({each.world, each.other} for each in self._separations)
        return other not in self.joined and not any(pair & self.joined and pair & theirs for pair in pairs)

    async def store(self, other: str, agreed: Agreement, time: datetime | None) -> Link | None:
        """A new link, or a better one in place of one that was found before. By its `time`, a restart tells whether
        it is in the old coordinates."""
        old, known = self.own.get(other), self.transform(other)
        if not (agreed.differs_from(known, _LEAST_CHANGE_M) if old and known is not None else self.may_join(other)):
            return None
        link = Link(
            id=old.id if old else link_id(self._world, other),
            revision=old.revision if old else None,
            time=time,
            world=self._world,
            other=other,
            world_from_other=agreed.world_from_other,
            basis=agreed.votes[-1].basis,
            error_m=round(agreed.error_m, 4),
        )
        with suppress(Conflict, NotFound):
            await (self._memory.replace(link) if old else self._memory.insert(link))
            return link
        return None

    async def withdraw(self) -> None:
        for link in self.own.values():
            with suppress(Conflict, NotFound):
                await self._memory.remove(link.id, if_revision=link.revision)
