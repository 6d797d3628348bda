"""Turns the candidates that show a newly taught object into its past, and back if the lesson is undone.

Each is one transaction, so that a crash or a second attempt changes nothing.
"""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta

from activemem import Blob, Candidate, Document, Episode, InputError, Sighting, View, literal, stable_id
from activemem_agents.anchoring.matched_stays import MatchedPast, MatchedStay
from activemem_agents.anchoring.settings import AnchoringSettings
from activemem_agents.anchoring.store import AnchorStore
from activemem_agents.anchoring.timeline import Stay, stays_of
from activemem_schemas.crops import in_frame, out_of_frame
from activemem_schemas.kinds.anchors import Recalled, Waypoint, Withdrawal
from activemem_schemas.kinds.candidates import CandidatePresence
from activemem_schemas.kinds.candidates import Stay as EarlierStay
from activemem_schemas.kinds.recollections import Recollection

_PLACE = {"world", "position", "uncertainty_m", "size_m", "plane"}
_CROP = {"crop_box", "networks", "descriptors", "meaning"}
_FRAME = ("camera", "box", "width", "height", "intrinsics", "placement", "framing")


async def take_in(store: AnchorStore, settings: AnchoringSettings, recollection_id: str) -> None:
    recollection = await store.get(recollection_id, Recollection)
    if not (recollection and recollection.pending):
        return
    label, matches = recollection.label, list[MatchedStay]()
    if any([await store.get(id, View) for id in recollection.lesson]):
        presences = await store.memory.find(CandidatePresence)
        for match in recollection.matches:
            if candidate := await store.get(match.candidate, Candidate):
                later = (each.last_seen for one in presences for each in one.seen if each.candidate == candidate.id)
                if (last_seen := max(later, default=candidate.last_seen)) > candidate.last_seen:
                    candidate = candidate.changed(last_seen=last_seen, doubt=None)
                with suppress(InputError):  # its crop is damaged
                    picture = await asyncio.to_thread(in_frame, candidate, await store.memory.read(candidate.crop))
                    doubtful, turn = match.score < settings.sure_strength, str(recollection.revision)
                    matches += _stays_of(candidate, match.score, Blob.of(picture), doubtful, turn)
    given = {each: each.stay.ends for each in matches}
    stored = [await store.timeline(anchor) for anchor in store.anchors_of(label)]
    withdrawals = await store.find(Withdrawal, f"@label={literal(label)}")
    past = await asyncio.to_thread(MatchedPast, stored, withdrawals, matches, settings)
    documents = past.documents(label)
    owners = {id: getattr(each, "anchor", each.id) for each in documents for id in each.derived_from}
    sightings = (sighting for each in past.taken for sighting in _sightings_of(each, given[each], recollection))
    used = [each.changed(anchor=owners[each.id]) for each in sightings if each.id in owners]
    taken = {each.candidate.id: each.candidate for each in past.taken if each.candidate}
    chosen = [each.changed(taken=each.candidate in taken) for each in recollection.matches]
    await store.rewrite(
        [*(document for each in stored for document in each.documents), *taken.values(), recollection],
        [*used, *documents, recollection.changed(pending=False, matches=chosen)],
    )


def _stays_of(candidate: Candidate, score: float, picture: Blob, doubtful: bool, turn: str) -> Iterator[MatchedStay]:
    """`turn` enters the ids: a candidate that was given back may be taken again while an undo keeps its sighting."""
    site = candidate.site.changed(doubt="look-alike" if doubtful else None)
    for number, (since, last_seen, gone) in enumerate(candidate.stays):
        name = stable_id(Sighting.KIND, candidate.id, str(number), turn)
        named = {"stay": name, "sighting": name, "episode": stable_id(Episode.KIND, name)}
        arrived = Waypoint(role="arrived", time=since, reliability=score, site=site, image=picture, **named)
        stay = Stay([arrived, arrived.changed(role="seen", time=last_seen)], names={name})
        if gone and gone > last_seen:
            empty = stable_id(Sighting.KIND, name, "gone")
            ending = {"episode": stable_id(Episode.KIND, empty), "sighting": empty, "image": None}
            stay.gone = arrived.changed(role="gone", time=gone, **ending)
        yield MatchedStay(stay, score, candidate)


def _sightings_of(match: MatchedStay, ends: Sequence[Waypoint], recollection: Recollection) -> Iterator[Sighting]:
    """Of the thing, and of its empty place, of which no picture was kept. `ends` are as the candidate gave them."""
    candidate = match.candidate
    assert candidate
    stored, ttl_s = candidate.stored, candidate.ttl_s
    seen = Sighting(
        id=ends[0].stay,
        time=candidate.crop_time,
        derived_from=recollection.derived_from,
        label=recollection.label,
        score=match.score,
        image=ends[0].image,
        recalled=Recalled(
            **candidate.model_dump(include=_CROP),
            candidate=candidate.id,
            lesson=recollection.lesson,
            until=match.last,
            expires=stored + timedelta(seconds=ttl_s) if stored and ttl_s else None,
        ),
        **{field: getattr(candidate, field) for field in _FRAME},
    )
    yield seen
    for gone in (point for point in ends if point.role == "gone"):
        yield seen.changed(id=gone.sighting, time=gone.time, empty=True, score=0, image=None, recalled=None)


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
            after += [*(new.documents if new else ()), *await candidates_again(store, stays, undone)]
    if before:
        await store.rewrite(before, after)


async def candidates_again(store: AnchorStore, stays: list[Stay], undone: Iterable[Stay]) -> list[Candidate]:
    """For those of an anchor's stays that were candidates once, and turn out not to be the object's."""
    candidates: dict[str, Candidate] = {}
    now = store.memory.now()
    for stay in undone:
        sighting = await store.get(stay.seen[0].sighting, Sighting)
        if not (sighting and sighting.image and (was := sighting.recalled)):
            continue
        if (was.expires and was.expires <= now) or await store.get(was.candidate, Candidate):
            continue
        ending = stay.gone or next((each.seen[0] for each in stays[stays.index(stay) + 1 :]), None)
        since, last_seen, gone = stay.seen[0].time, stay.seen[-1].time, ending.time if ending else None
        if known := candidates.get(was.candidate):
            ended = EarlierStay(since=known.stays[-1][0], last_seen=known.last_seen, gone=known.gone or since)
            earlier = [*known.earlier, ended]
            candidates[known.id] = known.changed(earlier=earlier, returned=since, last_seen=last_seen, gone=gone)
            continue
        crop = await asyncio.to_thread(out_of_frame, await store.memory.read(sighting.image), was.crop_box)
        candidates[was.candidate] = Candidate(
            **was.model_dump(include=_CROP),
            **stay.seen[0].site.model_dump(include=_PLACE),
            **{field: getattr(sighting, field) for field in _FRAME},
            id=was.candidate,
            time=since,
            ttl_s=(was.expires - now).total_seconds() if was.expires else None,
            last_seen=last_seen,
            gone=gone,
            crop_time=sighting.time,
            crop_bytes=len(crop),
            crop=Blob.of(crop),
        )
    return list(candidates.values())
