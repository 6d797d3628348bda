"""What the memory holds about each anchor, and the fewest writes that bring it up to date."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from activemem import Anchor, Document, Episode, Sighting, new_id
from activemem_agents.anchoring.beliefs import Belief, BeliefChange
from activemem_agents.anchoring.records import anchor_of, as_pictured, sighting_of, site_of
from activemem_agents.anchoring.world import World
from activemem_schemas.kinds.anchors import Beside, Presence, Seen, Site
from activemem_schemas.moving import moved
from activemem_schemas.nearness import next_to
from activemem_schemas.times import moment
from activemem_schemas.warps import Warp
from activemem_vision.places.measurements import Measurement

_RELIABILITY_STEP = 0.1
_POSITION_STEP_M = 0.015


@dataclass
class CachedAnchor:
    anchor: Anchor
    sighting: Sighting
    episode: Episode | None


@dataclass
class WriteBatch:
    """One transaction. Sources come before what is derived from them."""

    inserts: list[Document] = field(default_factory=list)
    replaces: list[Document] = field(default_factory=list)
    removes: list[str] = field(default_factory=list)
    touched: list[Belief] = field(default_factory=list)
    relabelled: list[Anchor] = field(default_factory=list)
    recalled_in_error: list[Anchor] = field(default_factory=list)
    """These are removed, and have a longer past than the cache knows."""


class WriteCache:
    def __init__(self, world: World) -> None:
        self._world = world
        self.entries: dict[Belief, CachedAnchor] = {}

    def update(
        self, changes: Sequence[BeliefChange] = (), *, now_s: float = -math.inf, exact: bool = False
    ) -> WriteBatch:
        """The entries assume that the batch will be committed. `exact` also writes every `last_seen` that lags."""
        batch, anchors = WriteBatch(), self._world.anchors
        for belief in [belief for belief in self.entries if belief not in anchors]:
            entry = self.entries.pop(belief)
            evidence = [entry.episode.id, *entry.episode.derived_from] if entry.episode else []
            batch.removes += dict.fromkeys([entry.anchor.id, entry.sighting.id, *evidence])
            if entry.sighting.recalled:
                batch.recalled_in_error.append(entry.anchor)

        change_of = {change.belief: change for change in changes}
        before = {belief: CachedAnchor(**vars(entry)) for belief, entry in self.entries.items()}
        pictured = self._to_picture(anchors, change_of)
        for belief in sorted(anchors, key=lambda belief: belief.maybe is not None):
            self._revise(belief, belief in change_of, belief in pictured, batch, now_s, exact)
        for belief in batch.touched:
            entry, old = self.entries[belief], before.get(belief)
            if belief in change_of:
                self._record(change_of[belief], entry, old, batch)
            else:
                self._complete(entry, batch)
            (batch.replaces if old else batch.inserts).append(entry.anchor)
            if old and old.anchor.label != belief.label:
                batch.relabelled.append(entry.anchor)
            if old:
                self._remove_superseded(old, entry, batch)
        return batch

    def relabel(self, belief: Belief, stored: Anchor) -> None:
        """The memory has given its documents another label. What has yet to be written stays."""
        entry, label = self.entries[belief], stored.label
        belief.votes[label] = belief.votes.pop(entry.anchor.label, 0) + belief.votes.get(label, 0)
        belief.label = label
        entry.anchor = entry.anchor.changed(label=label, revision=stored.revision)
        entry.sighting = entry.sighting.changed(label=label)
        entry.episode = entry.episode and entry.episode.changed(label=label)

    def move(self, warp: Warp) -> None:
        """The memory has moved its documents, and the beliefs go with them."""
        self._world.move(warp)
        for entry in self.entries.values():
            entry.anchor, entry.sighting = moved(entry.anchor, warp), moved(entry.sighting, warp)
            entry.episode = entry.episode and moved(entry.episode, warp)

    def presences(self) -> list[Presence]:
        """For each camera, the anchors that it has seen since they were written."""
        seen: dict[str, list[Seen]] = {}
        for belief, entry in self.entries.items():
            if (stored := entry.anchor).revision and belief.seen_s - stored.last_seen.timestamp() > 1e-3:
                later = Seen(anchor=stored.id, revision=stored.revision, last_seen=moment(belief.seen_s))
                seen.setdefault(belief.place.latest.viewpoint.camera, []).append(later)
        return [Presence(camera=camera, seen=anchors) for camera, anchors in seen.items()]

    def _to_picture(self, anchors: Sequence[Belief], eventful: Collection[Belief]) -> set[Belief]:
        """Those that need a new picture, and those in its frame whose own could not be compared with it."""
        kept = {belief: entry.sighting for belief, entry in self.entries.items() if belief not in eventful}
        due = {
            belief for belief in anchors if belief not in kept or self._wants_picture(kept[belief], belief.place.latest)
        }
        frames = {belief.place.latest.viewpoint for belief in due}
        for belief, sighting in kept.items():
            latest = belief.place.latest
            as_sure = latest.detection.score >= sighting.score - self._world.settings.surer_picture
            if latest.viewpoint in frames and latest.viewpoint.framing not in (None, sighting.framing) and as_sure:
                due.add(belief)
        return due

    def _revise(
        self, belief: Belief, eventful: bool, pictured: bool, batch: WriteBatch, now_s: float, exact: bool
    ) -> None:
        entry, latest = self.entries.get(belief), belief.place.latest
        identity = entry.anchor.id if entry else new_id()
        sighting = (
            entry.sighting if entry and not pictured else self._keep(latest, belief.label, identity, entry, batch)
        )
        anchor = anchor_of(belief, self._world, sighting).changed(
            id=identity,
            revision=entry.anchor.revision if entry else None,
            episode=entry.anchor.episode if entry else None,
            maybe=self._id_of(belief.maybe),
            cover=self._id_of(belief.cover) if belief.hidden else None,
        )
        if not entry or eventful or _differs(entry.anchor, anchor) or self._lags(entry.anchor, belief, now_s, exact):
            self.entries[belief] = CachedAnchor(anchor, sighting, entry.episode if entry else None)
            batch.touched.append(belief)

    def _id_of(self, belief: Belief | None) -> str | None:
        return self.entries[belief].anchor.id if belief and belief in self.entries else None

    def _wants_picture(self, kept: Sighting, latest: Measurement) -> bool:
        if latest.viewpoint.picture is None:
            return False
        x, y, width, height = kept.box
        at_edge = min(x, y, (kept.width or math.inf) - x - width, (kept.height or math.inf) - y - height) < 2
        better = kept.image is None or (at_edge and not latest.cut_off) or (latest.bearing and not kept.placement)
        better = better or bool(kept.recalled and latest.time_s > kept.time_s)  # a crop gives way to a frame
        better = better or (latest.position_in_camera and not (kept.position_in_camera or kept.placement))
        settings = self._world.settings
        surer = not latest.cut_off and latest.detection.score > kept.score + settings.surer_picture
        return bool(better) or surer or latest.time_s - kept.time_s > settings.picture_s

    def _lags(self, stored: Anchor, belief: Belief, now_s: float, exact: bool) -> bool:
        stored_s, (shortest_s, longest_s) = stored.last_seen.timestamp(), self._world.settings.refresh_s
        lag_s = belief.seen_s - stored_s
        if lag_s > 1e-3 and (exact or now_s - belief.seen_s > shortest_s):
            return True
        return lag_s >= min(max(stored_s - belief.since_s, shortest_s), longest_s)

    def _keep(
        self,
        measurement: Measurement,
        label: str,
        anchor: str,
        entry: CachedAnchor | None,
        batch: WriteBatch,
        *,
        empty: bool = False,
    ) -> Sighting:
        """The sighting for a measurement, which may be stored already."""
        sighting = sighting_of(measurement, label, anchor, empty=empty)
        if entry and entry.sighting.id and (entry.sighting.time, entry.sighting.box) == (sighting.time, sighting.box):
            return entry.sighting
        sighting = sighting.changed(id=new_id())
        batch.inserts.append(sighting)
        return sighting

    def _record(self, change: BeliefChange, entry: CachedAnchor, old: CachedAnchor | None, batch: WriteBatch) -> None:
        belief, anchor, after = change.belief, entry.anchor, entry.sighting
        site = site_of(belief.place, self._world)
        neighbours = next_to(anchor, (other.anchor for other in self.entries.values()))
        episode = Episode(
            id=new_id(),
            time=moment(change.time_s),
            derived_from=(after.id,),
            type=change.type,
            label=belief.label,
            anchor=anchor.id,
            reliability=anchor.reliability,
            destination=site,
            after=after.image,
            beside=[Beside(anchor=other.id, distance_m=distance_m) for other, distance_m in neighbours],
        )
        if change.continues and (begun := entry.episode):
            sources = (*begun.derived_from[:-1], after.id)
            episode = episode.changed(id=begun.id, origin=begun.origin, before=begun.before, derived_from=sources)
        elif change.type == "removed":
            empty = self._keep(change.after, belief.label, anchor.id, None, batch, empty=True)
            episode = episode.changed(
                origin=site.changed(seen=anchor.last_seen),
                destination=None,
                before=after.image,
                after=empty.image,
                empty_box=empty.box,
                cover=anchor.cover,
                derived_from=(after.id, empty.id),
            )
        elif change.origin:
            last = self._keep(change.origin.in_image.at_rest, belief.label, anchor.id, old, batch)
            origin = as_pictured(site_of(change.origin, self._world), last)
            if old and origin.seen:
                origin = origin.changed(seen=max(origin.seen, old.anchor.last_seen))
            episode = episode.changed(origin=origin, before=last.image, derived_from=(last.id, after.id))
        (batch.replaces if entry.episode and entry.episode.id == episode.id else batch.inserts).append(episode)
        entry.episode, entry.anchor = episode, anchor.changed(episode=episode.id)

    def _complete(self, entry: CachedAnchor, batch: WriteBatch) -> None:
        """Its arrival may have been written before its position, or the plane under it, was found or refined."""
        anchor, episode = entry.anchor, entry.episode
        if episode is None or (site := episode.destination) is None:
            return
        if (anchor.plane and anchor.plane != site.plane) or (anchor.position and _shifted(site, anchor)):
            found = anchor.model_dump(include={"world", "position", "uncertainty_m", "size_m", "plane"})
            site = site.changed(**found, position_in_camera=None if anchor.position else site.position_in_camera)
        same_view = (site.camera, site.framing) == (anchor.camera, anchor.framing)
        if same_view and anchor.position_in_camera and not (site.position_in_camera or site.position):
            site = site.changed(position_in_camera=anchor.position_in_camera)
        if site is not episode.destination:
            entry.episode = episode.changed(destination=site, label=anchor.label, revision=None)
            batch.replaces.append(entry.episode)

    def _remove_superseded(self, old: CachedAnchor, entry: CachedAnchor, batch: WriteBatch) -> None:
        """A sighting that only showed the anchor's picture goes when the picture is renewed."""
        needed = {entry.sighting.id, *(entry.episode.derived_from if entry.episode else ())}
        if old.episode and entry.episode and old.episode.id != entry.episode.id:
            needed.update(old.episode.derived_from)
        used = dict.fromkeys([old.sighting.id, *(old.episode.derived_from if old.episode else ())])
        batch.removes += [each for each in used if each not in needed]


def is_only_relabelled(before: Anchor, after: Anchor) -> bool:
    same_stay = (before.episode, before.last_seen) == (after.episode, after.last_seen)
    return before.label != after.label and same_stay and not _differs(before.changed(label=after.label), after)


def _differs(stored: Anchor, anchor: Anchor) -> bool:
    """In a way that someone who asks would notice."""
    noticed = "label", "state", "world", "plane", "maybe", "doubt", "cover", "assisted", "derived_from"
    if any(getattr(stored, name) != getattr(anchor, name) for name in noticed):
        return True
    surer = abs(stored.reliability - anchor.reliability) >= _RELIABILITY_STEP
    return _shifted(stored, anchor) or surer or len(anchor.look_alikes) > len(stored.look_alikes)


def _shifted(stored: Anchor | Site, anchor: Anchor) -> bool:
    if stored.position and anchor.position and stored.world == anchor.world:
        return math.dist(stored.position, anchor.position) > max(_POSITION_STEP_M, (anchor.uncertainty_m or 0) / 2)
    return stored.position != anchor.position
