"""Candidates: proposals in, one lasting document for each untaught thing and place out."""

import asyncio
from collections import defaultdict
from contextlib import suppress

from activemem import Agent, Blob, Candidate, Conflict, Event, InputError, NotFound, Plane, Tuning, every, on
from activemem.pictures import decode_image
from activemem_agents.candidates.arrivals import Arrivals
from activemem_agents.candidates.forgotten import ForgottenThings
from activemem_agents.candidates.inventory import Changes, Inventory
from activemem_agents.candidates.ledger import Entry, Ledger
from activemem_agents.candidates.selection import select
from activemem_agents.candidates.settings import CandidateSettings
from activemem_agents.candidates.things import Thing
from activemem_schemas.kinds.cameras import LONGEST_LEAD
from activemem_schemas.kinds.candidates import CandidatePresence, LastSeen, Proposals
from activemem_schemas.kinds.exclusions import Exclusion
from activemem_schemas.moving import moved
from activemem_schemas.times import moment
from activemem_vision.arrays import Array
from activemem_vision.features.networks.hub import NetworkError
from activemem_vision.features.networks.meanings import CHECKPOINT, load_crop_encoder, meaning_of
from activemem_vision.places.measurements import Viewpoint
from activemem_vision.places.surfaces import lying_on, surface_of
from activemem_vision.recognition.proposal_table import read_table
from activemem_vision.slow_lane import SLOW_LANE

_ANNOUNCE_S = 3
_SETTLED_S = 4
_REPEAT_S = 7
"""With a keyframe's interval, it is under the time after which the ledger takes a thing to be out of sight."""


