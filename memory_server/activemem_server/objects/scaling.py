"""Hands a length that a user has measured to the agent that keeps the maps."""

import asyncio

from activemem_schemas.kinds.anchors import Anchor
from activemem_schemas.kinds.maps import ScaleAnswer, ScaleRequest
from activemem_schemas.problems import Refusal
from activemem_schemas.scaling import KnownLength, Scaled
from activemem_server.objects.present import Present, ranked
from activemem_server.objects.providers import Provider
from activemem_server.objects.requests import Insert, Requests
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.storage.journal import Journal


class Scaling:
    def __init__(self, journal: Journal, fleeting: FleetingBuffer, provider: Provider) -> None:
        self._journal = journal
        self._requests = Requests(fleeting, provider, ScaleAnswer, "worlds", "scaled")

    async def scale(self, insert: Insert, known: KnownLength) -> Scaled:
        request = await asyncio.to_thread(_request, Present(self._journal, ()), known)
        with self._requests.queued() as watch:
            async with self._requests.turn:
                answer = await self._requests.ask(insert, watch, request)
        if answer.world is None:
            raise Refusal("invalid", answer.refused or "the pose agent has scaled no world")
        return Scaled(world=answer.world, factor=answer.factor)


def _request(present: Present, known: KnownLength) -> ScaleRequest:
    first, second = (_anchor(present, words) for words in known.between)
    if first.id == second.id:
        raise Refusal("invalid", f"both ends are the {first.label}: name two objects")
    return ScaleRequest(length_m=known.length_m, between=(first.id, second.id), camera=first.camera)


def _anchor(present: Present, words: str) -> Anchor:
    if not (labels := present.meant(words)):
        alike = " or ".join(map(repr, present.suggestions(words)))
        raise Refusal("not-found", f"no object is called {words!r}: {f'try {alike}' if alike else 'teach it first'}")
    there = ranked([each for each in present.anchors.values() if each.label in labels and each.state == "present"])
    if not there:
        raise Refusal("invalid", f"{words!r} is not known to be anywhere: show it to the camera")
    best = there[0]
    if any((each.world, each.maybe) == (best.world, None) and each.id != best.maybe for each in there[1:]):
        raise Refusal("invalid", f"{words!r} fits several things: choose an object of which there is one")
    return best
