"""Pairs the things that are known with those that a keyframe shows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from activemem_agents.candidates.settings import CandidateSettings
from activemem_agents.candidates.things import Thing
from activemem_vision.geometry import padded, shared_area
from activemem_vision.places.image_place import ExpectedView
from activemem_vision.places.measurements import Measurement
from activemem_vision.recognition.proposal_table import RatedProposal

SAME_VIEW_RAD = 0.05
_SAME_COLOURS, _SAME_FROM_ELSEWHERE = 0.85, 0.65
_LIKENESS_COST = 60
"""What a similarity of 1 is worth in squared Mahalanobis distance, where several pairings are possible."""


@dataclass(frozen=True, eq=False)
class Sighted:
    proposal: RatedProposal
    measurement: Measurement


class Pair(NamedTuple):
    thing: Thing
    sighted: Sighted
    likeness: float
    distance: float = 0


def by_place(
    expected: dict[Thing, ExpectedView | None], sighted: Sequence[Sighted], settings: CandidateSettings
) -> list[Pair]:
    pairs = []
    for thing, each, likeness, _ in _alike(expected, sighted, settings.alike):
        view = expected[thing]
        if view and not shared_area(padded(view.box, max(view.box[2:]) / 2), each.proposal.box):
            continue
        if likeness < settings.same and view and _is_replaced(view, each.measurement):
            continue
        new_angle = likeness > settings.same and not (view and view.turn_rad <= SAME_VIEW_RAD)
        gate = settings.places.vicinity if new_angle else settings.places.gate
        distance = thing.place.distance(each.measurement) if thing.place else None
        if distance is not None and distance <= gate:
            pairs.append(Pair(thing, each, likeness, distance))
    return pairs


def _is_replaced(view: ExpectedView, measurement: Measurement) -> bool:
    """Whether another thing lies there: its colours have changed, and those round it, so the light, have not."""
    then, now = view.known.appearance, measurement.appearance
    least = _SAME_COLOURS if view.turn_rad <= SAME_VIEW_RAD else _SAME_FROM_ELSEWHERE
    return bool(then and now and then.similarity(now) < least and then.surroundings_alike(now) > _SAME_COLOURS)


def by_looks(things: Iterable[Thing], sighted: Sequence[Sighted], settings: CandidateSettings) -> list[Pair]:
    return list(_alike(things, sighted, settings.same))


def assign(pairs: Iterable[Pair]) -> dict[Sighted, Thing]:
    """One to one: the best pairs first, and candidates before what is not yet one."""
    owners: dict[Sighted, Thing] = {}
    for pair in sorted(pairs, key=lambda p: (not p.thing.confirmed, p.distance - _LIKENESS_COST * p.likeness)):
        if pair.sighted not in owners and pair.thing not in owners.values():
            owners[pair.sighted] = pair.thing
    return owners


def _alike(things: Iterable[Thing], sighted: Sequence[Sighted], least: float) -> Iterator[Pair]:
    embeddings = np.array([each.proposal.descriptors.embedding for each in sighted])
    for thing in things if sighted else ():
        likeness = thing.likeness(embeddings)
        yield from (Pair(thing, sighted[i], likeness.item(i)) for i in np.flatnonzero(likeness > least).tolist())
