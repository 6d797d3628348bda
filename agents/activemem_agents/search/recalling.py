"""Looks for each newly taught object among the candidates, so that anchoring can make them its past."""

import asyncio
from contextlib import suppress

from activemem import Candidate, Conflict, InputError, Memory, NotFound, ObjectModel
from activemem_agents.search.index import CandidateIndex
from activemem_schemas.kinds.exclusions import Exclusion
from activemem_schemas.kinds.recollections import Match, Recollection
from activemem_vision.arrays import Image
from activemem_vision.exclusions import Excluded
from activemem_vision.features.networks.embedding import Embedding
from activemem_vision.recognition.detections import DetectionSettings
from activemem_vision.recognition.gallery import Gallery
from activemem_vision.recognition.known import KnownObjects
from activemem_vision.recognition.models import spread_out
from activemem_vision.recognition.search import rank_box

_MOST_CUES = 6
_MOST_VERIFIED = 96
MOST_MISSES = 16
"""In a row. The rest of the short list resembles the object still less, and is left."""


class Recalling:
    """A recollection says which model it was made for, so after a restart the memory alone says what is left to do."""

    def __init__(self, memory: Memory, index: CandidateIndex) -> None:
        self._memory, self._index = memory, index
        self._models: dict[str, ObjectModel] = {}
        self._known = KnownObjects()
        self._loaded: dict[str, int | None] = {}
        """The revisions in `_known`. A model is read only once there is something to compare it with."""
        self._due: list[str] = []
        self._turn = asyncio.Lock()

    def put(self, model: ObjectModel) -> None:
        """A quick model knows nothing of the object's surroundings, and takes more look-alikes for it."""
        self._models[model.id] = model
        if model.stage == "consolidated":
            self._due.append(model.id)

    def discard(self, id: str) -> None:
        self._models.pop(id, None)
        self._known.discard(id)
        self._loaded.pop(id, None)
        self._due.append(id)

    async def catch_up(self) -> None:
        """The latest first, as somebody may be waiting. What fails is tried again with the next change."""
        async with self._turn:
            while self._due:
                id = self._due.pop()
                try:
                    with suppress(Conflict, NotFound):  # it has been changed or forgotten, and that event follows
                        await self._recall(id)
                except BaseException:
                    self._due.insert(0, id)
                    raise

    async def _recall(self, model_id: str) -> None:
        id, earlier = Recollection.id_for(model_id), None
        if (model := self._models.get(model_id)) is None:
            await self._memory.remove(id)
            return
        with suppress(NotFound):
            earlier = await self._memory.get(id, Recollection)
        if model.stage != "consolidated" or (earlier and earlier.basis == model.basis):
            return
        views = tuple(each.view for each in model.learned)
        compared = set(earlier.views) - set(earlier.lesson if earlier.pending else ()) if earlier else set()
        new = tuple(view for view in views if view not in compared)
        exclusions = await self._memory.find(Exclusion) if new else []
        matches = await self._compare(model, exclusions) if self._index or exclusions else []
        about = {"label": model.label, "basis": model.basis, "views": views, "lesson": new or views}
        await self._memory.put(
            Recollection(id=id, derived_from=(model.id,), pending=bool(matches), matches=matches, **about)
        )

    async def _compare(self, model: ObjectModel, exclusions: list[Exclusion]) -> list[Match]:
        """Lifts the object's exclusion, and returns its matches."""
        await self._load()
        networks, gallery = await self._known.ready()
        if model.label not in gallery.models:
            return []
        cues = gallery.models[model.label].cues
        for exclusion in exclusions:
            if Excluded(exclusion).is_taught_as(model.label, cues):
                with suppress(NotFound):
                    await self._memory.remove(exclusion.id)
        matches, misses = list[Match](), 0
        for id in self._index.nearest(cues[spread_out(cues, _MOST_CUES)], _MOST_VERIFIED):
            score = 0.0
            with suppress(NotFound, InputError):  # it has gone meanwhile, or its crop is no picture
                candidate = await self._memory.get(id, Candidate)
                crop = await self._memory.read_image(candidate.crop)
                score = await asyncio.to_thread(score_of, networks.embedding, gallery, model.label, candidate, crop)
            if score > DetectionSettings.least_score:
                matches.append(Match(candidate=id, score=round(score, 3)))
                misses = 0
            elif (misses := misses + 1) == MOST_MISSES:
                break
        return matches

    async def _load(self) -> None:
        """All of them, as the other objects are its rivals."""
        for model in [each for each in self._models.values() if self._loaded.get(each.id, 0) != each.revision]:
            with suppress(NotFound):
                features = await self._memory.read(model.features)
                if model.id in self._models:
                    self._known.add(model, features)
                    self._loaded[model.id] = model.revision


def score_of(embedding: Embedding, gallery: Gallery, label: str, candidate: Candidate, crop: Image) -> float:
    """The probability that the candidate is that object."""
    ranked = rank_box(embedding, gallery, crop, candidate.box_in_crop(crop.shape[1], crop.shape[0]))
    return next((each.score for each in ranked if each.label == label), 0)
