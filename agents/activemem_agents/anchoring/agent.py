"""Anchoring: hypotheses in, anchors and episodes out."""

import asyncio
import time
from collections.abc import Collection
from datetime import datetime, timedelta

from activemem import Agent, Event, Hypothesis, Observation, Plane, Tuning, View, every, on
from activemem_agents.anchoring import corrections, recall
from activemem_agents.anchoring.backfill import Backfill
from activemem_agents.anchoring.clocks import SLACK, Clocks
from activemem_agents.anchoring.frames import load_searched_frame
from activemem_agents.anchoring.settings import AnchoringSettings
from activemem_agents.anchoring.store import AnchorStore
from activemem_agents.anchoring.world import World
from activemem_schemas.kinds.anchors import Anchor, Episode, Presence, Sighting, Withdrawal
from activemem_schemas.kinds.cameras import LONGEST_LEAD
from activemem_schemas.kinds.recollections import Recollection
from activemem_schemas.kinds.scenes import Scene
from activemem_vision.places.measurements import Detection, SearchedFrame
from activemem_vision.places.surfaces import SupportPlane, surface_of

_GATHER_S = 0.2
"""How long a frame's hypotheses are collected from a detector that sends no observation to close them."""
_IDLE_S = 10
"""With no search for this long, the cameras have stopped, and every `last_seen` is brought up to date."""
_LIVE = timedelta(seconds=15)
"""A frame that is older than this when its search arrives comes from a recording."""


