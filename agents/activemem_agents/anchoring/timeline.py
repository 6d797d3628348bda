"""An anchor's past as a row of stays, so that one can be taken out or put in, and the episodes still join up."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from activemem import Anchor, Document, Episode, stable_id
from activemem_schemas.kinds.anchors import EpisodeType, Site, Waypoint
from activemem_schemas.moving import moved
from activemem_schemas.warps import Warp
from activemem_vision.geometry import centre

_JITTER = timedelta(seconds=5)
"""How far two accounts of one change may differ in time."""


@dataclass
class Stay:
    seen: list[Waypoint]
    gone: Waypoint | None = None
    names: set[str] = field(default_factory=set)
    """The stays that its waypoints came from."""

    @property
    def waypoints(self) -> list[Waypoint]:
        return [*self.seen, *filter(None, [self.gone])]

    @property
    def ends(self) -> list[Waypoint]:
        """The waypoints that episodes and anchors have room for."""
        return [self.seen[0], self.seen[-1], *filter(None, [self.gone])]


def same_place(first: Site, second: Site) -> bool | None:
    """None if one camera saw both, but nothing relates its two views."""
    if is_foreign(first, second):
        return False
    if first.position and second.position:
        reach_m = max(first.size_m or 0, second.size_m or 0) / 2 + (first.uncertainty_m or 0)
        return math.dist(first.position, second.position) <= reach_m + (second.uncertainty_m or 0)
    if first.camera != second.camera:
        return False
    if first.world or second.world or first.framing != second.framing:
        return None
    return math.dist(centre(first.box), centre(second.box)) < min(first.box[2:]) / 2


def is_foreign(first: Site, second: Site) -> bool:
    """Whether they have neither a world nor, where one has no world, a camera in common."""
    return first.world != second.world if first.world and second.world else first.camera != second.camera


def stays_of(waypoints: Iterable[Waypoint], *, merging: bool = False) -> list[Stay]:
    """`merging` is for two accounts that may overlap. Where they do, they agree unless their places show otherwise."""
    stays: list[Stay] = []
    points = sorted(waypoints, key=lambda each: each.time)
    until = {point.stay: point.time for point in points}
    for point in points:
        if merging and point.role == "seen" and _has_just_ended(stays, point):
            continue
        overlaps = bool(stays) and any(point.time <= until[name] + _JITTER for name in stays[-1].names)
        if not (stays and _goes_on(stays[-1], point, merging and (overlaps or point.role != "arrived"))):
            if point.role == "gone":
                continue
            stays.append(Stay([]))
        stays[-1].names.add(point.stay)
        if point.role == "gone":
            stays[-1].gone = point
        else:
            stays[-1].seen.append(point)
    return stays


def _goes_on(stay: Stay, point: Waypoint, if_unknown: bool) -> bool:
    if stay.gone or point.follows in stay.names:
        return False
    same = point.stay in stay.names or same_place(stay.seen[-1].site, point.site)
    return if_unknown if same is None else same


def _has_just_ended(stays: Sequence[Stay], point: Waypoint) -> bool:
    ending = None
    for stay in reversed(stays):
        ending = stay.gone or ending
        if ending and point.time - ending.time > _JITTER:
            break
        if point.stay in stay.names:
            return ending is not None
        ending = stay.seen[0]
    return False


@dataclass(frozen=True)
class Timeline:
    anchor: Anchor
    episodes: Sequence[Episode] = ()
    first_stay: str | None = None
    """The stay that was under way before these episodes."""

    @property
    def documents(self) -> list[Document]:
        return [*self.episodes, self.anchor]

    @cached_property
    def waypoints(self) -> list[Waypoint]:
        anchor, points = self.anchor, list[Waypoint]()
        stay = self.first_stay or anchor.id

        def add(role: Any, time: datetime, site: Site, **fields: Any) -> None:
            time = max(time, points[-1].time) if points else time
            unnamed = {"episode": stable_id("episode", anchor.id, role, time.isoformat())}
            fields = {"reliability": anchor.reliability} | unnamed | fields
            points.append(Waypoint(role=role, time=time, stay=stay, site=site, **fields))

        for episode in sorted(self.episodes, key=lambda each: each.time_s):
            time, sources, origin = episode.time or anchor.last_seen, episode.derived_from, episode.origin
            if origin and not (points and points[-1].role == "gone"):
                before = sources[0] if len(sources) > 1 else None
                add("seen", min(origin.seen or time, time), origin, image=episode.before, sighting=before)
            copied = {name: getattr(episode, name) for name in ("type", "reliability", "empty_box", "cover", "beside")}
            copied |= {"episode": episode.id, "image": episode.after, "sighting": sources[-1] if sources else None}
            if episode.destination:
                follows, stay = stay, episode.id
                add("arrived", time, episode.destination, follows=follows, **copied)
            elif origin:
                add("gone", time, origin, **copied)

        place = anchor.model_dump(include=Site.model_fields.keys() - {"doubt"})
        site = Site(**place, doubt="look-alike" if anchor.doubt == "look-alike" else None)
        pictured = {"image": anchor.image, "sighting": next(iter(anchor.derived_from), None)}
        since = anchor.time or anchor.last_seen
        unrecorded = not points or points[-1].time < since  # a policy has taken its episode, or it never had one
        if unrecorded and points:
            stay = f"{anchor.id}-now"
        if unrecorded and anchor.state == "present":
            add("arrived", since, site, **pictured)
        if unrecorded or anchor.state == "present":
            add("seen", anchor.last_seen, site, **pictured)
        if unrecorded and anchor.state == "removed":
            add("gone", since, site)
        return points

    def moved(self, warp: Warp) -> "Timeline":
        return Timeline(moved(self.anchor, warp), [moved(each, warp) for each in self.episodes], self.first_stay)

    def as_of(self, moment: datetime) -> "Timeline | None":
        """The anchor as it was then, with no episodes."""
        stays = stays_of(each for each in self.waypoints if each.time <= moment)
        if not stays:
            return None
        return Timeline(_ending_with(self.anchor, stays[-1]).changed(episode=None), (), stays[-1].seen[-1].stay)

    def revised(self, stays: Sequence[Stay], *, merging: bool = False) -> "Timeline | None":
        """What the stays leave alone stays as it is stored, gaps included.

        In `merging`, a stay that has grown keeps the id of its stored episode, so that subscribers hear of it once.
        """
        if not stays:
            return None
        stored, old_stays = {each.id: each for each in self.episodes}, stays_of(self.waypoints)
        old, new = (_episodes_of(self.anchor, each, stored if merging else ()) for each in (old_stays, stays))
        episodes = [stored.get(id) if old.get(id) == episode else episode for id, episode in new.items()]
        same_end = (old_stays[-1].seen[-1], old_stays[-1].gone) == (stays[-1].seen[-1], stays[-1].gone)
        anchor, latest = self.anchor if same_end else _ending_with(self.anchor, stays[-1]), list(new.values())[-1]
        return Timeline(anchor.changed(time=latest.time, episode=latest.id), [*filter(None, episodes)])


def restored(stays: Sequence[Stay], **fields: Any) -> Timeline:
    """The timeline of an anchor that is not stored."""
    end = stays[-1].seen[-1]
    known = {"last_seen": end.time, "reliability": end.reliability, "camera": end.site.camera, "box": end.site.box}
    anchor = _ending_with(Anchor(state="present", **known, **fields), stays[-1])
    episodes = list(_episodes_of(anchor, stays, ()).values())
    return Timeline(anchor.changed(episode=episodes[-1].id), episodes)


def _ending_with(anchor: Anchor, stay: Stay) -> Anchor:
    end, cover = stay.seen[-1], stay.gone.cover if stay.gone else None
    return anchor.changed(
        **end.site.model_dump(exclude={"seen", "doubt"}),
        state="removed" if stay.gone else "present",
        time=(stay.gone or stay.seen[0]).time,
        last_seen=end.time,
        doubt="hidden" if cover else end.site.doubt,
        cover=cover,
        image=end.image,
        derived_from=_sightings(end),
    )


def _episodes_of(anchor: Anchor, stays: Iterable[Stay], kept_ids: Collection[str]) -> dict[str, Episode]:
    episodes: dict[str, Episode] = {}

    def add(id: str, type: EpisodeType, point: Waypoint, left: Waypoint | None) -> None:
        episodes[id] = Episode(
            id=id,
            time=point.time,
            derived_from=_sightings(left, point),
            type=type,
            label=anchor.label,
            anchor=anchor.id,
            reliability=point.reliability,
            empty_box=point.empty_box,
            cover=point.cover,
            origin=left.site.changed(seen=left.time) if left else None,
            destination=None if type == "removed" else point.site,
            before=left.image if left else None,
            after=point.image,
            beside=point.beside,
        )

    before: Stay | None = None
    for stay in stays:
        arrival = stay.seen[0]
        type = _arrival_type(before, arrival) if before else "appeared"
        id = next((each.episode for each in stay.seen if each.episode in kept_ids), arrival.episode)
        id = stable_id(id, arrival.time.isoformat()) if id in episodes else id  # a stay that grew has been split again
        add(id, type, arrival, before.seen[-1] if before and type != "appeared" else None)
        if stay.gone:
            add(stay.gone.episode, "removed", stay.gone, stay.seen[-1])
        before = stay
    return episodes


def _arrival_type(before: Stay, arrival: Waypoint) -> EpisodeType:
    """What a camera reported stands, unless another stay has come before it and their places say more."""
    same = same_place(before.seen[-1].site, arrival.site)
    stands = same is None or arrival.follows in before.names
    if stands and arrival.type and (before.gone or arrival.type != "returned"):
        return arrival.type
    return "returned" if same and before.gone else "moved"


def _sightings(*points: Waypoint | None) -> tuple[str, ...]:
    return tuple(point.sighting for point in points if point and point.sighting)
