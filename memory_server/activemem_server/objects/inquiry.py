"""Puts the present and the past together into answers."""

import asyncio
import math
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from activemem_schemas import answers
from activemem_schemas.document import DocumentError
from activemem_schemas.kinds.anchors import Anchor, Episode, EpisodeType, Presence
from activemem_schemas.nearness import next_to
from activemem_server.index import Index
from activemem_server.objects import past
from activemem_server.objects.past import Then
from activemem_server.objects.present import Present, age_s, picture
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.storage.sqlite import Journal


class Inquiry:
    """One request's view of the memory."""

    def __init__(self, journal: Journal, index: Index, fleeting: FleetingBuffer) -> None:
        self._journal, self._index = journal, index
        self.present = Present(journal, fleeting.newest(Presence.KIND))
        self.now = datetime.now(UTC)

    async def _anchors(self) -> dict[str, Anchor]:
        return await asyncio.to_thread(lambda: self.present.anchors)

    async def _at(self, anchors: Iterable[Anchor], moment: datetime | None) -> dict[str, Then]:
        if moment is None:
            return {anchor.id: Then(anchor) for anchor in anchors}
        return await asyncio.to_thread(past.scene_at, self._journal, list(anchors), moment)

    async def _describe(
        self, asked: Iterable[Then], among: dict[str, Then], moment: datetime | None
    ) -> list[answers.AnchorState]:
        anchors, others = [then.anchor for then in asked], [then.anchor for then in among.values()]
        described = await asyncio.to_thread(self.present.describe, anchors, others, moment or self.now)
        for each in described:
            each.seen_again = among[each.id].seen_again
        return described

    async def where(self, label: str, at: datetime | None) -> answers.WhereAnswer:
        anchors = await self._anchors()
        asked = {}
        for anchor in (anchor for anchor in anchors.values() if anchor.label == label):
            if then := await past.anchor_at(self._index, anchor, at) if at else Then(anchor):
                asked[anchor.id] = then
        around = anchors if at is None else await asyncio.to_thread(self._perhaps_beside, asked.values(), anchors)
        among = await self._at((anchor for id, anchor in around.items() if id not in asked), at) | asked
        known = bool(asked) or await asyncio.to_thread(self.present.is_known, label)
        return answers.WhereAnswer(
            label=label,
            object=self._journal.object_ids(label).get(label) if known else None,
            at=at,
            known=known,
            anchors=await self._describe(asked.values(), among, at),
            suggestions=[] if known else await asyncio.to_thread(self.present.suggestions, label),
        )

    def _perhaps_beside(self, asked: Iterable[Then], anchors: dict[str, Anchor]) -> dict[str, Anchor]:
        """Looking up every anchor's past would be slow: take those that were beside it at first, or are there now."""
        last_places = [a if a.state == "present" else a.changed(state="present") for a in anchors.values()]
        ids = []
        for then in asked:
            ids += [other.id for other, _ in next_to(then.anchor, last_places)]
            if then.anchor.episode and (stored := self._journal.get(then.anchor.episode)):
                ids += [each.anchor for each in Episode.from_xml(stored.xml).beside]
        return {id: anchors[id] for id in ids if id in anchors}

    async def anchors(self, at: datetime | None, place: str | None) -> answers.AnchorsAnswer:
        planes = await self.planes(place)
        among = await self._at((await self._anchors()).values(), at)
        asked = [then for then in among.values() if planes is None or _lies_on(then.anchor, planes)]
        return answers.AnchorsAnswer(at=at, place=place, anchors=await self._describe(asked, among, at))

    async def planes(self, place: str | None) -> list[str] | None:
        return None if place is None else await asyncio.to_thread(self.present.planes_called, place)

    async def changes(self, since: datetime, until: datetime | None, place: str | None) -> answers.ChangesAnswer:
        planes, current = await self.planes(place), await self._at((await self._anchors()).values(), until)
        earlier = await self._at((await self._anchors()).values(), since)
        changed = {id: now for id, now in current.items() if now.anchor.time and now.anchor.time > since}
        were = (then for id, then in earlier.items() if id in changed)
        before = {each.id: each for each in await self._describe(were, earlier, since)}
        changes = []
        for after in await self._describe(changed.values(), current, until):
            was = before.get(after.id)
            here = planes is None or after.plane in planes or (was and was.plane in planes)
            if here and not after.maybe:
                kind, age = _net_change(was, after, current[after.id].anchor), age_s(after.since, self.now)
                changes.append(
                    answers.Change(
                        type=kind,
                        label=after.label,
                        anchor=after.id,
                        time=after.since,
                        age_s=age,
                        before=was,
                        after=after,
                    )
                )
        return answers.ChangesAnswer(since=since, until=until, changes=sorted(changes, key=lambda change: change.time))

    def records(self, found: Iterable[str]) -> list[answers.EpisodeRecord]:
        """Blocks. An episode that its XSD lets through but that means nothing is passed over."""
        told = []
        for xml in found:
            with suppress(DocumentError):
                told.append(self._record(Episode.from_xml(xml)))
        return told

    def _record(self, episode: Episode) -> answers.EpisodeRecord:
        anchors, origin, destination = self.present.anchors, episode.origin, episode.destination
        time = episode.time or self.now
        start, end = (self.present.location(site) if site else None for site in (origin, destination))
        return answers.EpisodeRecord(
            id=episode.id,
            type=episode.type,
            label=episode.label,
            anchor=episode.anchor,
            time=time,
            age_s=age_s(time, self.now),
            place=end.place if end else start.place if start else None,
            origin=start,
            destination=end,
            before=picture(episode.before, origin.box if origin else None),
            after=picture(episode.after, destination.box if destination else episode.empty_box),
            cover=self.present.label_of(episode.cover),
            neighbours=[
                answers.Neighbour(id=each.anchor, label=anchors[each.anchor].label, distance_m=each.distance_m)
                for each in episode.beside
                if each.anchor in anchors
            ],
        )


def _lies_on(anchor: Anchor, planes: list[str]) -> bool:
    return anchor.state == "present" and anchor.plane in planes


def _net_change(was: answers.AnchorState | None, now: answers.AnchorState, anchor: Anchor) -> EpisodeType:
    if now.state == "removed":
        return "removed"
    if was is None:
        return "appeared"
    if was.position and now.position and was.world == now.world:
        back = math.dist(was.position, now.position) < (anchor.size_m or 0) / 2 + (now.uncertainty_m or 0)
    elif was.camera == now.camera and not (was.world and now.world and was.world != now.world):
        back = math.dist(was.box[:2], now.box[:2]) < min(now.box[2:]) / 2
    else:
        back = False
    return "returned" if back else "moved"