class Anchoring(Agent):
    provides = (Anchor, Episode, Sighting, Presence, Withdrawal)

    def __init__(self, settings: Tuning[AnchoringSettings | None] = None) -> None:
        self.settings = settings or AnchoringSettings()

    async def start(self) -> None:
        self._world = World(self.settings)
        self._store = AnchorStore(self.memory, self.frames, self._world)
        self._surfaces: dict[str, SupportPlane] = {}
        self._scenes: dict[str, Scene] = {}
        self._pending: dict[tuple[str, str], list[Hypothesis]] = {}
        self._observers: set[str] = set()
        self._searched_at: float | None = None
        self._knows_planes = False
        self._clocks = Clocks()
        self._backfills: dict[str, Backfill] = {}
        self._turn = asyncio.Lock()
        await self._store.load()
        await self._redate(self._labels_after(self.memory.now() + LONGEST_LEAD))

    async def stop(self) -> None:
        await self._write(exact=True)

    @on("/hypothesis | /observation")
    async def see(self, event: Event) -> None:
        if event.action != "insert":
            return
        report: Hypothesis | Observation = event.document
        if report.time and report.stored:
            report = report.changed(time=self._clocks.corrected(report.camera, report.time, report.stored))
        key = report.source, report.frame
        if isinstance(report, Observation):
            self._observers.add(report.source)
            await self._take_in(report, self._pending.pop(key, []), [each.label for each in report.sought])
        elif report.state != "visible":
            return
        elif report.track and report.carried:
            self._world.tracks.add(report.camera, report.label, report.time_s, report.track, report.box)
        else:
            if key not in self._pending:
                observes = report.source in self._observers
                self.background(self._gather(key, _IDLE_S if observes else _GATHER_S), counts_as_lag=not observes)
            self._pending.setdefault(key, []).append(report)

    async def _gather(self, key: tuple[str, str], wait_s: float) -> None:
        await asyncio.sleep(wait_s)
        if hypotheses := self._pending.pop(key, None):
            self._observers.discard(key[0])
            await self._take_in(hypotheses[0], hypotheses, ())

    async def _take_in(
        self, report: Observation | Hypothesis, found: list[Hypothesis], sought: Collection[str]
    ) -> None:
        async with self._turn:
            self._searched_at = time.monotonic()
            found = [each.changed(label=self._store.label_now(each.label, report.stored)) for each in found]
            sought = [self._store.label_now(label, report.stored) for label in sought]
            if not found and not any(belief.label in sought for belief in self._world.beliefs):
                return
            await self._store.ready()
            searched = await load_searched_frame(self.frames, report, [each.box for each in found])
            detections = [Detection(h.label, h.box, h.score, h.track, h.position, h.derived_from) for h in found]
            past = await self._labels_in_the_past(report, {each.label for each in detections})
            await self._backfill(searched, [each for each in detections if each.label in past], past & set(sought))
            current = [each for each in detections if each.label not in past]
            changes = self._world.see(searched, current, set(sought) - past)
            await self._store.commit(self._store.cache.update(changes, now_s=report.time_s, exact=searched.last))
            await self._store.announce(report.camera)

    def _labels_after(self, time: datetime, camera: str | None = None) -> set[str]:
        """Of the objects of which something later is known, from any camera or from that one."""
        later = (belief for belief in self._world.beliefs if belief.newest_s > time.timestamp())
        return {belief.label for belief in later if camera in (None, belief.place.latest.viewpoint.camera)}

    async def _labels_in_the_past(self, report: Observation | Hypothesis, found: set[str]) -> set[str]:
        """A recording can be older than what is known. A live frame cannot: then what is known has a wrong time."""
        assert report.time and report.stored
        if report.stored - report.time > _LIVE:
            return self._labels_after(report.time + SLACK)
        limit = max(report.time, self.memory.now()) + SLACK
        contradicted = (self._labels_after(limit) & found) | self._labels_after(limit, report.camera)
        await self._redate(contradicted, report.camera)
        return set()

    async def _redate(self, labels: Collection[str], witness: str | None = None) -> None:
        for label in labels:
            await self._store.write(exact=True)
            for camera in {anchor.camera for anchor in self._store.anchors_of(label)} - {witness}:
                self._clocks.set_back(camera)
            if await self._store.redate(label):
                self.log.info("times that lay in the future were set back to when they were stored")

    async def _backfill(self, searched: SearchedFrame, detections: list[Detection], sought: set[str]) -> None:
        camera = searched.viewpoint.camera
        backfill = self._backfills.pop(camera, None)
        if backfill and not ((detections or sought) and backfill.leads_to(searched.viewpoint.time_s)):
            await backfill.finish()
            backfill = None
        if detections or sought:
            backfill = backfill or Backfill(self.memory, self._store, self._world)
            await backfill.see(searched, detections, sought)
            if searched.last:
                await backfill.finish()
            else:
                self._backfills[camera] = backfill

    async def _write(self, *, exact: bool = False) -> None:
        async with self._turn:
            await (self._write_all() if exact else self._store.write())

    async def _write_all(self) -> None:
        while self._backfills:
            await self._backfills.popitem()[1].finish()
        await self._store.write(exact=True)

    @every(_IDLE_S / 5)
    async def place(self) -> None:
        if self._searched_at is not None and time.monotonic() - self._searched_at > _IDLE_S:
            self._searched_at = None
            self._world.stop_watching()
            await self._write(exact=True)
        # A presence would expire before the write that it stands in for.
        async with self._turn:
            await self._store.announce()

    @on("/plane | /scene", snapshot=True)
    async def follow_places(self, event: Event) -> None:
        if event.gone:
            self._surfaces.pop(event.id, None)
            self._scenes.pop(event.id, None)
        elif event.kind == Plane.KIND:
            self._surfaces[event.id] = surface_of(event.read(Plane))
        elif event.kind == Scene.KIND:
            self._scenes[event.id] = event.read(Scene)
        self._world.surfaces = list(self._surfaces.values())
        self._world.contexts = {scene.plane or scene.camera or "": scene.rerate for scene in self._scenes.values()}
        self._knows_planes |= event.action == "synced"
        if self._knows_planes and event.kind != Scene.KIND:
            await self._write()

    @on("/anchor")
    async def follow_others(self, event: Event) -> None:
        """Users edit anchors, and rename and forget objects, and other copies of this agent serve other cameras."""
        async with self._turn:
            if self._store.is_news(event):
                await self._store.load()

    @on("/correction[@anchor] | /recollection[@pending='true'] | /view", resume=True)
    async def obey(self, event: Event) -> None:
        if event.kind == View.KIND and not (event.action == "remove" and event.xml):  # erasing leaves no XML
            return
        if event.kind == Recollection.KIND and event.gone:
            return
        async with self._turn:
            await self._write_all()
            if event.kind == Recollection.KIND:
                await recall.take_in(self._store, self.settings, event.id)
            elif event.kind == View.KIND:
                await recall.take_back(self._store, event.read(View).label)
            elif event.action == "insert":
                await corrections.withdraw(self._store, event.id)
            elif event.action == "remove":
                await corrections.restore(self._store, event.id, erased=event.xml is None)