class Candidates(Agent):
    provides = (Candidate, CandidatePresence)

    def __init__(self, settings: Tuning[CandidateSettings | None] = None) -> None:
        self.settings = settings or CandidateSettings()

    async def start(self) -> None:
        self._inventories: dict[tuple[str, int], Inventory] = {}
        """By the networks' name and the embeddings' length, as only such descriptors can be compared."""
        self._removed: set[str] = set()
        """By this agent, which may yet hear of its own earlier writes to them."""
        self._ledger, self._forgotten = Ledger(self.settings), ForgottenThings()
        self._tables: dict[str, tuple[Blob, float, float]] = {}
        self._taken: dict[str, Proposals] = {}
        """The last of each camera."""
        self._arrivals = defaultdict[str, Arrivals](Arrivals)
        self._planes: dict[str, Plane] = {}
        await self.frames.adjustments.take()
        # Nothing waits for SigLIP's download. The search agent describes the crops that are stored meanwhile.
        loading = self.background(asyncio.to_thread(_load), counts_as_lag=False)
        if CHECKPOINT.is_cached():
            await loading

    async def stop(self) -> None:
        await self._write(everything=True)

    @on("/candidate | /exclusion | /plane", snapshot=True)
    async def follow(self, event: Event) -> None:
        """Users, teaching, erasure and time remove candidates, and other copies of this agent serve other cameras."""
        if event.gone:
            if self._planes.pop(event.id, None):
                await self._lay_elsewhere(event.id)
            self._forgotten.discard(event.id)
            self._removed.discard(event.id)
            if event.id in self._ledger.entries:
                self._forget(event.id)
        elif event.kind == Plane.KIND:
            await self._follow_map(plane := event.read(Plane))
            self._planes[event.id] = self.frames.adjustments.current(plane)
        elif event.kind == Exclusion.KIND:
            things = (each.thing for each in self._ledger.entries.values() if each.thing and each.revision)
            self._forgotten.add(event.read(Exclusion), things)
            if event.moved_from is None:
                await self._drop_unstored_crops()
        elif event.kind == Candidate.KIND and event.id not in self._removed:
            known = self._ledger.entries.get(event.id)
            if not known or (known.revision or 0) < (event.moved_from or event.revision or 0):
                await self._adopt(event.read(Candidate))

    @on("/adjustment", actions=["insert"])
    async def follow_adjustment(self, _: Event) -> None:
        await self._follow_map()
        await self._write()

    async def _follow_map(self, *news: Candidate | Plane | Proposals) -> None:
        for warp in await self.frames.adjustments.take(*news):
            self._planes = {id: moved(plane, warp) for id, plane in self._planes.items()}
            for inventory in self._inventories.values():
                self._ledger.correct(await asyncio.to_thread(inventory.adjust, warp))

    async def _lay_elsewhere(self, plane: str) -> None:
        """A plane goes when it proves to be a part of another, on which its things then lie."""
        surfaces, changes = [surface_of(each) for each in self._planes.values()], Changes()
        for thing in (each.thing for each in self._ledger.entries.values()):
            if not (thing and thing.plane == plane and thing.world and (fix := thing.fix)):
                continue
            if other := lying_on(surfaces, thing.world, fix.position, fix.size_m + fix.uncertainty_m):
                thing.plane = other
                changes.missed.add(thing)
        self._ledger.correct(changes)
        await self._write()

    @on("/view[not(@origin='track')]", actions=["insert"])
    async def note_teaching(self, _: Event) -> None:
        self._ledger.taught_at_s = self._now_s()

    async def _drop_unstored_crops(self) -> None:
        """They may show what has just been forgotten."""
        self._arrivals.clear()
        for inventory in self._inventories.values():
            inventory.drop_unconfirmed()
        for id, entry in list(self._ledger.behind.items()):
            if entry.has_new_crop:
                self._forget(id)
                with suppress(NotFound):
                    await self._adopt(await self.memory.get(id, Candidate))

    async def _adopt(self, stored: Candidate) -> None:
        await self._follow_map(stored)
        stored = self.frames.adjustments.current(stored)
        self._forget(stored.id)
        thing = None
        with suppress(InputError):
            thing = Thing.of(stored)
            self._inventory(thing.networks, thing.descriptors.embedding).add(thing)
            self._forgotten.note(thing)
        assert stored.stored
        spent_s = max(self.settings.keep_days * 86_400 - (stored.ttl_s or 0), 0) if stored.ttl_s else 0
        self._ledger.stored(stored, stored.revision, thing, stored.stored.timestamp() - spent_s)

    def _forget(self, id: str) -> None:
        self._ledger.discard(id)
        for inventory in self._inventories.values():
            inventory.discard(id)

    def _inventory(self, networks: str, embedding: Array) -> Inventory:
        if (key := (networks, embedding.shape[-1])) not in self._inventories:
            self._inventories[key] = Inventory(self.settings, networks)
        return self._inventories[key]

    @on("/proposals", actions=["insert"], latest=True, busy_share=0.1)
    async def see(self, event: Event) -> None:
        report = event.read(Proposals)
        self._taken[report.camera] = report
        frame = await self.frames.get(report.frame)
        if self._is_repeat(report) and not (frame and frame.last):
            return
        image, depth = await self.frames.image(frame), await self.frames.depth(frame)
        if frame is None or image is None:
            return
        try:
            proposals = read_table(table := await self.memory.read_array(report.table))
        except NotFound:
            return
        time_s = frame.time_s if frame.time_s < self._now_s() + LONGEST_LEAD.total_seconds() else self._now_s()
        await self._follow_map(report)
        placement = self.frames.adjustments.current(report.placement, time_s)
        viewpoint = Viewpoint(frame.camera, time_s, frame.width, frame.height, frame.intrinsics, placement)
        arrived = self._arrivals[frame.camera].among(proposals, image, time_s)
        selection = select(proposals, viewpoint.size, self.settings, arrived)
        image, selection = self._forgotten.hidden(frame.camera, image, selection)
        inventory, recognised = self._inventory(report.networks, table["embedding"]), [r.box for r in report.recognised]
        inventory.surfaces = [surface_of(each) for each in self._planes.values()]
        changes = await asyncio.to_thread(
            inventory.see, viewpoint, image, depth, selection, recognised, last=frame.last
        )
        self._ledger.note(changes, frame.camera, time_s, self._now_s())
        await self._write(everything=frame.last, at_least=1)

    def _is_repeat(self, report: Proposals) -> bool:
        """Recognition hands on the same table for as long as the picture stays the same. Then a few frames do."""
        table, since_s, taken_s = self._tables.get(report.camera, (None, 0, 0))
        since_s = since_s if table == report.table else report.time_s
        repeat = abs(report.time_s - since_s) > _SETTLED_S and abs(report.time_s - taken_s) < _REPEAT_S
        self._tables[report.camera] = report.table, since_s, taken_s if repeat else report.time_s
        return repeat

    @every(_ANNOUNCE_S)
    async def announce(self) -> None:
        await self._write()
        seen: dict[str, list[LastSeen]] = {}
        for id, entry in self._ledger.behind.items():
            if entry.thing and entry.revision:
                seen.setdefault(entry.camera, []).append(LastSeen(candidate=id, last_seen=moment(entry.thing.seen_s)))
        for camera, each in seen.items():
            await self.memory.insert(CandidatePresence(camera=camera, seen=each))

    def _now_s(self) -> float:
        return self.memory.now().timestamp()

    async def _write(self, *, everything: bool = False, at_least: int = 0) -> None:
        """Past `at_least` of what is due, a new crop gives way to a keyframe."""
        for id in self._ledger.to_remove(self._now_s()):
            await self._remove(id)
        awaited = False
        for number, entry in enumerate(self._ledger.to_write(self._now_s(), everything=everything)):
            can_wait = entry.has_new_crop and not everything and number >= at_least
            if not (can_wait and (awaited := awaited or await self._is_awaited())):
                await self._store(entry, hurry=everything)
        for id in self._ledger.to_evict(self._now_s()):
            await self._remove(id)

    async def _is_awaited(self) -> bool:
        """Whether a keyframe waits. Describing a room's crops takes seconds, in which a camera passes other things."""
        newer = ((each, self._taken.get(each.camera)) for each in await self.memory.find(Proposals, fleeting=True))
        return any(each.stored > last.stored for each, last in newer if last and last.stored and each.stored)

    async def _store(self, entry: Entry, *, hurry: bool) -> None:
        assert entry.thing
        ttl_s = self._ledger.ttl_s(entry, self._now_s())
        document = entry.thing.document().changed(ttl_s=ttl_s, revision=entry.revision)
        if not entry.revision and self._forgotten.holds(entry.thing.descriptors.embedding, document.site):
            return await self._remove(document.id)
        if (data := document.crop.data) and CHECKPOINT.is_cached():
            loop, lane = asyncio.get_running_loop(), None if hurry else SLOW_LANE
            document = document.changed(meaning=await loop.run_in_executor(lane, _meaning_of, document, data))
        try:
            written = await (self.memory.replace if entry.revision else self.memory.insert)(document)
        except (Conflict, NotFound):  # it has been changed or removed, and that event follows
            self._forget(document.id)
        else:
            entry.thing.release_crop(document.meaning)
            self._ledger.stored(document, written.revision, entry.thing, entry.seen_at_s)

    async def _remove(self, id: str) -> None:
        """While the thing stays in view it is known, and so does not come straight back."""
        entry = self._ledger.entries[id]
        self._ledger.discard(id)
        if entry.thing:
            self._inventory(entry.thing.networks, entry.thing.descriptors.embedding).pass_over(entry.thing)
        if entry.revision:
            with suppress(NotFound):
                await self.memory.remove(id)
                self._removed.add(id)


def _load() -> None:
    try:
        load_crop_encoder()
    except NetworkError as error:
        raise NetworkError(f"candidates are kept, but cannot be searched yet: {error}") from None


def _meaning_of(candidate: Candidate, jpeg: bytes) -> str:
    crop = decode_image(jpeg)
    return meaning_of(crop, candidate.box_in_crop(crop.shape[1], crop.shape[0]))
