"""Takes the stay that a user has called wrong out of its anchor's past, and puts it back."""

from datetime import datetime

from activemem import Anchor, Document, Sighting, literal, stable_id
from activemem_agents.anchoring.store import Store
from activemem_agents.anchoring.timeline import restored, stays_of
from activemem_schemas.kinds.anchors import Withdrawal
from activemem_schemas.kinds.objects import Correction


def _withdrawal_id(correction: str) -> str:
    return stable_id(Withdrawal.KIND, correction)


def _covers(withdrawal: Withdrawal, moment: datetime | None) -> bool:
    return moment is not None and withdrawal.since <= moment <= withdrawal.until


async def _withdrawals(store: Store, anchor: str) -> list[Withdrawal]:
    return await store.find(Withdrawal, f"@anchor={literal(anchor)}")


async def withdraw(store: Store, correction_id: str) -> None:
    """Doing it again changes nothing, and neither does a second correction of the same stay."""
    id, correction = _withdrawal_id(correction_id), await store.get(correction_id, Correction)
    anchor = await store.get(correction.anchor, Anchor) if correction else None
    if not (correction and anchor):
        return
    if any(each.id == id or _covers(each, correction.at) for each in await _withdrawals(store, anchor.id)):
        return
    old = await store.timeline(anchor)
    stays = stays_of(old.waypoints)
    wrong = next((stay for stay in reversed(stays) if not correction.at or stay.seen[0].time <= correction.at), None)
    if wrong is None:
        return
    kept = stays_of(point for stay in stays if stay is not wrong for point in stay.waypoints)
    staying = {point.episode for stay in kept for point in stay.ends}
    lost = [point for point in old.waypoints if point.episode not in staying or point.follows in wrong.names]
    withdrawal = Withdrawal(
        id=id,
        derived_from=(correction.id, *dict.fromkeys(point.sighting for point in lost if point.sighting)),
        label=anchor.label,
        anchor=anchor.id,
        since=wrong.seen[0].time,
        until=wrong.waypoints[-1].time,
        strength=anchor.strength,
        waypoints=lost,
    )
    new = old.revised(kept)
    await store.rewrite(old.documents, [*(new.documents if new else ()), withdrawal])


async def restore(store: Store, correction_id: str, *, erased: bool) -> None:
    """A correction that was `erased` showed an object that is now forgotten, and so do the stay's sightings."""
    if (withdrawal := await store.get(_withdrawal_id(correction_id), Withdrawal)) is None:
        return
    others = [each for each in await _withdrawals(store, withdrawal.anchor) if each.id != withdrawal.id]
    waypoints = [
        point
        for point in withdrawal.waypoints
        if _covers(withdrawal, point.time) or not any(_covers(each, point.time) for each in others)
    ]
    before: list[Document] = [withdrawal]
    after: list[Document] = []
    if erased:
        wrong = {point.sighting for point in withdrawal.waypoints if _covers(withdrawal, point.time)}
        before += filter(None, [await store.get(id, Sighting) for id in wrong])
    elif anchor := await store.get(withdrawal.anchor, Anchor):
        old = await store.timeline(anchor)
        before += old.documents
        after = (old.revised(stays_of([*waypoints, *old.waypoints])) or old).documents
    else:
        named = {"id": withdrawal.anchor, "label": withdrawal.label, "strength": withdrawal.strength}
        after = restored(waypoints, **named).documents
    await store.rewrite(before, after)
