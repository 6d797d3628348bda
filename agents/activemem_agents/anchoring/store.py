"""Keeps the world and the memory in step, whichever of them changes."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TypeVar

from activemem import (
    ActiveMemError,
    Anchor,
    Conflict,
    Document,
    DocumentError,
    Episode,
    Event,
    FrameInput,
    InputError,
    Memory,
    NotFound,
    Placement,
    Sighting,
    literal,
)
from activemem_agents.anchoring.beliefs import Belief
from activemem_agents.anchoring.clocks import redated
from activemem_agents.anchoring.records import revive
from activemem_agents.anchoring.timeline import Timeline
from activemem_agents.anchoring.world import World
from activemem_agents.anchoring.write_cache import CachedAnchor, WriteBatch, WriteCache, is_only_relabelled
from activemem_schemas.document import parse_xml
from activemem_schemas.kinds.anchors import EpisodeType, Withdrawal
from activemem_schemas.kinds.recollections import Recollection
from activemem_schemas.names import M
from activemem_schemas.warps import Warp
from activemem_vision.places.camera_motion import Background
from activemem_vision.places.measurements import UNBOUNDED_PX, SearchedFrame, Viewpoint

D = TypeVar("D", bound=Document)
_AT_ONCE = 200


class Adjusted(Exception):
    """A world was adjusted while documents were being read, so they may be in two frames. Begin the work again."""


class AnchorStore:
    def __init__(self, memory: Memory, frames: FrameInput, world: World) -> None:
        self.memory, self.frames, self._world = memory, frames, world
        self.cache = WriteCache(world)
        self._in_doubt = False
        self._renames: deque[tuple[str, str, datetime]] = deque(maxlen=_AT_ONCE)
        self.on_adjustment: Callable[[Warp], None] = lambda _: None

    @property
    def anchors(self) -> list[Anchor]:
        return [entry.anchor for entry in self.cache.entries.values()]

    async def follow(self, *placements: Placement | None) -> bool:
        """Bring all that is held through new adjustments, or only as far as these placements need it."""
        warps = await self.frames.adjustments.take(*placements)
        for warp in warps:
            self.cache.move(warp)
            self.on_adjustment(warp)
        return bool(warps)

    async def check_frame(self) -> None:
        """Call it after reading positions, and before using them."""
        if await self.follow():
            raise Adjusted

    def is_news(self, event: Event) -> bool:
        """Of an anchor. One of its own writes is news if the server has given it the label that the object has now."""
        known = next((each.anchor for each in self.cache.entries.values() if each.anchor.id == event.id), None)
        if known is None or event.gone or not event.xml:
            return (known is not None) == event.gone
        relabelled = parse_xml(event.xml).get("label") != known.label
        return (event.revision or 0, relabelled) > (known.revision or 0, False)

    def label_now(self, label: str, stored: datetime | None) -> str:
        """For a report that was on its way when its object was renamed."""
        for old, new, noticed in self._renames:
            if old == label and stored and stored < noticed:
                label = new
        return label

    def _follow_rename(self, belief: Belief, stored: Anchor) -> None:
        self._renames.append((self.cache.entries[belief].anchor.label, stored.label, self.memory.now()))
        self.cache.relabel(belief, stored)

    def anchors_of(self, label: str) -> list[Anchor]:
        return [anchor for anchor in self.anchors if anchor.label == label]

    async def write(self, *, exact: bool = False) -> None:
        await self.commit(self.cache.update(exact=exact))

    async def commit(self, batch: WriteBatch) -> None:
        """If it fails, what it touched is read back, so that the belief never runs ahead of the memory."""
        try:
            revisions = await self._send(batch)
        except ActiveMemError:
            for belief in batch.touched:
                self._discard(belief)
            self._in_doubt = True
            await self.load()
            raise
        for belief in batch.touched:
            entry = self.cache.entries[belief]
            entry.anchor = entry.anchor.changed(revision=revisions[entry.anchor.id])
        for anchor in batch.relabelled:
            await self._relabel((Episode, Sighting, Withdrawal), f"@anchor={literal(anchor.id)}", anchor.label)

    async def _send(self, batch: WriteBatch) -> dict[str, int | None]:
        """A rename does not cost the batch: it is sent again, for the anchors as they are called now."""
        transaction = self.memory.transaction()
        for document in batch.inserts:
            transaction.insert(await self._grounded(document) if isinstance(document, Sighting) else document)
        anchors = {each.anchor.id: each.anchor for each in map(self.cache.entries.__getitem__, batch.touched)}
        for document in batch.replaces:
            transaction.replace(anchors.get(document.id, document))
        removes = list(batch.removes)
        for its_own in (f"@anchor={literal(each.id)}" for each in batch.recalled_in_error):
            removes += [each.id for kind in (Episode, Sighting) for each in await self.find(kind, its_own)]
        for each in dict.fromkeys(removes):
            if each and await self._is_lasting(each):
                transaction.remove(each)
        try:
            return {written.id: written.revision for written in await transaction.commit()}
        except Conflict:
            stored = {belief: await self.get(self.cache.entries[belief].anchor.id, Anchor) for belief in batch.touched}
            renamed = {belief: each for belief, each in stored.items() if each and each.label != belief.label}
            if batch.relabelled or not renamed:
                raise
        for belief, anchor in renamed.items():
            self._follow_rename(belief, anchor)
        return await self._send(batch)

    async def rewrite(
        self, before: Iterable[Document], after: Iterable[Document], revisions: Mapping[str, int | None] | None = None
    ) -> None:
        """Turn stored documents into others, in one transaction. Any change to an anchor's past renews the anchor.

        It fails if an anchor or a recollection has changed since it was read, or since its revision in `revisions`.
        With those, the caller has already seen to it that its documents follow adjustments.
        """
        if revisions is None:
            await self.check_frame()
        old, new = ({each.id: each for each in documents} for documents in (before, after))
        changed = {id for id in old.keys() | new.keys() if old.get(id) != new.get(id)}
        changed |= {each.anchor for id in changed if isinstance(each := new.get(id) or old[id], Episode)}
        async with self.memory.transaction() as transaction:
            for id, document in ((id, each) for id, each in new.items() if id in changed):
                document = await self._grounded(document, new.keys() - old.keys())
                if id in old:
                    guarded = isinstance(document, Anchor | Recollection)
                    revision = (revisions or {}).get(id, old[id].revision) if guarded else None
                    transaction.replace(document.changed(revision=revision))
                else:
                    transaction.insert(document)
            for id in old.keys() - new.keys():
                if await self._is_lasting(id):
                    transaction.remove(id)
        await self.load()

    async def announce(self, camera: str | None = None) -> None:
        """Publish each `last_seen` that is later than the stored one, without a lasting write."""
        async with self.memory.transaction() as transaction:
            for presence in self.cache.presences():
                if camera in (None, presence.camera):
                    transaction.insert(presence)

    async def _grounded(self, document: D, coming: Collection[str] = ()) -> D:
        """A hypothesis may name its frame as a source, or a model that is gone; a lasting document may not."""
        sources = [each for each in document.derived_from if each in coming or await self._is_lasting(each)]
        return document.changed(derived_from=tuple(sources))

    async def _is_lasting(self, id: str) -> bool:
        try:
            return parse_xml(await self.memory.get_xml(id)).get(M + "revision") is not None
        except NotFound:
            return False

    async def ready(self) -> None:
        if self._in_doubt:
            await self.load()

    async def load(self) -> None:
        """Take up the anchors that are new or were changed by someone else, and let go of those that are gone."""
        await self.follow()
        revived = await self._load()
        while await self.follow():
            # What was read meanwhile may have been moved twice.
            for belief in [belief for belief, entry in self.cache.entries.items() if entry.anchor.id in revived]:
                self._discard(belief)
            revived = await self._load()
        self._in_doubt = False

    async def _load(self) -> Collection[str]:
        stored, written = {}, {}
        async for listed in self.memory.find_xml(Anchor.xpath(), fleeting=False):
            with suppress(DocumentError):
                stored[listed.id] = Anchor.from_xml(listed.xml)
                written[listed.id] = int(parse_xml(listed.xml).get(M + "moved-from") or 0)
        for belief, entry in list(self.cache.entries.items()):
            anchor = stored.get(entry.anchor.id)
            if anchor and 0 < written[anchor.id] <= (entry.anchor.revision or 0):  # only adjustments have changed it
                entry.anchor = entry.anchor.changed(revision=anchor.revision)
            if anchor and is_only_relabelled(entry.anchor, anchor):
                self._follow_rename(belief, anchor)
            if anchor and anchor.revision == entry.anchor.revision:
                del stored[entry.anchor.id]
            else:
                self._discard(belief)
        for anchor in stored.values():
            await self.revive(anchor)
        beliefs = {entry.anchor.id: belief for belief, entry in self.cache.entries.items()}
        for belief, entry in self.cache.entries.items():
            if belief.history is None:
                belief.maybe = beliefs.get(entry.anchor.maybe or "")
            belief.cover = belief.cover or beliefs.get(entry.anchor.cover or "")
        return stored.keys()

    def let_go(self, label: str, *, anchors: bool) -> None:
        """Of a label's anchors, or else of its candidates. The memory keeps what it has."""
        for belief in [each for each in self._world.beliefs if each.label == label and each.is_anchor == anchors]:
            self.cache.entries.pop(belief, None)
            self._world.drop(belief)

    def _discard(self, belief: Belief) -> None:
        del self.cache.entries[belief]
        for each in [belief, *(other for other in self._world.beliefs if other.look_alike_of is belief)]:
            self._world.drop(each)

    async def revive(self, anchor: Anchor) -> None:
        episode = await self.get(anchor.episode, Episode)
        sighting = await self.get(next(iter(anchor.derived_from), None), Sighting) or Sighting(
            time=anchor.last_seen, label=anchor.label, camera=anchor.camera, box=anchor.box, score=1
        )
        picture, image = await self.frames.keep(sighting.image), None
        with suppress(InputError):
            image = await self.frames.image(picture)
        crop_box = sighting.recalled.crop_box if sighting.recalled else None
        viewpoint = Viewpoint(
            sighting.camera,
            sighting.time_s,
            sighting.width or UNBOUNDED_PX,
            sighting.height or UNBOUNDED_PX,
            sighting.intrinsics,
            sighting.placement,
            picture,
            None if image is None else Background(image, [sighting.box], crop_box),
            sighting.framing,
        )
        history: EpisodeType | None = episode.type if episode and episode.type != "removed" else "moved"
        history = "removed" if anchor.state == "removed" else None if anchor.maybe else history
        belief = revive(anchor, history, SearchedFrame(viewpoint, image), sighting.derived_from, self._world)
        belief.recalled = sighting.recalled is not None
        self.cache.entries[belief] = CachedAnchor(anchor, sighting, episode)

    async def get(self, id: str | None, kind: type[D]) -> D | None:
        with suppress(NotFound, DocumentError):
            return await self.memory.get(id, kind) if id else None
        return None

    async def find(self, kind: type[D], where: str = "true()") -> list[D]:
        """One that its XSD lets through but that means nothing is passed over."""
        found = []
        async for listed in self.memory.find_xml(f"{kind.xpath()}[{where}]", fleeting=False):
            with suppress(DocumentError):
                found.append(kind.from_xml(listed.xml))
        return found

    async def timeline(self, anchor: Anchor) -> Timeline:
        its_own = f"@label={literal(anchor.label)} and @anchor={literal(anchor.id)}"
        episodes = await self.find(Episode, its_own)
        await self.check_frame()
        return Timeline(anchor, episodes)

    async def redate(self, label: str) -> bool:
        """Whether a document changed. The anchors come last, so that an attempt that is cut short is made again."""
        named = f"@label={literal(label)}"
        stored = [each for kind in (Sighting, Episode, Anchor) for each in await self.find(kind, named)]
        await self.check_frame()
        now = self.memory.now()
        pairs = zip(stored, redated(stored, now), strict=True)
        await self._replace(changed := [new for old, new in pairs if new != old])
        self.let_go(label, anchors=False)
        await self.load()
        for belief in (belief for belief in self._world.beliefs if belief.label == label):
            belief.rested = True  # however short its stay has become
            belief.empty_times = [time_s for time_s in belief.empty_times if time_s <= now.timestamp()]
        return bool(changed)

    async def _relabel(self, kinds: Sequence[type[Document]], where: str, label: str) -> None:
        for kind in kinds:
            documents = await self.find(kind, f"{where} and @label!={literal(label)}")
            await self.follow()
            await self._replace([self.frames.adjustments.current(each).changed(label=label) for each in documents])

    async def _replace(self, documents: Sequence[Document]) -> None:
        for start in range(0, len(documents), _AT_ONCE):
            async with self.memory.transaction() as transaction:
                for document in documents[start : start + _AT_ONCE]:
                    transaction.replace(document)
