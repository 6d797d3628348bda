"""Turns any agent's detections before a fixed camera into tracks."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from activemem import Agent, Event, Hypothesis, Observation, Tuning, new_id, on
from activemem_agents.crowd.cascade import Cascade, CascadeSettings


@dataclass
class _LabelState:
    """One label before one camera."""

    cascade: Cascade
    name: str = field(default_factory=lambda: new_id()[:8])
    pending: list[Hypothesis] = field(default_factory=list)


class Crowd(Agent):
    provides = (Hypothesis,)

    def __init__(self, settings: Tuning[CascadeSettings | None] = None) -> None:
        self.settings = settings or CascadeSettings()

    async def start(self) -> None:
        self._states = defaultdict[tuple[str, str], _LabelState](lambda: _LabelState(Cascade(self.settings)))

    @on("/hypothesis[not(@track)][not(@state) or @state='visible'] | /observation")
    async def detected(self, event: Event) -> None:
        """A frame's detections are complete at its observation, or else at the first detection in another frame."""
        if event.gone:
            return
        if event.kind == Observation.KIND:
            search = event.read(Observation)
            for sought in search.sought:
                if (search.camera, sought.label) in self._states:
                    await self._track(sought.label, search)
            return
        found = event.read(Hypothesis)
        state = self._states[found.camera, found.label]
        if state.pending and state.pending[0].frame != found.frame:
            await self._track(found.label, state.pending[0])
        state.pending.append(found)

    async def _track(self, label: str, about: Hypothesis | Observation) -> None:
        state = self._states[about.camera, label]
        if state.pending and state.pending[0].frame != about.frame:
            if state.pending[0].time_s > about.time_s:  # a slower detector's word on an earlier frame
                return
            await self._track(label, state.pending[0])
        detections = np.reshape([(*each.box, each.score) for each in state.pending], (-1, 5))
        state.pending = []
        if state.cascade.time_s is not None and about.time_s <= state.cascade.time_s:
            if state.cascade.time_s - about.time_s < 1:  # a second detector's word on a frame that is done
                return
            state.cascade, state.name = Cascade(self.settings), new_id()[:8]
        image = await self.frames.image(await self.frames.get(about.frame))
        estimates = await asyncio.to_thread(state.cascade.update, detections, about.time_s, image)
        async with self.memory.transaction() as transaction:
            for number, estimate in estimates.items():
                transaction.insert(
                    Hypothesis(
                        time=about.time,
                        label=label,
                        camera=about.camera,
                        frame=about.frame,
                        box=estimate.box,
                        score=estimate.confidence,
                        track=f"{state.name}-{number}",
                        state=estimate.state,
                        intrinsics=about.intrinsics,
                        placement=about.placement,
                    )
                )
