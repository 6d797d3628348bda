"""Each question of space is one: the things in a region, nearest first."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import NamedTuple

import numpy as np

from activemem_schemas.answers import LeftOut, Origin, SpaceAnswer, SpaceIntent, Thing
from activemem_schemas.fields import Vector3
from activemem_schemas.problems import Refusal
from activemem_schemas.searching import MOST_RESULTS
from activemem_server.objects import sentences
from activemem_server.objects.conversion import TWINS_M, Conversion
from activemem_server.objects.guessing import Guesses, Search, guess
from activemem_server.objects.naming import labels_of_kind
from activemem_server.objects.queries import ObjectQueries
from activemem_server.objects.space import wording
from activemem_server.objects.space.origins import Origins, Viewpoint
from activemem_server.objects.space.regions import Frustum, Inside, Region
from activemem_server.objects.space.worlds import Worlds
from activemem_server.objects.time_phrases import Clock
from activemem_server.storage.records import label_key
from activemem_vision.arrays import Array

NEAR_M, THINGS = 0.5, 50
"""The radius of "near", and the most things in an answer, unless the question says."""
_CENTRE_GUESSES = 10


@dataclass(frozen=True)
class SpaceQuestion:
    """It is asked from an `object`, a `point`, or else the `camera`."""

    intent: SpaceIntent
    object: str | None = None
    point: Vector3 | None = None
    camera: Viewpoint = field(default_factory=Viewpoint)
    world: str | None = None
    radius_m: float | None = None
    kind: str | None = None
    untaught: bool | None = None
    """Whether untaught things count. If it does not say, they do where no taught one answers: where
    none is in the region or, with a `kind`, where none of that kind is known to be anywhere."""
    at: datetime | None = None
    limit: int | None = None
    exact: bool | None = None
    """The `kind` is one object's label."""


class _Found(NamedTuple):
    """The nearest of the `total` things in a region."""

    things: list[Thing]
    total: int
    elsewhere: LeftOut
    unplaced: LeftOut


class Space:
    """One request's view of where things are."""

    def __init__(self, queries: ObjectQueries, worlds: Worlds, search: Search) -> None:
        self._queries, self._worlds, self._search = queries, worlds, search

    async def answer(self, asked: SpaceQuestion, clock: Clock) -> SpaceAnswer:
        await self._worlds.catch_up()
        taught = await asyncio.to_thread(self._queries.things, asked.at)
        origin, frustum = await self._origin(asked, taught)
        radius_m = asked.radius_m or (NEAR_M if asked.intent == "near" else None)
        region = Region(origin.position, radius_m, frustum)
        into = await asyncio.to_thread(lambda: Conversion(self._queries.present.links, origin.world))
        limit = asked.limit or (1 if asked.intent == "nearest" else THINGS)
        itself = {origin.thing.id, origin.thing.maybe or ""} if origin.thing else set()
        meant = await asyncio.to_thread(self._of_kind, asked)
        answer = SpaceAnswer(origin=origin, radius_m=radius_m, at=asked.at, kind=asked.kind, meant=meant)

        wanted = [each for each in taught if not asked.kind or each.label in meant]
        found = [await asyncio.to_thread(_among, wanted, region, into, itself)]
        answered = any(not each.gone for each in wanted) if asked.kind else bool(found[0].total)
        answer.untaught = not answered if asked.untaught is None else asked.untaught
        if answer.untaught and asked.kind:
            guesses, answer.unsearched = await guess(self._search, asked.kind, asked.at, MOST_RESULTS)
            answer.search_was_cut = len(guesses) == MOST_RESULTS
            found.append(_among([each for each in guesses if each.label not in meant], region, into, itself))
        elif answer.untaught:
            found.append(await asyncio.to_thread(self._untaught, region, into, itself, asked.at, limit))
        elif asked.untaught is None and not asked.kind and asked.intent != "nearest":
            answer.untaught_there = (await asyncio.to_thread(self._untaught, region, into, itself, asked.at, 0)).total

        answer.things = sorted((one for each in found for one in each.things), key=_nearness)[:limit]
        if up := await asyncio.to_thread(self._worlds.up, origin.world):
            for thing in answer.things:
                thing.above_m = round(float(np.subtract(thing.position or (), origin.position) @ up), 4)
        answer.count = sum(each.total for each in found)
        answer.elsewhere = _together([each.elsewhere for each in found])
        answer.unplaced = _together([each.unplaced for each in found])
        answer.text = wording.answer(asked.intent, asked.object or "", answer, clock)
        return answer

    def _of_kind(self, asked: SpaceQuestion) -> list[str]:
        if not asked.kind:
            return []
        return [asked.kind] if asked.exact else labels_of_kind(asked.kind, self._queries.present.labels)

    async def _origin(self, asked: SpaceQuestion, taught: list[Thing]) -> tuple[Origin, Frustum | None]:
        world = await self._worlds.find(asked.world) if asked.world else None
        origins = await asyncio.to_thread(Origins, self._worlds, world, asked.at)
        if asked.intent == "visible":
            return await asyncio.to_thread(origins.view, asked.camera)
        if asked.point:
            return await asyncio.to_thread(origins.point, asked.point), None
        if not asked.object:
            return await asyncio.to_thread(origins.camera, asked.camera.name), None
        found = await asyncio.to_thread(self._named, asked.object, taught, asked.at)
        if not found:
            guesses = await guess(self._search, asked.object, asked.at, _CENTRE_GUESSES)
            found = guesses.things or await asyncio.to_thread(self._refuse, asked.object, guesses, asked.at)
        return await asyncio.to_thread(origins.thing, asked.object, found), None

    def _named(self, words: str, taught: list[Thing], at: datetime | None) -> list[Thing]:
        """By a label or an id. It is empty only for what was never taught."""
        if meant := self._queries.present.meant(label_key(words)):
            if found := [each for each in taught if each.label in meant]:
                return found
            raise Refusal("invalid", f"{sentences.listed(meant)} {'had' if at else 'has'} not been seen yet")
        if label_key(words) in self._queries.present.place_names.values():
            raise Refusal("invalid", f"{words!r} is a place, not a point: ask what is on it")
        untaught = self._queries.candidate(words, at)
        return [untaught] if untaught else [each for each in taught if each.id == words]

    def _refuse(self, words: str, guesses: Guesses, at: datetime | None) -> list[Thing]:
        suggestions = self._queries.present.suggestions(label_key(words))
        raise Refusal("not-found", " ".join(sentences.unknown(words, suggestions, guesses.failure, at)))

    def _untaught(self, region: Region, into: Conversion, itself: set[str], at: datetime | None, limit: int) -> _Found:
        located = self._worlds.candidates.located(into.world_from, at)
        inside = region.inside(located.positions)
        ids = located.ids[inside.indices]
        is_other = np.all([ids != id for id in itself or ("",)], axis=0)
        is_itself = ~is_other
        for one, twin in _twins(located.positions[inside.indices], located.world_numbers[inside.indices]):
            is_other[one if is_itself[twin] else twin] = False
        (others,) = np.nonzero(is_other)

        def nearest() -> Iterator[Thing]:
            for n in others[np.argsort(inside.distances_m[others], kind="stable")]:
                if thing := self._queries.candidate(ids[n], at):
                    yield _measured(into.of(thing), inside, n)

        left_out = LeftOut(untaught=located.elsewhere, worlds=located.other_worlds), LeftOut(untaught=located.unplaced)
        return _Found(list(islice(nearest(), limit)), len(others), *left_out)


