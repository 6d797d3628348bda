"""The learning agent's copy of the views, corrections and models, and the work that brings the models up to date."""

import asyncio
import hashlib
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Literal

from activemem import Blob, Conflict, InputError, Memory, NotFound, ObjectModel, View, new_id
from activemem_agents.learning.learner import BoxedPicture, Learner, LearningSettings
from activemem_schemas.dependence import is_unvouched
from activemem_schemas.kinds.objects import Correction, Learned
from activemem_vision.features.appearance import Appearance
from activemem_vision.features.networks import load_networks
from activemem_vision.features.networks.hub import NetworkError
from activemem_vision.recognition import detections
from activemem_vision.recognition.gallery import Gallery
from activemem_vision.recognition.models import Model
from activemem_vision.slow_lane import slow_lane

Material = View | Correction
_Stored = tuple[ObjectModel, Model | None]
"""None if its features cannot be read, as an earlier release's cannot."""

_AT_ONCE = min(os.cpu_count() or 1, 4)
"""The objects that each lane works on. More would wait for one another in Python."""
_SLOW_LANE = slow_lane(_AT_ONCE)
"""Its own, as a consolidation would hold up the other agents' short jobs for seconds."""

log = logging.getLogger(__name__)


def _basis(material: Sequence[Material]) -> str:
    described = "\n".join(f"{each.id} {each.image.sha256} {each.box}" for each in material)
    return hashlib.sha256(described.encode()).hexdigest()[:16]


@contextmanager
def _held(label: str, labels: set[str]) -> Iterator[None]:
    labels.add(label)
    try:
        yield
    finally:
        labels.discard(label)


