"""Puts footage that is older than the newest sighting into the past.

The footage is anchored in a world of its own, which starts as the memory was at that time. The stays that it finds
are then merged into the stored anchors' timelines.
"""

from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from activemem import Anchor, Document, Episode, Memory, Sighting
from activemem_agents.anchoring.clocks import SLACK
from activemem_agents.anchoring.store import Adjusted, AnchorStore
from activemem_agents.anchoring.timeline import Timeline, is_foreign, same_place, stays_of
from activemem_agents.anchoring.world import World
from activemem_agents.anchoring.write_cache import WriteBatch
from activemem_schemas.answers import AnchorState
from activemem_schemas.kinds.anchors import Waypoint
from activemem_schemas.moving import moved
from activemem_schemas.times import moment
from activemem_schemas.warps import Warp
from activemem_vision.places.measurements import Detection, SearchedFrame, Viewpoint

_LONGEST_GAP_S = 60
"""After a longer gap the footage starts from the memory again, as other cameras may have seen changes in between."""


@dataclass
class _Past:
    """The anchors of one label."""

    since: datetime
    stored: dict[str, Timeline] = field(default_factory=dict)
    """As they were before this footage."""
    then: dict[str, Timeline] = field(default_factory=dict)
    """Those that existed at `since`, as they were at that time."""
    written: list[Document] = field(default_factory=list)
    revisions: dict[str, int | None] = field(default_factory=dict)


class Backfill:
    """For one unbroken stretch of one camera's footage."""

    def __init__(self, memory: Memory, store: AnchorStore, present: World) -> None:
        self._memory, self._store, self._present = memory, store, present
        self._world = World(replace(present.settings, tentative=False))
        self._world.framings, self._world.tracks, self._world.links = present.framings, present.tracks, present.links
        self._draft = AnchorStore(memory, store.frames, self._world)
        """It is only read into."""
        self._drafted: dict[str, Document] = {}
        self._pasts: dict[str, _Past] = {}
        self._scene: list[AnchorState] | None = None
        self._owners: dict[str, str] = {}
        """For each drafted anchor, the stored one that it is taken to be."""
        self._time_s: float | None = None
        self._adjustments = 0

    def move(self, warp: Warp) -> None:
        self._adjustments += 1
        self._draft.cache.move(warp)
        self._drafted = {id: moved(each, warp) for id, each in self._drafted.items()}
        self._scene = None
        for past in self._pasts.values():
            past.stored, past.then = (
                {id: e.moved(warp) for id, e in each.items()} for each in (past.stored, past.then)
            )
            past.written = [moved(each, warp) for each in past.written]

    def leads_to(self, time_s: float) -> bool:
        return self._time_s is None or -SLACK.total_seconds() < time_s - self._time_s < _LONGEST_GAP_S

    async def see(self, searched: SearchedFrame, detections: Sequence[Detection], sought: Collection[str]) -> None:
        viewpoint = searched.viewpoint
        self._time_s, known = viewpoint.time_s, self._adjustments
        await self._catch_up()
        labels = {each.label for each in detections} | (await self._labels_around(viewpoint) & set(sought))
        for label in labels - self._pasts.keys():
            await self._recall(label, moment(viewpoint.time_s))
        if self._adjustments != known:
            raise Adjusted
        self._world.surfaces = self._present.surfaces
        changes = self._world.see(searched, detections, sought)
        await self._write(self._draft.cache.update(changes, now_s=viewpoint.time_s))

    async def finish(self) -> None:
        await self._catch_up()
        await self._write(self._draft.cache.update(exact=True))

    async def _labels_around(self, viewpoint: Viewpoint) -> set[str]:
        """Of the objects that this camera might find gone."""
        if self._scene is None:
            self._scene = await self._memory.anchors(at=moment(viewpoint.time_s))
        linked = replace(viewpoint, links=self._world.links)
        near = (e for e in self._scene if e.camera == viewpoint.camera or linked.link_to(e.world) is not None)
        return {each.label for each in near} | self._pasts.keys()

    def _revisions(self, label: str) -> dict[str, int | None]:
        return {anchor.id: anchor.revision for anchor in self._store.anchors_of(label)}

    async def _catch_up(self) -> None:
        """With what a live camera or other footage has changed. What was written so far now counts as stored."""
        for label, past in list(self._pasts.items()):
            if past.revisions.keys() - self._revisions(label).keys():  # forgotten, renamed or removed
                del self._pasts[label]
                self._draft.let_go(label, anchors=True)
            elif past.revisions != self._revisions(label):
                await self._read(label, past)

    async def _read(self, label: str, past: _Past) -> None:
        await self._store.write(exact=True)
        anchors = [anchor for anchor in self._store.anchors_of(label) if not anchor.maybe]
        past.stored = {anchor.id: await self._store.timeline(anchor) for anchor in anchors}
        for each in past.written:
            if isinstance(each, Sighting):
                self._drafted.pop(each.id, None)
        past.written = [document for timeline in past.stored.values() for document in timeline.documents]
        past.revisions = self._revisions(label)

    async def _recall(self, label: str, since: datetime) -> None:
        past = _Past(since)
        await self._read(label, past)
        past.then = {id: then for id, timeline in past.stored.items() if (then := timeline.as_of(since))}
        for then in past.then.values():
            await self._draft.revive(then.anchor)
        try:
            await self._store.check_frame()
        except Adjusted:
            self._draft.let_go(label, anchors=True)
            raise
        self._pasts[label] = past

    async def _write(self, batch: WriteBatch) -> None:
        changed = [*batch.inserts, *batch.replaces]
        self._drafted |= {each.id: each for each in changed}
        changed += [self._drafted.pop(id) for id in batch.removes if id in self._drafted]
        for label in sorted({getattr(each, "label", "") for each in changed} & self._pasts.keys()):
            past = self._pasts[label]
            documents = self._merged(label, past)
            # An adjustment that is taken on the way must find the new documents here.
            before, past.written = past.written, documents
            await self._store.rewrite(before, documents, past.revisions)
            past.revisions = self._revisions(label)

    def _merged(self, label: str, past: _Past) -> list[Document]:
        drafts, found = {}, {}
        episodes = [each for each in self._drafted.values() if isinstance(each, Episode)]
        for anchor in self._draft.anchors_of(label):
            first_stay = past.then[anchor.id].first_stay if anchor.id in past.then else None
            drafts[anchor.id] = draft = Timeline(anchor, [e for e in episodes if e.anchor == anchor.id], first_stay)
            found[anchor.id] = [point for point in draft.waypoints if point.time >= past.since]
        self._owners |= _owners(found, past.stored)

        apart = (draft for id, draft in drafts.items() if self._owners[id] not in past.stored)
        documents = [each for draft in apart for each in draft.documents]
        for id, stored in past.stored.items():
            new = [point for drafted, points in found.items() if self._owners[drafted] == id for point in points]
            revised = stored.revised(stays_of([*stored.waypoints, *new], merging=True), merging=True) if new else stored
            documents += (revised or stored).documents
        sources = dict.fromkeys(source for each in documents for source in each.derived_from)
        sightings = [self._drafted[id] for id in sources if id in self._drafted]
        return [self._owned(each) for each in (*sightings, *documents)]

    def _owned(self, document: Document) -> Document:
        """With the drafted anchors that it names replaced by the stored ones."""
        owner = self._owners.get
        if isinstance(document, Sighting):
            return document.changed(anchor=owner(document.anchor or "", document.anchor))
        if isinstance(document, Anchor | Episode) and document.cover:
            document = document.changed(cover=owner(document.cover, document.cover))
        if isinstance(document, Episode) and any(each.anchor in self._owners for each in document.beside):
            beside = [each.changed(anchor=owner(each.anchor, each.anchor)) for each in document.beside]
            return document.changed(beside=beside)
        return document


