"""Keeps the world and the memory in step, whichever of them changes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from activemem import (
    ActiveMemError,
    Anchor,
    Blob,
    Document,
    DocumentError,
    Episode,
    InputError,
    Memory,
    NotFound,
    Sighting,
    literal,
)
from activemem.pictures import decode_image
from activemem_agents.anchoring.backdrop import Backdrop
from activemem_agents.anchoring.glimpses import UNBOUNDED_PX, Look, Viewpoint
from activemem_agents.anchoring.ledger import Batch, Entry, Ledger
from activemem_agents.anchoring.records import revive
from activemem_agents.anchoring.things import Thing
from activemem_agents.anchoring.world import World
from activemem_schemas.document import parse_xml
from activemem_schemas.kinds.anchors import EpisodeType
from activemem_schemas.names import M

D = TypeVar("D", bound=Document)
_AT_ONCE = 200


class Store:
    def __init__(self, memory: Memory, world: World) -> None:
        self._memory, self._world = memory, world
        self.ledger = Ledger(world)
        self._in_doubt = False

    def revision_of(self, anchor: str) -> int | None:
        return next((each.anchor.revision for each in self.ledger.entries.values() if each.anchor.id == anchor), None)

    async def commit(self, batch: Batch) -> None:
        """If it fails, what it touched is read back, so that the belief never runs ahead of the memory."""
        transaction = self._memory.transaction()
        try:
            for document in batch.inserts:
                transaction.insert(await self._grounded(document) if isinstance(document, Sighting) else document)
            for document in batch.replaces:
                transaction.replace(document)
            for each in batch.removes:
                if each and await self._is_lasting(each):
                    transaction.remove(each)
            revisions = {written.id: written.revision for written in await transaction.commit()}
        except ActiveMemError:
            for thing in batch.touched:
                self._discard(thing)
            self._in_doubt = True
            await self.load()
            raise
        for thing in batch.touched:
            entry = self.ledger.entries[thing]
            entry.anchor = entry.anchor.changed(revision=revisions[entry.anchor.id])
        for anchor in batch.relabelled:
            await self._relabel((Episode, Sighting), f"@anchor={literal(anchor.id)}", anchor.label)

    async def announce(self, camera: str | None = None) -> None:
        """Publish each `last_seen` that is later than the stored one, without a lasting write."""
        async with self._memory.transaction() as transaction:
            for presence in self.ledger.presences():
                if camera in (None, presence.camera):
                    transaction.insert(presence)

    async def _grounded(self, sighting: Sighting) -> Sighting:
        """A hypothesis may name its frame as a source, or a model that is gone; a lasting document may not."""
        return sighting.changed(derived_from=tuple([s for s in sighting.derived_from if await self._is_lasting(s)]))

    async def _is_lasting(self, id: str) -> bool:
        try:
            return parse_xml(await self._memory.get_xml(id)).get(M + "revision") is not None
        except NotFound:
            return False

    async def ready(self) -> None:
        if self._in_doubt:
            await self.load()

    async def load(self) -> None:
        """Take up the anchors that are new or were changed by someone else, and let go of those that are gone."""
        stored = {}
        async for listed in self._memory.find_xml("/anchor", fleeting=False):
            with suppress(DocumentError):
                stored[listed.id] = Anchor.from_xml(listed.xml)
        for thing, entry in list(self.ledger.entries.items()):
            if entry.anchor.id in stored and stored[entry.anchor.id].revision == entry.anchor.revision:
                del stored[entry.anchor.id]
            else:
                self._discard(thing)
        for anchor in stored.values():
            await self._revive(anchor)
        things = {entry.anchor.id: thing for thing, entry in self.ledger.entries.items()}
        for thing, entry in self.ledger.entries.items():
            if thing.history is None:
                thing.maybe = things.get(entry.anchor.maybe or "")
            thing.cover = thing.cover or things.get(entry.anchor.cover or "")
        self._in_doubt = False

    def _discard(self, thing: Thing) -> None:
        del self.ledger.entries[thing]
        for each in [thing, *(other for other in self._world.things if other.look_alike_of is thing)]:
            self._world.drop(each)

    async def _revive(self, anchor: Anchor) -> None:
        episode = await self._get(anchor.episode, Episode)
        sighting = await self._get(next(iter(anchor.derived_from), None), Sighting) or Sighting(
            time=anchor.last_seen, label=anchor.label, camera=anchor.camera, box=anchor.box, score=1
        )
        picture = image = None
        with suppress(NotFound, InputError):
            if sighting.image:
                picture = Blob.of(data := await self._memory.read(sighting.image))
                image = decode_image(data)
        viewpoint = Viewpoint(
            sighting.camera,
            sighting.time_s,
            sighting.width or UNBOUNDED_PX,
            sighting.height or UNBOUNDED_PX,
            sighting.intrinsics,
            sighting.placement,
            picture,
            None if image is None else Backdrop(image, [sighting.box]),
            sighting.framing,
        )
        history: EpisodeType | None = episode.type if episode and episode.type != "removed" else "moved"
        history = "removed" if anchor.state == "removed" else None if anchor.maybe else history
        thing = revive(anchor, history, Look(viewpoint, image), sighting.derived_from, self._world)
        self.ledger.entries[thing] = Entry(anchor, sighting, episode)

    async def _get(self, id: str | None, kind: type[D]) -> D | None:
        with suppress(NotFound, DocumentError):
            return await self._memory.get(id, kind) if id else None
        return None

    # What users ask for

    async def rename(self, old: str, label: str) -> None:
        for thing in [thing for thing in self._world.things if thing.label == old and not thing.told]:
            self._world.drop(thing)
        await self._relabel((Sighting, Episode, Anchor), f"@label={literal(old)}", label)
        await self.load()

    async def _relabel(self, kinds: Sequence[type[Document]], where: str, label: str) -> None:
        for kind in kinds:
            documents = await self._memory.find(kind, f"{where} and @label!={literal(label)}", fleeting=False)
            for start in range(0, len(documents), _AT_ONCE):
                async with self._memory.transaction() as transaction:
                    for document in documents[start : start + _AT_ONCE]:
                        transaction.replace(document.changed(label=label))

    async def disown(self, anchor_id: str) -> None:
        """The anchor's present stay was a mistake. If it had an earlier one, it goes back to that."""
        anchor = await self._get(anchor_id, Anchor)
        if anchor is None:
            return
        its_own = f"@label={literal(anchor.label)} and @anchor={literal(anchor_id)}"
        episodes = sorted(await self._memory.find(Episode, its_own), key=lambda episode: episode.time_s)
        last = next((each for each in reversed(episodes) if each.type != "removed"), None)
        kept = [each for each in episodes if last and each.time_s < last.time_s]
        needed = {source for each in kept for source in each.derived_from}
        async with self._memory.transaction() as transaction:
            if kept and last and (site := last.origin):
                needed.add(last.derived_from[0])
                transaction.replace(
                    anchor.changed(
                        **site.model_dump(exclude={"seen"}),
                        state="removed" if kept[-1].type == "removed" else "present",
                        time=kept[-1].time,
                        last_seen=site.seen or kept[-1].time,
                        episode=kept[-1].id,
                        cover=None,
                        image=last.before,
                        derived_from=last.derived_from[:1],
                    )
                )
            else:
                transaction.remove(anchor_id)
            sightings = [each for each in await self._memory.find(Sighting, its_own) if each.id not in needed]
            for document in (*episodes[len(kept) :], *sightings):
                transaction.remove(document.id)
        await self.load()
