"""Takes back what was only an error of the map, once an adjustment or a link has shown it to be one.

Each object's repair is one transaction, and a second attempt changes nothing.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import combinations, groupby
from operator import attrgetter

import numpy as np

from activemem import Anchor, Document, Sighting, literal
from activemem_agents.anchoring.store import AnchorStore
from activemem_agents.anchoring.timeline import Stay, Timeline, same_place, stays_of
from activemem_schemas.kinds.anchors import Site, Waypoint, Withdrawal
from activemem_schemas.warps import Warp, moved_points
from activemem_vision.places.links import LinkedWorlds

_LEAST_DRIFT_M = 0.02


async def after_adjustment(store: AnchorStore, warp: Warp, links: LinkedWorlds) -> None:
    def are_one(first: Timeline, second: Timeline) -> bool:
        if warp.new_world != warp.world:
            return not _were_seen_together(first, second)
        return _has_drifted(warp, first.waypoints[-1], second.waypoints[0])

    anchors = [each for each in store.anchors if each.world == warp.new_world]
    if warp.new_world != warp.world or any(_may_have_drifted(warp, each) for each in anchors):
        await _unite(store, _coinciding(anchors, links), are_one, links)
    eventful = (each for each in store.cache.entries.values() if each.episode and each.episode.type != "appeared")
    for anchor in [each.anchor for each in eventful if _may_have_drifted(warp, each.anchor)]:
        old = await store.timeline(anchor)
        stays = stays_of(old.waypoints)
        if (mended := _without_drift(stays, warp)) != stays:
            await _rewrite(store, [old], mended)


async def across_links(store: AnchorStore, links: LinkedWorlds) -> None:
    pairs = [pair for pair in _coinciding(store.anchors, links) if pair[0].world != pair[1].world] if links else []
    await _unite(store, pairs, lambda *_: True, links)


def _drift_m(warp: Warp, position: Sequence[float], first: datetime | None, second: datetime) -> float:
    """How far the adjustment has moved what was seen there at one time against what was seen at another."""
    then, later = warp.point([position] * 2, [first.timestamp() if first else -math.inf, second.timestamp()])
    return float(np.linalg.norm(then - later))


def _may_have_drifted(warp: Warp, anchor: Anchor) -> bool:
    newest = max(anchor.last_seen, anchor.time or anchor.last_seen)
    placed = anchor.position if anchor.world == warp.new_world else None
    return placed is not None and _drift_m(warp, placed, None, newest) > _LEAST_DRIFT_M


def _has_drifted(warp: Warp, first: Waypoint, second: Waypoint) -> bool:
    """Whether it is the adjustment that has brought two places together. A small move that was real stays one."""
    here, there = first.site.position, second.site.position
    if not (here and there and first.site.world == warp.new_world and same_place(first.site, second.site)):
        return False
    return _drift_m(warp, here, first.time, second.time) > max(math.dist(here, there), _LEAST_DRIFT_M)


def _without_drift(stays: Sequence[Stay], warp: Warp) -> list[Stay]:
    mended: list[Stay] = []
    for stay in stays:
        if mended and _has_drifted(warp, mended[-1].seen[-1], stay.seen[0]) and _is_unproved(mended[-1], warp):
            earlier = mended.pop()
            stay = Stay([*earlier.seen, *stay.seen], stay.gone, earlier.names | stay.names)
        mended.append(stay)
    if warp.cause == "restart" and mended[-1].gone and _is_unproved(mended[-1], warp):
        mended[-1] = Stay(mended[-1].seen, None, mended[-1].names)
    return mended


def _is_unproved(stay: Stay, warp: Warp) -> bool:
    """Whether nothing shows that the object left, as the camera that missed it was looking at the wrong place."""
    last = stay.seen[-1]
    if stay.gone is None or last.site.position is None:
        return stay.gone is None
    return _drift_m(warp, last.site.position, last.time, stay.gone.time) > (last.site.size_m or 0) / 2


def _site_in(world: str | None, site: Site, links: LinkedWorlds) -> Site:
    if not (world and site.world and site.position) or site.world == world:
        return site
    if (link := links.transform(world, site.world)) is None:
        return site
    uncertainty_m = math.hypot(site.uncertainty_m or 0, links.error_m(world, site.world))
    return site.changed(world=world, position=tuple(moved_points(link, site.position)), uncertainty_m=uncertainty_m)


def _coinciding(anchors: Sequence[Anchor], links: LinkedWorlds) -> list[tuple[Anchor, Anchor]]:
    """The pairs of one label that lie at one place, nearest first."""
    found, by_label = [], attrgetter("label")
    for _, namesakes in groupby(sorted((each for each in anchors if each.position), key=by_label), key=by_label):
        for first, second in combinations(namesakes, 2):
            here, there = (_site_in(first.world, Timeline(each).waypoints[-1].site, links) for each in (first, second))
            if here.position and there.position and same_place(here, there):
                found.append((math.dist(here.position, there.position), first, second))
    return [(first, second) for _, first, second in sorted(found, key=lambda each: each[0])]


def _were_seen_together(first: Timeline, second: Timeline) -> bool:
    """Whether one camera knew both at one time, as it does twins."""
    cameras = [{point.site.camera for point in each.waypoints} for each in (first, second)]
    return bool(cameras[0] & cameras[1]) and second.waypoints[0].time <= first.waypoints[-1].time


async def _unite(
    store: AnchorStore,
    pairs: Sequence[tuple[Anchor, Anchor]],
    are_one: Callable[[Timeline, Timeline], bool],
    links: LinkedWorlds,
) -> None:
    """The anchor that came first takes over the other's past."""
    done: set[str] = set()
    for ids in ({anchor.id for anchor in pair} for pair in pairs):
        anchors = [] if ids & done else [each for each in store.anchors if each.id in ids]
        timelines = sorted([await store.timeline(each) for each in anchors], key=lambda each: each.waypoints[0].time)
        if len(timelines) == 2 and are_one(*timelines):
            done |= ids
            timelines.sort(key=lambda each: each.anchor.maybe is not None)
            await _rewrite(store, timelines, list(_joined(timelines, links)))


