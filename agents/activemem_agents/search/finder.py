"""Finds the candidates and the taught objects that fit words or an example picture."""

import asyncio
from collections.abc import Sequence
from itertools import islice

import numpy as np

from activemem import Candidate, InputError, Memory, NotFound
from activemem_agents.search.index import CandidateIndex, Shortlist
from activemem_agents.search.ranking import ranked
from activemem_agents.search.settings import SearchSettings
from activemem_agents.search.taught import Look, TaughtLooks
from activemem_schemas.kinds.search import Match, SearchRequest
from activemem_vision.arrays import Image, Vectors
from activemem_vision.geometry import Box
from activemem_vision.recognition import descriptions, examples
from activemem_vision.recognition.descriptions import Description
from activemem_vision.recognition.examples import Example, appearance_of

_MOST_SCORED = 500
"""Of the crops within the scope that are nearest to the words."""
_SPARE = 10
"""Results beyond the limit, as the server leaves out the candidates that are taught objects."""


class Finder:
    """It reads the index only between two awaits, so events may change that while it works."""

    def __init__(self, memory: Memory, index: CandidateIndex, taught: TaughtLooks, settings: SearchSettings) -> None:
        self._memory, self._index, self._taught, self._settings = memory, index, taught, settings

    async def by_words(self, request: SearchRequest, words: str) -> list[Match]:
        description = await asyncio.to_thread(Description, words)
        least, matches = self._settings.least_for_words, []
        if looks := self._taught.looks():
            matches += _of_objects(
                looks, description.scores(np.stack([each.meaning for each in looks]), len(looks)), least
            )
        if near := self._index.like(description.meaning, _MOST_SCORED, descriptions.LEAST_SIMILARITY, request):
            scores = description.scores(
                near.meanings, near.among, *self._index.detections(near.keys, description.embedding)
            )
            matches += self._of_candidates(near, scores, least, request.limit)
        return sorted(matches, key=lambda each: -each.score)

    async def by_picture(self, request: SearchRequest, image: Image) -> list[Match]:
        example, settings = await asyncio.to_thread(Example, image, request.box), self._settings
        least, matches = settings.least_for_pictures, []
        if near := self._index.like(example.meaning, _MOST_SCORED, examples.LEAST_SIMILARITY, request):
            scores = np.full(len(near.ids), -1, np.float32)
            for row in self._worth_verifying(near, example, max(settings.verified, request.limit)):
                scores[row] = await self._verify_crop(example, near.ids[row], near.meanings[row])
            matches += self._of_candidates(near, scores, least, request.limit)
        looks = [each for each in self._taught.looks() if example.similarity(each.meaning) > examples.LEAST_SIMILARITY]
        looks = sorted(looks, key=lambda each: -float(example.similarity(each.meaning)))[: settings.verified // 2]
        matches += _of_objects(looks, np.array([await self._verify_view(example, each) for each in looks]), least)
        return sorted(matches, key=lambda each: -each.score)

    def _worth_verifying(self, near: Shortlist, example: Example, count: int) -> list[int]:
        """The nearest, and the latest of those that are very near: a thing may have been in many places."""
        alike = np.flatnonzero(example.similarity(near.meanings) >= self._settings.same_thing).tolist()
        latest = sorted(alike, key=lambda row: -near.stays_s[row, 1])[: count // 2]
        return list(dict.fromkeys([*latest, *range(len(near.ids))]))[:count]

    async def _verify_crop(self, example: Example, id: str, meaning: Vectors) -> float:
        try:
            candidate = await self._memory.get(id, Candidate)
            crop = await self._memory.read_image(candidate.crop)
        except (NotFound, InputError):  # it has gone meanwhile, or its crop is no picture
            return 0
        return await _verify(example, crop, candidate.box_in_crop(crop.shape[1], crop.shape[0]), meaning)

    async def _verify_view(self, example: Example, look: Look) -> float:
        try:
            return await _verify(example, await self._memory.read_image(look.view.image), look.box, look.meaning)
        except NotFound:
            return 0

    def _of_candidates(self, near: Shortlist, scores: Vectors, least: float, limit: int) -> list[Match]:
        rows = np.flatnonzero(scores >= least)
        order = ranked(scores[rows], near.meanings[rows], near.stays_s[rows], self._settings.same_thing)
        return [Match(candidate=near.ids[rows[each.row]], score=each.score) for each in islice(order, limit + _SPARE)]


async def _verify(example: Example, image: Image, box: Box, meaning: Vectors) -> float:
    return await asyncio.to_thread(lambda: example.score(appearance_of(image, box), meaning))


def _of_objects(looks: Sequence[Look], scores: Vectors, least: float) -> list[Match]:
    """By the best view of each."""
    best = {looks[row].view.label: float(scores[row]) for row in np.argsort(scores)}
    return [Match(label=label, score=score) for label, score in best.items() if score >= least]
