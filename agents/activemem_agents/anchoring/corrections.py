"""Takes the stay that a user has called wrong out of its anchor's past, and puts it back.

No waypoint is lost on the way: each is in the anchor's episodes, or in one of its withdrawals.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from activemem import Anchor, Document, Sighting, literal, stable_id
from activemem_agents.anchoring.recall import candidates_again
from activemem_agents.anchoring.store import AnchorStore
from activemem_agents.anchoring.timeline import Stay, Timeline, restored, same_place, stays_of
from activemem_schemas.kinds.anchors import Waypoint, Withdrawal
from activemem_schemas.kinds.objects import Correction


def _withdrawal_id(correction: str) -> str:
    return stable_id(Withdrawal.KIND, correction)


def _covers(withdrawal: Withdrawal, moment: datetime | None) -> bool:
    return moment is not None and withdrawal.since <= moment <= withdrawal.until


def _left_over(points: Iterable[Waypoint], stays: Iterable[Stay]) -> list[Waypoint]:
    staying = {(point.role, point.time) for stay in stays for point in stay.ends}
    return [point for point in points if (point.role, point.time) not in staying]


def _keeping(withdrawal: Withdrawal, points: Sequence[Waypoint]) -> Withdrawal:
    sources = dict.fromkeys([*withdrawal.derived_from[:1], *(point.sighting for point in points if point.sighting)])
    return withdrawal.changed(derived_from=tuple(sources), waypoints=points)


async def _withdrawals(store: AnchorStore, anchor: str) -> list[Withdrawal]:
    return await store.find(Withdrawal, f"@anchor={literal(anchor)}")


async def withdraw(store: AnchorStore, correction_id: str) -> None:
    """Doing it again changes nothing, and neither does a second correction of the same stay."""
    id, correction = _withdrawal_id(correction_id), await store.get(correction_id, Correction)
    anchor = await store.get(correction.anchor, Anchor) if correction else None
    if not (correction and anchor):
        return
    old = await store.timeline(anchor)
    stays = stays_of(old.waypoints)
    wrong = next((stay for stay in reversed(stays) if not correction.at or stay.seen[0].time <= correction.at), None)
    if wrong is None:
        return
    since, until = wrong.seen[0].time, wrong.waypoints[-1].time
    for each in await _withdrawals(store, anchor.id):
        # If the stay that was shown is gone, an earlier one has taken its time.
        if each.id == id or (_covers(each, correction.at) and since < each.since):
            return
    kept = stays_of(point for stay in stays if stay is not wrong for point in stay.waypoints)
    lost = _left_over(old.waypoints, kept)
    lost += [point for point in old.waypoints if point.follows in wrong.names and point not in lost]
    about = {"label": anchor.label, "anchor": anchor.id, "strength": anchor.strength}
    withdrawal = Withdrawal(id=id, derived_from=(correction.id,), since=since, until=until, **about)
    new = old.revised(kept)
    untaught = await candidates_again(store, stays, [wrong])
    await store.rewrite(old.documents, [*(new.documents if new else ()), _keeping(withdrawal, lost), *untaught])


async def restore(store: AnchorStore, correction_id: str, *, erased: bool) -> None:
    """A correction that was `erased` showed an object that is now forgotten, and so do the stay's sightings."""
    if (withdrawal := await store.get(_withdrawal_id(correction_id), Withdrawal)) is None:
        return
    if erased:
        wrong = {point.sighting for point in withdrawal.waypoints if _covers(withdrawal, point.time)}
        await store.rewrite([withdrawal, *filter(None, [await store.get(id, Sighting) for id in wrong])], ())
        return
    others = [each for each in await _withdrawals(store, withdrawal.anchor) if each.id != withdrawal.id]
    shares = _shares([*others, withdrawal])
    old = await _timeline_for(store, withdrawal)
    points = [*shares[withdrawal.id], *(old.waypoints if old else ())]
    stays = stays_of(points)
    if others:
        shares[others[0].id] += _left_over(points, stays)
    before: list[Document] = [withdrawal, *others]
    after: list[Document] = [_keeping(each, shares[each.id]) for each in others]
    if old and old.anchor.id != withdrawal.anchor:
        sightings = await store.find(Sighting, f"@anchor={literal(withdrawal.anchor)}")
        before += sightings
        after = [each.changed(anchor=old.anchor.id) for each in (*sightings, *after)]
    if old:
        before += old.documents
        after += (old.revised(stays) or old).documents
    elif stays:
        after += restored(stays, id=withdrawal.anchor, label=withdrawal.label, strength=withdrawal.strength).documents
    await store.rewrite(before, after)


def _shares(withdrawals: Sequence[Withdrawal]) -> defaultdict[str, list[Waypoint]]:
    """Each waypoint goes with the shortest withdrawn stay that holds its time, or else with the last withdrawal."""
    shortest_first = sorted(withdrawals, key=lambda each: each.until - each.since)
    shares = defaultdict[str, list[Waypoint]](list)
    for point in (point for each in withdrawals for point in each.waypoints):
        shares[next((each for each in shortest_first if _covers(each, point.time)), withdrawals[-1]).id].append(point)
    return shares


async def _timeline_for(store: AnchorStore, withdrawal: Withdrawal) -> Timeline | None:
    """An anchor goes with its only stay. A camera that still sees the object there then gives it another."""
    if anchor := await store.get(withdrawal.anchor, Anchor):
        return await store.timeline(anchor)
    own = [point.site for point in withdrawal.waypoints if _covers(withdrawal, point.time)]
    for anchor in await store.find(Anchor, f"@label={literal(withdrawal.label)}"):
        first = (timeline := await store.timeline(anchor)).waypoints[0]
        if first.time >= withdrawal.until and any(same_place(site, first.site) for site in own):
            return timeline
    return None