def _joined(timelines: Sequence[Timeline], links: LinkedWorlds) -> Iterator[Stay]:
    """Places are compared in one world, and each stays in its own."""
    world, points = timelines[0].anchor.world, [point for each in timelines for point in each.waypoints]
    compared = [point.changed(site=_site_in(world, point.site, links)) for point in points]
    own = dict(zip(map(id, compared), points, strict=True))
    for stay in stays_of(compared, merging=True):
        yield Stay([own[id(point)] for point in stay.seen], own.get(id(stay.gone)), stay.names)


async def _rewrite(store: AnchorStore, timelines: Sequence[Timeline], stays: Sequence[Stay]) -> None:
    """The first anchor gets these stays, and the others go, as do the sightings that nothing shows any more."""
    kept, before = timelines[0].anchor, [document for each in timelines for document in each.documents]
    new = timelines[0].revised(stays)
    assert new
    if new.anchor.maybe:
        new = Timeline(new.anchor.changed(episode=None))
    theirs = " or ".join(f"@anchor={literal(each.anchor.id)}" for each in timelines)
    withdrawals, sightings = await store.find(Withdrawal, theirs), await store.find(Sighting, theirs)
    shown = {id for each in before for id in each.derived_from}
    unused = shown - {id for each in (*new.documents, *withdrawals) for id in each.derived_from}
    evidence: list[Document] = [each.changed(anchor=kept.id) for each in (*sightings, *withdrawals)]
    after = [*(each for each in evidence if each.id not in unused), *new.documents]
    await store.rewrite([*before, *withdrawals, *sightings], after)
