"""Answers each `inspection` with a `next-view`, and renews it whenever the camera shows the object from a new side."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from activemem import (
    Agent,
    Conflict,
    Event,
    Frame,
    Hypothesis,
    InputError,
    NotFound,
    ObjectModel,
    Observation,
    Tuning,
    View,
    literal,
    on,
    stable_id,
)
from activemem_agents.fusion.belief import FusionSettings, TaughtView, ViewLikelihood
from activemem_agents.fusion.inspector import InspectionResult, Inspector
from activemem_agents.fusion.sphere import Viewpoint
from activemem_schemas.kinds.fusion import Candidate, Inspection, NextView
from activemem_vision.features.appearance import describe
from activemem_vision.features.colours import brightened
from activemem_vision.features.networks import Networks
from activemem_vision.geometry import (
    Array,
    centre,
    crop,
    full_box,
    intersection,
    invert,
    matrix_of,
    project,
    rays,
    transform,
)
from activemem_vision.recognition.known import KnownObjects
from activemem_vision.recognition.subject import subject_box

_CANDIDATES = 8
_VIEWS_EACH = 72


@dataclass
class _OpenInspection:
    request: Inspection
    found: list[Hypothesis] = field(default_factory=list)
    inspector: Inspector | None = None
    position: Array | None = None
    begun: bool = False


def _viewpoint(seen: Hypothesis | View, up: tuple[float, float, float]) -> Viewpoint | None:
    if not (seen.placement and seen.intrinsics and seen.box):
        return None
    return Viewpoint.towards(-matrix_of(seen.placement)[:3, :3] @ rays(seen.intrinsics, centre(seen.box)), up)


class Fusion(Agent):
    provides = (NextView,)

    def __init__(self, settings: Tuning[FusionSettings | None] = None) -> None:
        self.settings = settings or FusionSettings()

    async def start(self) -> None:
        self._known = KnownObjects()
        self._open: dict[str, _OpenInspection] = {}

    @on("/object-model | /inspection", snapshot=True)
    async def changed(self, event: Event) -> None:
        if event.kind != Inspection.KIND:
            if event.gone:
                self._known.discard(event.id)
            elif event.kind == ObjectModel.KIND:
                with suppress(NotFound):  # it has been replaced or erased since, and that event follows
                    self._known.add(model := event.read(ObjectModel), await self.memory.read(model.features))
            for each in self._open.values():
                if each.inspector and not all(label in self._known for label in each.inspector.likelihood.labels):
                    each.inspector = None  # a candidate was renamed or forgotten, so the evidence is gathered anew
        if event.gone and event.kind in (Inspection.KIND, None):
            self._open.pop(event.id, None)
            with suppress(NotFound):
                await self.memory.remove(stable_id("next-view", event.id))
        elif event.kind == Inspection.KIND:
            request = event.read(Inspection)
            answered = await self.memory.find(NextView, f"@inspection={literal(request.id)} and @state!='looking'")
            if self.serves(request.camera) and not answered:
                self._open[request.id] = _OpenInspection(request)
                await self._publish(request, state="looking", hint="point the camera at the object")

    @on("/hypothesis[not(@track)] | /observation")
    async def searched(self, event: Event) -> None:
        if event.gone:
            return
        for each in [each for each in self._open.values() if each.request.camera == event.document.camera]:
            if isinstance(event.document, Hypothesis):
                each.found = [*(h for h in each.found if h.frame == event.document.frame), event.document]
            elif seen := self._target(each, event.read(Observation)):
                with suppress(NotFound, Conflict):  # the inspection was just removed
                    await self._fuse(each, seen)

    def _target(self, each: _OpenInspection, observation: Observation) -> Hypothesis | None:
        """The find at the object's known place or in the user's box; failing both, the one nearest the middle."""
        found = [seen for seen in each.found if seen.frame == observation.frame]
        aim = None
        if each.position is not None and observation.placement and observation.intrinsics:
            aim = project(observation.intrinsics, transform(invert(matrix_of(observation.placement)), each.position))
        elif each.request.box and not each.begun:
            aim = np.array(centre(each.request.box))
        if aim is None:
            aim = np.array([observation.width, observation.height]) / 2
        else:
            found = [seen for seen in found if math.dist(centre(seen.box), aim) < max(seen.box[2:])]
        if each.inspector:
            found = [seen for seen in found if seen.label in each.inspector.likelihood.labels]
        return min(found, key=lambda seen: math.dist(centre(seen.box), aim), default=None)

    async def _fuse(self, each: _OpenInspection, seen: Hypothesis) -> None:
        request, frame = each.request, await self.frames.get(seen.frame)
        if frame is None or (image := await self.frames.image(frame)) is None:
            return
        if each.position is None and not each.begun:
            each.position = await self._position(frame, seen)
        networks, gallery = await self._known.ready()
        if not gallery.models:
            return
        descriptor = (await asyncio.to_thread(describe, networks.embedding, brightened(image), seen.box)).descriptor
        if each.inspector is None:
            labels = gallery.nearest(descriptor, _CANDIDATES)
            taught = {label: views for label in labels if (views := await self._taught(networks, label, request))}
            if not taught:
                return
            likelihood = ViewLikelihood(taught, self.settings)
            each.inspector, each.begun = await asyncio.to_thread(Inspector, likelihood, request.policy), True
        if result := await asyncio.to_thread(each.inspector.see, descriptor, _viewpoint(seen, request.up)):
            await self._advise(request, result, posed=bool(seen.placement))

    async def _position(self, frame: Frame, seen: Hypothesis) -> Array | None:
        if not (seen.placement and seen.intrinsics) or (depth_m := await self.frames.depth(frame)) is None:
            return None
        depths_m = crop(depth_m, seen.box, margin=-0.25)
        if not depths_m.any():
            return None
        point = rays(seen.intrinsics, centre(seen.box)) * np.median(depths_m[depths_m > 0])
        return transform(matrix_of(seen.placement), point)

    async def _taught(self, networks: Networks, label: str, request: Inspection) -> list[TaughtView]:
        taught = []
        views = await self.memory.find(View, f"@label={literal(label)} and @origin='user'")
        # Thinned evenly, since the first few of a turntable's pictures show only one side.
        for view in views[:: math.ceil(len(views) / _VIEWS_EACH) or 1]:
            with suppress(InputError):  # whoever learns from it reports a view that is no picture
                if (image := await self.frames.image(view.image)) is None:
                    continue
                box = intersection(
                    view.box or await asyncio.to_thread(subject_box, networks.proposer, image), full_box(image)
                )
                if min(box[2:]) >= 1:
                    descriptor = (
                        await asyncio.to_thread(describe, networks.embedding, brightened(image), box)
                    ).descriptor
                    taught.append(
                        (descriptor, Viewpoint(*view.viewpoint) if view.viewpoint else _viewpoint(view, request.up))
                    )
        return taught

    async def _advise(self, request: Inspection, result: InspectionResult, *, posed: bool) -> None:
        wanted = result.next if posed else None
        likely = [Candidate(label=label, probability=round(p, 4)) for label, p in result.candidates if p >= 0.001]
        await self._publish(
            request,
            [self._known.id_of(each.label) for each in likely],
            state=result.state,
            hint=result.hint,
            views=result.views,
            entropy_bits=round(result.entropy_bits, 3),
            label=likely[0].label,
            candidate=likely,
            turn_deg=result.turn_deg if posed else None,
            azimuth_deg=wanted and wanted.azimuth_deg,
            elevation_deg=wanted and wanted.elevation_deg,
            direction=wanted and wanted.direction(request.up).round(4),
        )
        if result.state != "looking":
            del self._open[request.id]

    async def _publish(self, request: Inspection, models: Sequence[str] = (), **values: Any) -> None:
        about: dict[str, Any] = {"inspection": request.id, "camera": request.camera, "ttl_s": request.ttl_s}
        step = NextView(id=stable_id("next-view", request.id), derived_from=(request.id, *models), **about, **values)
        await self.memory.put(step)