class TrainingSet:
    """A model is a function of its label's material, so after a crash the memory alone says what is left to do."""

    def __init__(self, memory: Memory, settings: LearningSettings) -> None:
        self._memory, self._settings = memory, settings
        self._material: dict[str, Material] = {}
        self._models: dict[str, _Stored] = {}
        """By id."""
        self._stale: dict[str, None] = {}
        self._learner: Learner | None = None
        self._failure: NetworkError | None = None
        self._loading = asyncio.Lock()
        self._quick, self._slow = asyncio.Semaphore(_AT_ONCE), asyncio.Semaphore(_AT_ONCE)
        self._learning: set[str] = set()
        self._consolidating: set[str] = set()
        """The labels that each lane is at. Whoever has one takes it up again if it has changed meanwhile."""
        self._writing = asyncio.Lock()

    @property
    def behind(self) -> bool:
        return bool(self._stale or self._quick_models())

    def _quick_models(self) -> list[ObjectModel]:
        return [document for document, _ in self._models.values() if document.stage == "quick"]

    def material(self, label: str) -> list[Material]:
        """In an order that does not depend on ids or on the order of arrival."""
        found = (each for each in self._material.values() if each.label == label)
        return sorted(found, key=lambda each: (each.image.sha256, each.box or (), each.id))

    def gallery(self) -> Gallery:
        return Gallery({document.label: model for document, model in self._models.values() if model})

    def _models_of(self, label: str) -> list[_Stored]:
        """A merge leaves two, until the first has been extended."""
        return [each for each in self._models.values() if each[0].label == label]

    async def follow(self, document: Material | ObjectModel) -> None:
        """A rename is one commit, but its events come singly. Read whole, it leaves nothing to learn again."""
        known = self._known(document.id)
        if known is None and not isinstance(document, ObjectModel):
            self._material[document.id] = document
            self._touch(document.label)
        elif known and known.label != document.label:
            async with self._writing:
                found: list[Material | ObjectModel] = [*await self._memory.find(View)]
                found += [*await self._memory.find(Correction), *await self._memory.find(ObjectModel)]
                for each in found:
                    self._update(each)
        else:
            self._update(document)

    def _known(self, id: str) -> Material | ObjectModel | None:
        return self._models[id][0] if id in self._models else self._material.get(id)

    def _update(self, document: Material | ObjectModel) -> None:
        known = self._known(document.id)
        if known is None or (known.revision or 0, known.label == document.label) >= (document.revision or 0, True):
            return
        if not isinstance(document, ObjectModel):
            self._material[document.id] = document
        elif isinstance(known, ObjectModel):  # its features are still the ones that were stored from here
            self._models[document.id] = (
                known.changed(label=document.label, revision=document.revision),
                self._models[document.id][1],
            )
        self._touch(known.label)
        self._touch(document.label)

    def _touch(self, label: str) -> None:
        self._stale.pop(label, None)
        self._stale[label] = None

    async def adopt(self, document: ObjectModel) -> None:
        """Take over a model that was stored before this start. It keeps its id, to which provenance leads."""
        self._stale[document.label] = None
        # One that cannot be read is left alone if it is another recogniser's. The prefix is that of 0.1.0's ids.
        if (document.source or "").endswith("/learning") or document.id.startswith("object-model-"):
            self._models[document.id] = document, None
        with suppress(InputError, NotFound):
            self._models[document.id] = document, Model.from_bytes(await self._memory.read(document.features))

    def drop(self, id: str, revision: int | None) -> None:
        if material := self._material.pop(id, None):
            self._touch(material.label)
            self._learner = None  # its caches hold the picture
        if id in self._models and (self._models[id][0].revision or 0) < (revision or 0):
            self._stale[self._models.pop(id)[0].label] = None

    async def learner(self) -> Learner:
        """A failure stands until `forget_failure`, or else each waiting view would sit out a download of its own."""
        async with self._loading:
            if self._failure:
                raise self._failure
            try:
                learner = self._learner or Learner(await asyncio.to_thread(load_networks), self._settings)
                self._learner = learner
            except NetworkError as error:
                self._failure = error
                raise
            return learner

    def forget_failure(self) -> None:
        self._failure = None

    async def picture(self, material: Material) -> BoxedPicture:
        by_user = not isinstance(material, View) or material.origin == "user"
        return BoxedPicture(await self._memory.read(material.image), material.box, by_user)

    async def appearance(self, material: Material) -> Appearance:
        learner = await self.learner()
        return (await asyncio.to_thread(learner.example, await self.picture(material))).appearance

    async def catch_up(self) -> None:
        """Quick models have a lane of their own, so a new view never waits for a consolidation.

        Each lane takes the latest change first: whoever made it may be waiting, and a backlog is no concern of theirs.
        """
        async with self._quick:
            while self._stale:
                learner = await self.learner()
                label = next((each for each in reversed(self._stale) if each not in self._learning), None)
                if label is None:
                    break
                del self._stale[label]
                try:
                    # After a conflict, the event of what was removed meanwhile follows.
                    with _held(label, self._learning), suppress(Conflict, NotFound):
                        await self._learn_quickly(learner, label)
                except BaseException:
                    self._stale[label] = None
                    raise
        async with self._slow:
            tried: set[int | None] = set()
            while quick := [
                each
                for each in self._quick_models()
                if each.revision not in tried and each.label not in self._consolidating
            ]:
                latest = max(quick, key=lambda document: document.revision or 0)
                tried.add(latest.revision)
                with _held(latest.label, self._consolidating), suppress(Conflict, NotFound):
                    await self._consolidate(latest.label)

    async def _learn_quickly(self, learner: Learner, label: str) -> None:
        for each in self.material(label):
            if isinstance(each, View) and is_unvouched(each, self._material):
                with suppress(NotFound):
                    await self._memory.remove(each.id)
                self._material.pop(each.id, None)
        material = self.material(label)
        if not any(isinstance(each, View) for each in material):
            async with self._writing:
                if not any(isinstance(each, View) for each in self.material(label)):
                    await self._write(None, self._models_of(label))
            return
        start, new = None, material
        current = next(iter(self._models_of(label)), None)
        if current and current[1] and current[0].embedding == learner.networks.name:
            learned = {each.view for each in current[0].learned}
            added = [each for each in material if isinstance(each, View) and each.id not in learned]
            is_part = current[0].basis == _basis([each for each in material if each not in added])
            if is_part and (added or len(self._models_of(label)) == 1):
                start, new = current[1], list(added)
        if not new or not await self._all_usable(learner, new):
            return
        model = await self._make(learner.quick, new, None)
        await self._store(label, start.extended(model) if start else model, learner, material, "quick")

    async def _all_usable(self, learner: Learner, material: Sequence[Material]) -> bool:
        """One that is not is set aside, and its label is taken up again without it."""
        for each in material:
            try:
                await asyncio.to_thread(learner.example, await self.picture(each))
            except InputError as error:
                log.error("cannot learn from the %s %s of %r: %s", each.KIND, each.id, each.label, error)
                self.drop(each.id, None)
                return False
        return True

    async def _consolidate(self, label: str) -> None:
        material, current = self.material(label), next(iter(self._models_of(label)), None)
        if current and current[0].stage == "quick" and current[0].basis == _basis(material):
            learner = await self.learner()
            model = await self._make(learner.consolidated, material, _SLOW_LANE)
            await self._store(label, model, learner, material, "consolidated")

    async def _make(
        self,
        make: Callable[[list[BoxedPicture], list[BoxedPicture]], Model],
        material: Sequence[Material],
        lane: ThreadPoolExecutor | None,
    ) -> Model:
        views = [await self.picture(each) for each in material if isinstance(each, View)]
        corrections = [await self.picture(each) for each in material if isinstance(each, Correction)]
        return await asyncio.get_running_loop().run_in_executor(lane, make, views, corrections)

    async def _store(
        self,
        label: str,
        model: Model,
        learner: Learner,
        material: Sequence[Material],
        stage: Literal["quick", "consolidated"],
    ) -> None:
        features = model.to_bytes()
        document = ObjectModel(
            label=label,
            embedding=learner.networks.name,
            stage=stage,
            threshold=detections.DetectionSettings.least_score,
            basis=_basis(material),
            features=Blob.of(features),
            learned=[Learned(view=each.id) for each in material if isinstance(each, View)],
            derived_from=tuple(each.id for each in material),
        )
        async with self._writing:
            # A quick model is worth having even if more views have come; a slow one must not undo a newer quick one.
            now = self.material(label)
            if now and (stage == "quick" or document.basis == _basis(now)):
                await self._write((document, Model.from_bytes(features)), self._models_of(label))

    async def _write(self, new: _Stored | None, old: Sequence[_Stored]) -> None:
        """The new one takes the place of the old ones. It fails if one of those has been renamed meanwhile."""
        transaction, ids = self._memory.transaction(), [document.id for document, _ in old]
        if new and old:
            transaction.replace(new[0].changed(id=ids[0], revision=old[0][0].revision))
        elif new:
            transaction.insert(new[0].changed(id=new_id()))
        for document, _ in old[bool(new) :]:
            transaction.remove(document.id, if_revision=document.revision)
        written = await transaction.commit()
        for id in ids:
            self._models.pop(id, None)
        if new:
            document, id = new[0].changed(features=Blob(sha256=new[0].features.sha256)), written[0].id
            self._models[id] = document.changed(id=id, revision=written[0].revision), new[1]
