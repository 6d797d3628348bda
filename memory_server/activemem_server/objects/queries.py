"""Puts the present and the past together into answers."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime

from activemem_schemas import answers
from activemem_schemas.fields import Box
from activemem_schemas.kinds.anchors import Anchor, Episode, EpisodeType, Presence
from activemem_schemas.kinds.candidates import CandidatePresence
from activemem_schemas.nearness import next_to
from activemem_server.objects import past, sentences
from activemem_server.objects.past import AnchorAt, EpisodeFilter
from activemem_server.objects.present import Present, age_s, picture, ranked
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.storage.journal import Journal


class ObjectQueries:
    """One request's view of the memory. Make it on the event loop, and ask it on a thread."""

    def __init__(self, journal: Journal, fleeting: FleetingBuffer) -> None:
        self._journal = journal
        self.present = Present(journal, fleeting.newest(Presence.KIND) + fleeting.newest(CandidatePresence.KIND))
        self.now = datetime.now(UTC)

    def _at(self, anchors: Iterable[Anchor], moment: datetime | None) -> dict[str, AnchorAt]:
        if moment is None:
            return {anchor.id: AnchorAt(anchor) for anchor in anchors}
        return past.anchors_at(self._journal, anchors, moment)

    def _describe(
        self, asked: Iterable[AnchorAt], among: dict[str, AnchorAt], moment: datetime | None
    ) -> list[answers.AnchorState]:
        anchors, others = [then.anchor for then in asked], [then.anchor for then in among.values()]
        described = self.present.describe(anchors, others, moment or self.now, past=bool(moment))
        for each in described:
            each.seen_again = among[each.id].seen_again
        return described

    def where(self, label: str, at: datetime | None, *, exact: bool = False) -> answers.WhereAnswer:
        anchors, meant = self.present.anchors, self.present.meant(label, exact=exact)
        asked = self._at((anchor for anchor in anchors.values() if anchor.label in meant), at)
        around = anchors if at is None else self._perhaps_beside(asked.values(), anchors)
        among = self._at((anchor for id, anchor in around.items() if id not in asked), at) | asked
        return answers.WhereAnswer(
            label=label,
            meant=meant,
            object=self._journal.object_ids(meant[0]).get(meant[0]) if len(meant) == 1 else None,
            at=at,
            known=bool(meant),
            anchors=self._describe(asked.values(), among, at),
            suggestions=[] if meant else self.present.suggestions(label),
        )

    def _perhaps_beside(self, asked: Iterable[AnchorAt], anchors: dict[str, Anchor]) -> dict[str, Anchor]:
        """Looking up every anchor's past would be slow: take those that were beside it at first, or are there now."""
        last_places = [a if a.state == "present" else a.changed(state="present") for a in anchors.values()]
        ids = []
        for then in asked:
            ids += [other.id for other, _ in next_to(then.anchor, self.present.around(then.anchor, last_places))]
            if then.anchor.episode and (stored := self._journal.get(then.anchor.episode)):
                ids += [each.anchor for each in Episode.from_xml(stored.xml).beside]
        return {id: anchors[id] for id in ids if id in anchors}

    def anchors(self, at: datetime | None, place: str | None, state: str | None = None) -> answers.AnchorsAnswer:
        """With a place, only what is present on it, unless another `state` is asked for."""
        planes, state = self.planes(place), state or (place and "present")
        among = self._at(self.present.anchors.values(), at)
        asked = [then for then in among.values() if state in (None, then.anchor.state)]
        asked = [then for then in asked if planes is None or then.anchor.plane in planes]
        return answers.AnchorsAnswer(at=at, place=place, anchors=self._describe(asked, among, at))

    def things(self, at: datetime | None) -> list[answers.Thing]:
        """The taught ones, by label and best first."""
        among, things = self._at(self.present.anchors.values(), at), []
        for anchor in ranked([then.anchor for then in among.values()]):
            since, last_seen = anchor.time or anchor.last_seen, among[anchor.id].seen_again or anchor.last_seen
            gone = since if anchor.state == "removed" else None
            thing = self._thing(anchor.id, past.Stay(anchor, since, last_seen, gone, anchor.image), at, anchor.box)
            thing.label, thing.maybe, thing.doubt = anchor.label, anchor.maybe, anchor.doubt
            things.append(thing)
        return things

    def candidate(self, id: str, at: datetime | None) -> answers.Thing | None:
        """None if there is none, or it had not been seen by then."""
        candidate = self.present.candidate(id)
        if not (candidate and (stay := next(past.candidate_stays(candidate, at), None))):
            return None
        thing = self._thing(id, stay, at, None)
        thing.doubt = past.doubt_about(candidate, at)
        return thing

    def _thing(self, id: str, stay: past.Stay, at: datetime | None, box: Box | None) -> answers.Thing:
        location = self.present.location(stay.site)
        return answers.Thing(
            **vars(location),
            id=id,
            first_seen=stay.first_seen,
            last_seen=stay.last_seen,
            age_s=age_s(stay.last_seen, at or self.now),
            gone=stay.gone if stay.gone and stay.gone <= (at or stay.gone) else None,
            picture=picture(stay.image, box),
            detail=sentences.route(None, location),
        )

    def planes(self, place: str | None) -> list[str] | None:
        return None if place is None else self.present.planes_called(place)

    def changes(self, since: datetime, until: datetime | None, place: str | None) -> answers.ChangesAnswer:
        planes, current = self.planes(place), self._at(self.present.anchors.values(), until)
        earlier = self._at(self.present.anchors.values(), since)
        changed = {id: now for id, now in current.items() if now.anchor.time and now.anchor.time > since}
        were = (then for id, then in earlier.items() if id in changed)
        before = {each.id: each for each in self._describe(were, earlier, since)}
        changes = []
        for after in self._describe(changed.values(), current, until):
            was = before.get(after.id)
            here = planes is None or after.plane in planes or (was and was.plane in planes)
            if here and not after.maybe:
                distance_m = self.present.distance_m(was, after) if was else None
                kind = _net_change(was, after, current[after.id].anchor, distance_m)
                origin = after if kind == "removed" else was
                detail = sentences.detail(kind, origin, after, after.neighbours, after.cover)
                changes.append(
                    answers.Change(
                        type=kind,
                        label=after.label,
                        anchor=after.id,
                        time=after.since,
                        age_s=age_s(after.since, self.now),
                        before=was,
                        after=after,
                        detail=detail,
                        text=sentences.event(after.label, kind, detail),
                    )
                )
        return answers.ChangesAnswer(since=since, until=until, changes=sorted(changes, key=lambda change: change.time))

    def episodes(self, wanted: EpisodeFilter, limit: int, cursor: str | None) -> answers.EpisodesAnswer:
        found, following = past.page(self._journal, wanted, limit, cursor)
        answer = answers.EpisodesAnswer(episodes=[self._record(episode) for episode, _ in found], next=following)
        answer.meant = [label for label in wanted.labels if self.present.is_known(label)]
        if wanted.labels and not answer.meant:
            answer.suggestions = self.present.suggestions(wanted.labels[0])
        return answer

    def _record(self, episode: Episode) -> answers.EpisodeRecord:
        anchors, origin, destination = self.present.anchors, episode.origin, episode.destination
        time = episode.time or self.now
        start, end = (self.present.location(site) if site else None for site in (origin, destination))
        record = answers.EpisodeRecord(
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
        record.detail = sentences.detail(record.type, start, end, record.neighbours, record.cover)
        record.text = sentences.event(record.label, record.type, record.detail)
        return record


def _net_change(
    was: answers.AnchorState | None, now: answers.AnchorState, anchor: Anchor, distance_m: float | None
) -> EpisodeType:
    if now.state == "removed":
        return "removed"
    if was is None:
        return "appeared"
    if distance_m is not None:
        back = distance_m < (anchor.size_m or 0) / 2 + (now.uncertainty_m or 0)
    elif was.camera == now.camera and not (was.world and now.world and was.world != now.world):
        back = math.dist(was.box[:2], now.box[:2]) < min(now.box[2:]) / 2
    else:
        back = False
    return "returned" if back else "moved"
