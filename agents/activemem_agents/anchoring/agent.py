"""Anchoring: hypotheses in, anchors and episodes out."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import TypeVar

from activemem import ActiveMemError, Agent, Event, Hypothesis, Observation, Plane, Tuning, View, every, on
from activemem_agents.anchoring import corrections, recall, reconciling
from activemem_agents.anchoring.backfill import Backfill
from activemem_agents.anchoring.clocks import SLACK, Clocks
from activemem_agents.anchoring.restarts import Restarts
from activemem_agents.anchoring.searches import Search, load_search
from activemem_agents.anchoring.settings import AnchoringSettings
from activemem_agents.anchoring.store import Adjusted, AnchorStore
from activemem_agents.anchoring.world import World
from activemem_schemas.kinds.anchors import Anchor, Episode, Presence, Sighting, Withdrawal
from activemem_schemas.kinds.cameras import LONGEST_LEAD
from activemem_schemas.kinds.maps import WorldMap
from activemem_schemas.kinds.recollections import Recollection
from activemem_schemas.kinds.scenes import Scene
from activemem_schemas.kinds.worlds import Adjustment, Link
from activemem_schemas.times import moment
from activemem_schemas.warps import Warp
from activemem_vision.places.surfaces import surface_of

T = TypeVar("T")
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
        self._planes: dict[str, Plane] = {}
        self._links: dict[str, Link] = {}
        self._scenes: dict[str, Scene] = {}
        self._pending: dict[tuple[str, str], list[Hypothesis]] = {}
        self._observers: set[str] = set()
        self._heard_at: dict[str, float] = {}
        self._knows_planes = False
        self._clocks = Clocks()
        self._backfills: dict[str, Backfill] = {}
        self._turn = asyncio.Lock()
        self._unreconciled: deque[Warp] = deque()
        self._restarts = Restarts(self._world, await self._store.find(Adjustment, "@cause='restart'"))
        self._store.on_adjustment = self._follow
        await self._store.follow()
        self._first_revision = self.memory.map_revision or 0
        await self._store.load()
        await _again_if_adjusted(lambda: self._redate(self._labels_after(self.memory.now() + LONGEST_LEAD)))

    async def stop(self) -> None:
        async with self._turn:
            for camera in self._heard_at:
                await self._go_through(self._restarts.conclude(camera))
            await self._write_all()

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
        assert report.time and report.stored
        async with self._turn:
            self._heard_at[report.camera] = time.monotonic()
            labels = {self._store.label_now(label, report.stored) for label in sought}
            if not found and not any(belief.label in labels for belief in self._world.beliefs):
                return
            await self._store.ready()
            search = await load_search(self.frames, report, found, sought)
            search = search.seen_from(replace(search.viewpoint, links=self._world.links))
            live, named = report.stored - report.time <= _LIVE, self._renamed(search)
            past = await _again_if_adjusted(lambda: self._labels_in_the_past(named, live=live))
            await self._go_through(self._restarts.see(replace(named, past=past), live=live))

    def _renamed(self, search: Search) -> Search:
        now = partial(self._store.label_now, stored=search.stored)
        detections = [replace(each, label=now(each.label)) for each in search.detections]
        sought, past = set(map(now, search.sought)), set(map(now, search.past))
        return replace(search, detections=detections, sought=sought, past=past, stored=self.memory.now())

    async def _go_through(self, released: Iterable[Search | Adjustment]) -> None:
        for each in released:
            if isinstance(each, Adjustment):
                await self._store.write(exact=True)
                await self.memory.adjust(each)
                await self._store.follow()
                self.log.info("the odometry of the world %s has restarted, and its positions have followed", each.world)
            else:
                await self._anchor(self._renamed(each))

    async def _anchor(self, search: Search) -> None:
        await self._store.follow(search.viewpoint.placement)
        await self._reconcile()
        await _again_if_adjusted(lambda: self._backfill(self._current(search)))
        search = self._current(search)
        current = [each for each in search.detections if each.label not in search.past]
        changes = self._world.see(search.frame, current, set(search.sought) - set(search.past))
        now_s, last = search.viewpoint.time_s, search.frame.last
        await self._store.commit(self._store.cache.update(changes, now_s=now_s, exact=last))
        await self._store.announce(search.viewpoint.camera)

    def _current(self, search: Search) -> Search:
        """A pose may have been on its way when its map was adjusted."""
        return search.placed(self.frames.adjustments.current(search.viewpoint.placement, search.viewpoint.time_s))

    def _follow(self, warp: Warp) -> None:
        self._unreconciled.append(warp)
        self._lay_surfaces()
        self._lay_links()
        self._restarts.follow(warp)
        for backfill in self._backfills.values():
            backfill.move(warp)

    async def _reconcile(self) -> None:
        """Before the next frame, which would find only one of two anchors that now coincide."""
        while self._unreconciled:
            warp = self._unreconciled.popleft()
            await self._store.write(exact=True)
            await _again_if_adjusted(partial(reconciling.after_adjustment, self._store, warp, self._world.links))

    async def _unite_across_links(self) -> None:
        if self._world.links:
            await self._store.write(exact=True)
            await _again_if_adjusted(partial(reconciling.across_links, self._store, self._world.links))

    def _labels_after(self, time: datetime, camera: str | None = None) -> set[str]:
        """Of the objects of which something later is known, from any camera or from that one."""
        later = (belief for belief in self._world.beliefs if belief.newest_s > time.timestamp())
        return {belief.label for belief in later if camera in (None, belief.place.latest.viewpoint.camera)}

    async def _labels_in_the_past(self, search: Search, *, live: bool) -> set[str]:
        """A recording can be older than what is known. A live frame cannot: then what is known has a wrong time."""
        camera, time = search.viewpoint.camera, moment(search.viewpoint.time_s)
        if not live:
            return self._labels_after(time + SLACK)
        limit, found = max(time, self.memory.now()) + SLACK, {each.label for each in search.detections}
        await self._redate((self._labels_after(limit) & found) | self._labels_after(limit, camera), camera)
        return set()

    async def _redate(self, labels: Collection[str], witness: str | None = None) -> None:
        for label in labels:
            await self._store.write(exact=True)
            for camera in {anchor.camera for anchor in self._store.anchors_of(label)} - {witness}:
                self._clocks.set_back(camera)
            if await self._store.redate(label):
                self.log.info("times that lay in the future were set back to when they were stored")

    async def _backfill(self, search: Search) -> None:
        detections = [each for each in search.detections if each.label in search.past]
        camera, sought = search.viewpoint.camera, set(search.past) & set(search.sought)
        backfill = self._backfills.get(camera)
        if backfill and not ((detections or sought) and backfill.leads_to(search.viewpoint.time_s)):
            await self._finish(camera)
        if detections or sought:
            if camera not in self._backfills:
                self._backfills[camera] = Backfill(self.memory, self._store, self._world)
            try:
                await self._backfills[camera].see(search.frame, detections, sought)
            except ActiveMemError:
                del self._backfills[camera]
                raise
            if search.frame.last:
                await self._finish(camera)

    async def _finish(self, camera: str) -> None:
        try:
            await _again_if_adjusted(self._backfills[camera].finish)
        finally:
            del self._backfills[camera]
        await self._unite_across_links()

    async def _write_all(self) -> None:
        for camera in list(self._backfills):
            await self._finish(camera)
        await self._store.write(exact=True)

    @every(_IDLE_S / 5)
    async def place(self) -> None:
        async with self._turn:
            for camera in [each for each, at in self._heard_at.items() if time.monotonic() - at > _IDLE_S]:
                del self._heard_at[camera]
                await self._go_through(self._restarts.conclude(camera))
                if not self._heard_at:
                    self._world.stop_watching()
                    await self._write_all()
            # A presence would expire before the write that it stands in for.
            await self._store.announce()

    @on("/plane | /scene | /link", snapshot=True)
    async def follow_places(self, event: Event) -> None:
        async with self._turn:
            was_link = event.id in self._links
            for known in (self._planes, self._scenes, self._links):
                known.pop(event.id, None)
            if event.kind == Plane.KIND and not event.gone:
                await self._store.follow()
                self._planes[event.id] = event.read(Plane)
            elif event.kind == Scene.KIND and not event.gone:
                self._scenes[event.id] = event.read(Scene)
            elif event.kind == Link.KIND and not event.gone:
                await self._store.follow()
                self._links[event.id] = event.read(Link)
            self._lay_surfaces()
            self._world.contexts = {each.plane or each.camera or "": each.rerate for each in self._scenes.values()}
            self._knows_planes |= event.action == "synced"
            if was_link or event.kind == Link.KIND or event.action == "synced":
                self._lay_links()
                if self._knows_planes:
                    await self._unite_across_links()
            if self._knows_planes and event.kind != Scene.KIND:
                await self._store.write()

    @on("/map[not(@scale='poses')]", snapshot=True)
    async def follow_maps(self, event: Event) -> None:
        if event.gone:
            self._restarts.mapped.pop(event.id, None)
        elif event.kind == WorldMap.KIND:
            self._restarts.mapped[event.id] = event.read(WorldMap).world

    def _lay_links(self) -> None:
        self._world.links.update(map(self.frames.adjustments.current, self._links.values()))

    def _lay_surfaces(self) -> None:
        self._world.surfaces = [surface_of(self.frames.adjustments.current(each)) for each in self._planes.values()]

    @on("/anchor")
    async def follow_others(self, event: Event) -> None:
        """Users edit anchors, and rename and forget objects, and other copies of this agent serve other cameras."""
        async with self._turn:
            if event.gone and event.xml is None:
                self._restarts.forget_pictures()
            if self._store.is_news(event):
                await self._store.load()

    @on("/correction[@anchor] | /recollection[@pending='true'] | /view | /adjustment", resume=True)
    async def obey(self, event: Event) -> None:
        if event.kind == View.KIND and not (event.action == "remove" and event.xml):  # erasing leaves no XML
            if event.action == "remove":
                async with self._turn:
                    self._restarts.forget_pictures()
            return
        if event.kind in (Recollection.KIND, Adjustment.KIND) and event.gone:
            return
        async with self._turn:
            if event.kind == Adjustment.KIND:
                await self._store.follow()
                if (event.revision or 0) <= self._first_revision:  # it was made while this agent was down
                    self._unreconciled.append(Warp.of(event.read(Adjustment)))
                await self._reconcile()
                return
            await self._write_all()
            await _again_if_adjusted(partial(self._obey, event))

    async def _obey(self, event: Event) -> None:
        if event.kind == Recollection.KIND:
            await recall.take_in(self._store, self.settings, event.id)
            await self._unite_across_links()
        elif event.kind == View.KIND:
            await recall.take_back(self._store, event.read(View).label)
        elif event.action == "insert":
            await corrections.withdraw(self._store, event.id)
        elif event.action == "remove":
            await corrections.restore(self._store, event.id, erased=event.xml is None)


async def _again_if_adjusted(work: Callable[[], Awaitable[T]]) -> T:
    while True:
        with suppress(Adjusted):
            return await work()
