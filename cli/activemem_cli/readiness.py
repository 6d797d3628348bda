"""Which taught objects can be recognised yet, for the commands that look for all of them."""

import asyncio
import time
from collections.abc import Collection

from activemem import InputError, Memory, ObjectModel, View
from activemem_cli.terminal import note

_FEW = 10
_LONGEST_WAIT_S = 20
"""Time enough for the models of a few objects. With more to go, waiting would only delay the same answer."""
_POLL_S = 0.2
_NAMED = 5


async def models_at_hand(memory: Memory) -> list[ObjectModel]:
    """After a short wait for those that are about to be finished. A note names the objects that still are not."""
    views, models = await memory.find(View), await memory.find(ObjectModel)
    if not (views or models):
        raise InputError("nothing has been taught yet: start with `activemem teach LABEL IMAGE`")
    missing, rough = _unfinished(views, models)
    if (0 < len(missing | rough) <= _FEW or not models) and await _is_learning(memory):
        note(f"Waiting up to {_LONGEST_WAIT_S} s for the learning agent to finish {_listed(missing | rough)}.")
        deadline = time.monotonic() + _LONGEST_WAIT_S
        while (missing or rough) and time.monotonic() < deadline and await _is_learning(memory):
            await asyncio.sleep(_POLL_S)
            missing, rough = _unfinished(views, await memory.find(ObjectModel))
        models = await memory.find(ObjectModel)
        missing, rough = _unfinished(views, models)
    advice = "`activemem status` shows how the learning agent is getting on"
    if not models:
        raise InputError(f"no object has a model yet; {advice}")
    if missing:
        note(f"Not looked for, as there is no model yet: {_listed(missing)}; {advice}.")
    if rough:
        note(f"Scores may still change, as learning is not finished: {_listed(rough)}.")
    return models


def _unfinished(views: list[View], models: list[ObjectModel]) -> tuple[set[str], set[str]]:
    """The labels without a model, and those whose model is quick or lacks a view."""
    learned = {each.view for model in models for each in model.learned}
    behind = {view.label for view in views if view.id not in learned}
    missing = behind - {model.label for model in models}
    return missing, (behind - missing) | {model.label for model in models if model.stage == "quick"}


async def _is_learning(memory: Memory) -> bool:
    agents = (await memory.status()).agents
    return any(a.name == "learning" and a.state in ("starting", "running") and not a.caught_up for a in agents)


def _listed(labels: Collection[str]) -> str:
    more = f" and {len(labels) - _NAMED} more" if len(labels) > _NAMED else ""
    return ", ".join(sorted(labels)[:_NAMED]) + more
