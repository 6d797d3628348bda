"""How far the models have followed the views and corrections."""

import asyncio
import math
from collections.abc import Callable, Collection
from time import monotonic

from activemem_schemas.kinds.objects import ObjectModel, View
from activemem_schemas.problems import Refusal
from activemem_schemas.teaching import Readiness
from activemem_server.objects.present import Present
from activemem_server.objects.providers import Provider
from activemem_server.storage.journal import Journal

_FEW = 10
"""With more objects to go, a wait would only delay the same answer."""
_HEARTBEAT_S = 1
"""An agent that has nothing left to do may still have its error on the way."""


class Learning:
    def __init__(self, journal: Journal, provider: Provider) -> None:
        self._journal, self._provider = journal, provider

    async def learned(self, given: Collection[str], following: Collection[str] = ()) -> None:
        """Returns once models hold what was `given`, and what the agent is to make of it. It goes by ids alone, so a
        rename does not disturb it."""

        def is_done() -> bool:
            if not all(map(self._journal.get, given)):
                raise Refusal("missing-source", "that was forgotten or dropped before it had been learned")
            return all(map(self._is_in_a_model, (*given, *following)))

        await self._until(is_done, "that is stored, but")

    async def unlearned(self, dropped: Collection[str]) -> None:
        await self._until(lambda: not any(map(self._is_in_a_model, dropped)), "that is removed, but")

    def _is_in_a_model(self, id: str) -> bool:
        derived = map(self._journal.get, self._journal.derived_from(id))
        return any(each and each.kind == ObjectModel.KIND for each in derived)

    async def _until(self, is_done: Callable[[], bool], but: str) -> None:
        idle_since_s = math.inf
        with self._provider.watch() as watch:
            while not await asyncio.to_thread(is_done):
                copies = watch.copies(f"{but} takes effect only once")
                idle = next((agent for agent in copies if agent.caught_up), None)
                if idle and monotonic() > idle_since_s + _HEARTBEAT_S:
                    reason = (idle.last_error or "see its log").split(": ", 1)[-1]
                    raise Refusal("agent-failed", f"{but} the {idle.name} agent could not use it yet: {reason}")
                idle_since_s = min(idle_since_s, monotonic()) if idle else math.inf
                if await watch.next():
                    idle_since_s = math.inf

    async def readiness(self, wait_s: float = 0) -> Readiness:
        """Waits up to `wait_s` for the models that are about to be finished."""
        deadline_s = monotonic() + wait_s
        with self._provider.watch() as watch:
            readiness = await self._readiness()
            while readiness.soon and monotonic() < deadline_s:
                await watch.next()
                readiness = await self._readiness()
        return readiness

    async def _readiness(self) -> Readiness:
        present = Present(self._journal, ())
        views, models = await asyncio.to_thread(lambda: (list(present.all(View)), list(present.all(ObjectModel))))
        learned = {each.view for model in models for each in model.learned}
        behind = {view.label for view in views if view.id not in learned}
        missing = behind - {model.label for model in models}
        unfinished = (behind - missing) | {model.label for model in models if model.stage == "quick"}
        left = len(missing | unfinished)
        is_learning = any(each.state != "standby" and not each.caught_up for each in self._provider.copies())
        soon = is_learning and left > 0 and (left <= _FEW or not models)
        return Readiness(models=len(models), not_learned=sorted(missing), unfinished=sorted(unfinished), soon=soon)
