"""Learns from labelled sub-scenes, and says of each sub-scene what it is and what belongs in it."""

import asyncio
from contextlib import suppress

from activemem import Agent, Anchor, Event, NotFound, ObjectModel, Observation, Plane, Tuning, on, stable_id
from activemem_agents.context import lessons, verdicts
from activemem_agents.context.evidence import Place, SceneEvidence
from activemem_agents.context.network import Network
from activemem_agents.context.settings import ContextSettings
from activemem_schemas.kinds.scenes import ContextModel, Scene, SceneExample, SceneFinding, SceneLabel


class Context(Agent):
    provides = (Scene, ContextModel, SceneExample, SceneFinding)

    def __init__(self, settings: Tuning[ContextSettings | None] = None) -> None:
        self.settings = settings or ContextSettings()

    async def start(self) -> None:
        self._evidence = SceneEvidence(self.settings)
        self._labels: dict[str, SceneLabel] = {}
        self._models: dict[str, ContextModel] = {}
        self._taught: dict[str, str] = {}
        """Object models' labels, so that searches for a forgotten object are forgotten with it."""
        self._now_s = 0.0
        self._recorded: dict[Place, object] = {}
        self._judged: dict[Place, object] = {}
        """What each sub-scene's last example, and its last verdict, were made from."""
        self._synced, self._due, self._must_relearn = False, False, True
        self._reviewing = asyncio.Lock()
        for scene in await self.memory.find(Scene):
            place = Place.of(scene.plane, scene.camera)
            self._judged[place] = None
            self._evidence.searched[place] = {each.label for each in scene.expected if each.state == "absent"}

    @on("/anchor | /object-model | /plane | /scene-label | /context-model", snapshot=True)
    async def follow(self, event: Event) -> None:
        if event.action == "synced":
            self._synced = True
        elif event.gone:
            if anchor := self._evidence.anchors.pop(event.id, None):
                self._evidence.drop_label(anchor.label)
            if label := self._taught.pop(event.id, None):
                self._evidence.drop_label(label)
            self._evidence.drop_plane(event.id)
            self._labels.pop(event.id, None)
            if self._models.pop(event.id, None):
                self._must_relearn = True
        elif isinstance(document := event.document, Anchor):
            if (earlier := self._evidence.anchors.get(event.id)) and earlier.label != document.label:
                self._evidence.drop_label(earlier.label)
            self._evidence.anchors[event.id] = document
            self._now_s = max(self._now_s, document.last_seen.timestamp())
        elif isinstance(document, ObjectModel):
            if (label := self._taught.get(event.id, document.label)) != document.label:
                self._evidence.drop_label(label)
            self._taught[event.id] = document.label
        elif isinstance(document, Plane):
            self._evidence.put_plane(document)
        elif isinstance(document, SceneLabel):
            self._labels[event.id] = document
        else:
            self._models[event.id] = document
        self._review_soon()

    @on("/scene-example | /scene-finding")
    async def unlearn(self, event: Event) -> None:
        if event.gone or event.action == "replace":
            self._must_relearn = True
            self._review_soon()

    @on("/observation", latest=True)
    async def add_search(self, event: Event) -> None:
        observation = event.read(Observation)
        self._now_s = observation.time_s
        if self._evidence.add_search(observation):
            self._review_soon()

    def _review_soon(self) -> None:
        """A burst of changes gets one review."""
        if self._synced:
            self._due = True
            self.background(self._review())

    async def _review(self) -> None:
        async with self._reviewing:
            if not self._due:
                return
            self._due = False
            labels = await self._current_labels()
            for place, label in labels.items():
                await self._record(place, label)
            if self._must_relearn:
                self._must_relearn = False
                learned = await lessons.relearn(self.memory, self.settings)
                imported = [model for model in self._models.values() if model.name == "imported"]
                self._models = {model.id: model for model in (*imported, *learned)}
            for place in sorted({*self._evidence.occupied(), *self._judged}, key=str):
                await self._judge(place, labels[place].scene if place in labels else None)

    def _is_active(self, label: SceneLabel) -> bool:
        return self._now_s <= label.time_s + label.duration_s

    async def _current_labels(self) -> dict[Place, SceneLabel]:
        """Each sub-scene's latest label. One that names no sub-scene is given the one in view."""
        current = {}
        for label in sorted(self._labels.values(), key=lambda each: each.time_s):
            if not (label.plane or label.camera):
                if not self._is_active(label) or (place := self._evidence.in_view()) is None:
                    continue
                label = label.changed(plane=place.plane, camera=place.camera)
                await self.memory.replace(label)
                self._labels[label.id] = label
            current[Place.of(label.plane, label.camera)] = label
        return current

    async def _record(self, place: Place, label: SceneLabel) -> None:
        evidence = self._evidence.of(place)
        if self._is_active(label) and any(evidence.values()) and self._recorded.get(place) != (label.id, evidence):
            sources = {a.label: a.id for a in self._evidence.anchors_in(place) if self._evidence.is_reliable(a)}
            self._recorded[place] = label.id, evidence
            if await lessons.record(self.memory, label, evidence, sources, self.settings.most_examples):
                self._must_relearn = True

    async def _judge(self, place: Place, labelled: str | None) -> None:
        id = stable_id(Scene.KIND, place.plane or "", place.camera or "")
        model = verdicts.preferred(self._models.values(), place.plane, place.camera)
        evidence = self._evidence.of(place)
        if model is None or not any(evidence.values()):
            if place in self._judged:
                del self._judged[place]
                with suppress(NotFound):
                    await self.memory.remove(id)
            return
        labels = {anchor.label for anchor in self._evidence.anchors.values()}.union(*self._evidence.searched.values())
        sources = sorted(a.id for a in self._evidence.anchors_in(place) if self._evidence.is_reliable(a))
        overall = verdicts.preferred(self._models.values()) or model
        if self._judged.get(place) == (basis := (model.BIF, overall.BIF, evidence, labels, labelled, sources)):
            return
        network, general = Network.from_bif(model.BIF), Network.from_bif(overall.BIF)
        if (general.labels, general.scenes) != (network.labels, network.scenes):
            return  # one of the two has yet to arrive
        asked = labels if model.name == "imported" else {*labels, *network.labels}
        scene = await asyncio.to_thread(verdicts.judge, network, evidence, asked, labelled, self.settings, general)
        await self.memory.put(
            scene.changed(id=id, plane=place.plane, camera=place.camera, derived_from=[model.id, *sources])
        )
        self._judged[place] = basis
