"""Turns the candidates that show a newly taught object into its past, and back if the lesson is undone.

Each is one transaction, so that a crash or a second attempt changes nothing.
"""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta

import numpy as np

from activemem import Blob, Candidate, Document, Episode, InputError, Sighting, View, literal, stable_id
from activemem_agents.anchoring.matched_stays import MatchedPast, MatchedStay
from activemem_agents.anchoring.store import AnchorStore
from activemem_agents.anchoring.timeline import Stay, stays_of
from activemem_agents.anchoring.world import World
from activemem_schemas.crops import in_frame, out_of_frame
from activemem_schemas.kinds.anchors import Recalled, Site, Waypoint, Withdrawal
from activemem_schemas.kinds.recollections import Recollection
from activemem_vision.places.surfaces import lying_on

_PLACE = {"world", "position", "uncertainty_m", "size_m"}
_FRAME = ("camera", "box", "width", "height", "intrinsics", "placement", "framing")


async def take_in(store: AnchorStore, world: World, recollection_id: str) -> None:
    recollection = await store.get(recollection_id, Recollection)
    if not (recollection and recollection.pending):
        return
    label, matches = recollection.label, []
    if any([await store.get(id, View) for id in recollection.lesson]):
        for match in recollection.matches:
            if candidate := await store.get(match.candidate, Candidate):
                with suppress(InputError):  # its crop is damaged
                    picture = await asyncio.to_thread(in_frame, candidate, await store.memory.read(candidate.crop))
                    stay = _stay_of(candidate, match.score, Blob.of(picture), world, recollection)
                    matches.append(MatchedStay(stay, match.score, candidate))
    stored = [await store.timeline(anchor) for anchor in store.anchors_of(label)]
    past = MatchedPast(stored, await store.find(Withdrawal, f"@label={literal(label)}"), matches, world.settings)
    documents = past.documents(label)
    owners = {id: getattr(each, "anchor", each.id) for each in documents for id in each.derived_from}
    sightings = (sighting for each in past.taken for sighting in _sightings_of(each, recollection))
    used = [each.changed(anchor=owners[each.id]) for each in sightings if each.id in owners]
    taken = {each.candidate.id: each.candidate for each in past.taken if each.candidate}
    chosen = [each.changed(taken=each.candidate in taken) for each in recollection.matches]
    await store.rewrite(
        [*(document for each in stored for document in each.documents), *taken.values(), recollection],
        [*used, *documents, recollection.changed(pending=False, matches=chosen)],
    )


def _name(candidate: Candidate, recollection: Recollection) -> str:
    """A candidate that was given back may be taken again, while its first sighting is kept for an undo."""
    return stable_id(Sighting.KIND, candidate.id, str(recollection.revision))


def _stay_of(candidate: Candidate, score: float, picture: Blob, world: World, recollection: Recollection) -> Stay:
    site = Site(**candidate.model_dump(include={"camera", "box", "framing", *_PLACE}), seen=candidate.crop_time)
    site = site.changed(doubt="look-alike" if score < world.settings.sure_strength else None)
    if site.world and site.position:
        reach_m = (site.size_m or 0) + (site.uncertainty_m or 0)
        site = site.changed(plane=lying_on(world.surfaces, site.world, np.array(site.position), reach_m))
    elif not site.world:
        unposed = (each.id for each in world.surfaces if each.world is None and each.camera == site.camera)
        site = site.changed(plane=next(unposed, None))
    name, first = _name(candidate, recollection), min(candidate.time or candidate.last_seen, candidate.last_seen)
    arrived = Waypoint(
        role="arrived",
        time=first,
        stay=name,
        episode=stable_id(Episode.KIND, name),
        sighting=name,
        reliability=score,
        site=site,
        image=picture,
    )
    stay = Stay([arrived, arrived.changed(role="seen", time=candidate.last_seen)], names={name})
    if candidate.gone and candidate.gone > candidate.last_seen:
        empty = stable_id(Sighting.KIND, name, "gone")
        ending = {"episode": stable_id(Episode.KIND, empty), "sighting": empty, "image": None}
        stay.gone = arrived.changed(role="gone", time=candidate.gone, **ending)
    return stay


def _sightings_of(match: MatchedStay, recollection: Recollection) -> Iterator[Sighting]:
    """Of the thing, and of its empty place, of which no picture was kept."""
    candidate = match.candidate
    assert candidate
    name, stored, ttl_s = _name(candidate, recollection), candidate.stored, candidate.ttl_s
    seen = Sighting(
        id=name,
        time=candidate.crop_time,
        derived_from=recollection.derived_from,
        label=recollection.label,
        score=match.score,
        image=next(point.image for point in match.stay.seen if point.sighting == name),
        recalled=Recalled(
            **candidate.model_dump(include={"crop_box", "networks", "descriptors"}),
            candidate=candidate.id,
            lesson=recollection.lesson,
            until=match.last,
            expires=stored + timedelta(seconds=ttl_s) if stored and ttl_s else None,
        ),
        **{field: getattr(candidate, field) for field in _FRAME},
    )
    yield seen
    empty = stable_id(Sighting.KIND, name, "gone")
    yield seen.changed(id=empty, time=candidate.gone, empty=True, score=0, image=None, recalled=None)


async def take_back(store: AnchorStore, label: str) -> None:
    """The stays whose views have all been dropped, unless a camera has recognised the object there since."""
    named = f"@label={literal(label)}"
    recalled = {each.id: each.recalled for each in await store.find(Sighting, f"{named} and recalled")}
    views = {each.id for each in await store.find(View, named)} if recalled else set()
    ends = {id: each.until for id, each in recalled.items() if each and views.isdisjoint(each.lesson)}
    if not ends:
        return
    before: list[Document] = []
    after: list[Document] = []
    for anchor in store.anchors_of(label):
        old = await store.timeline(anchor)
        stays = stays_of(old.waypoints)
        undone = [stay for stay in stays if all(p.sighting in ends and p.time <= ends[p.sighting] for p in stay.seen)]
        if undone:
            new = old.revised([stay for stay in stays if stay not in undone])
            evidence = {point.sighting for stay in undone for point in stay.waypoints}
            before += [*old.documents, *filter(None, [await store.get(id, Sighting) for id in evidence])]
            after += [*(new.documents if new else ()), *await candidates_again(store, undone)]
    if before:
        await store.rewrite(before, after)


async def candidates_again(store: AnchorStore, stays: Iterable[Stay]) -> list[Candidate]:
    """For the stays that were candidates once, and turn out not to be the object's."""
    candidates, now = [], store.memory.now()
    for stay in stays:
        sighting = await store.get(stay.seen[0].sighting, Sighting)
        if not (sighting and sighting.image and (was := sighting.recalled)):
            continue
        if (was.expires and was.expires <= now) or await store.get(was.candidate, Candidate):
            continue
        crop = await asyncio.to_thread(out_of_frame, await store.memory.read(sighting.image), was.crop_box)
        candidates.append(
            Candidate(
                **was.model_dump(include={"crop_box", "networks", "descriptors"}),
                **stay.seen[0].site.model_dump(include=_PLACE),
                **{field: getattr(sighting, field) for field in _FRAME},
                id=was.candidate,
                time=stay.seen[0].time,
                ttl_s=(was.expires - now).total_seconds() if was.expires else None,
                last_seen=stay.seen[-1].time,
                gone=stay.gone.time if stay.gone else None,
                crop_time=sighting.time,
                crop_bytes=len(crop),
                crop=Blob.of(crop),
            )
        )
    return candidates