def _twins(positions: Array, worlds: Array) -> Iterator[tuple[int, int]]:
    """The pairs of candidates that are one thing, seen in two worlds."""
    for world in np.unique(worlds)[1:]:
        from scipy.spatial import KDTree

        (earlier,), (its_own,) = np.nonzero(worlds < world), np.nonzero(worlds == world)
        gaps_m, nearest = KDTree(positions[its_own]).query(positions[earlier], distance_upper_bound=TWINS_M)
        close = np.isfinite(gaps_m)
        yield from zip(earlier[close], its_own[nearest[close]], strict=True)


def _among(things: Sequence[Thing], region: Region, into: Conversion, itself: set[str]) -> _Found:
    there = [each for each in things if not each.gone and itself.isdisjoint({each.id, each.maybe})]
    placed = [each for each in there if each.position and each.world]
    here = [into.of(each) for each in placed if each.world in into.world_from]
    inside = region.inside(np.array([each.position for each in here], float))
    found = [_measured(here[index], inside, n) for n, index in enumerate(inside.indices)]
    elsewhere = _left_out([each for each in placed if each.world not in into.world_from])
    return _Found(found, len(found), elsewhere, _left_out([e for e in there if not (e.position and e.world)]))


def _measured(thing: Thing, inside: Inside, n: int) -> Thing:
    x, y = inside.pixels[n].round(1).tolist()
    pixel = None if math.isnan(x) else (x, y)
    return thing.model_copy(update={"distance_m": round(float(inside.distances_m[n]), 4), "pixel": pixel})


def _nearness(thing: Thing) -> tuple[float, str]:
    return thing.distance_m or 0, thing.id


def _left_out(things: Sequence[Thing]) -> LeftOut:
    labels = sorted({each.label for each in things if each.label})
    worlds = sorted({each.world for each in things if each.world and each.position})
    return LeftOut(labels=labels, untaught=sum(not each.label for each in things), worlds=worlds)


def _together(parts: Sequence[LeftOut]) -> LeftOut:
    labels = sorted({label for each in parts for label in each.labels})
    worlds = sorted({world for each in parts for world in each.worlds})
    return LeftOut(labels=labels, untaught=sum(each.untaught for each in parts), worlds=worlds)