def _owners(found: Mapping[str, list[Waypoint]], stored: Mapping[str, Timeline]) -> dict[str, str]:
    """A new object is the stored one that lies at its place just before or after, or else one that comes later."""
    owners = {id: id for id in found}
    taken = {id: list(found.get(id, ())) for id in stored}
    new = [id for id, points in found.items() if points and id not in stored]
    fits = [(_fit(found[id], timeline.waypoints), id, other) for id in new for other, timeline in stored.items()]
    for fit, id, other in sorted(fits, reverse=True):
        points, claimed = found[id], taken[other]
        # Two that this footage shows at one time are twins.
        free = not claimed or (fit[0] and (claimed[-1].time < points[0].time or points[-1].time < claimed[0].time))
        if any(fit) and free and owners[id] == id:
            owners[id], taken[other] = other, sorted([*claimed, *points], key=lambda point: point.time)
    return owners


def _fit(new: Sequence[Waypoint], old: Sequence[Waypoint]) -> tuple[int, int, bool]:
    """How often neighbours in time are at one place, how often they may be, and whether `old` can come after."""
    verdicts = []
    for point in new:
        index = bisect_right(old, point.time, key=lambda each: each.time)
        verdicts += [same_place(each.site, point.site) for each in old[max(index - 1, 0) : index + 1]]
    follows = new[-1].time < old[0].time and (new[-1].role == "gone" or not is_foreign(new[-1].site, old[0].site))
    return verdicts.count(True), verdicts.count(None), follows
