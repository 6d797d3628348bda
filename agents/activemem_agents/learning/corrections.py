"""What a correction does to the views, and how that is undone. Each step can be repeated after a crash."""

from contextlib import suppress
from typing import Any

from activemem import Conflict, Memory, NotFound, View, literal
from activemem_agents.learning.training_set import TrainingSet
from activemem_schemas.dependence import is_unvouched, taught_by
from activemem_schemas.kinds.objects import Correction
from activemem_schemas.kinds.withheld import WithheldView

_SAME_THING = 0.9
"""An added view this similar to a correction showed the mistaken thing."""


async def apply(memory: Memory, training_set: TrainingSet, id: str) -> None:
    try:
        correction = await memory.get(id, Correction)
    except NotFound:  # it has been undone already
        return
    if correction.actual:
        view = View(id=taught_by(correction.id), label=correction.actual, image=correction.image, box=correction.box)
        with suppress(Conflict):
            await memory.insert(view, derived_from=[correction.id])
    await _withhold(memory, training_set, correction)


async def undo(memory: Memory, training_set: TrainingSet, correction: Correction) -> None:
    """A correction whose two names were merged was no mistake of the user's, so what it taught stays."""
    if correction.actual != correction.label:
        with suppress(NotFound):
            await memory.remove(taught_by(correction.id))
    withheld = await memory.find(WithheldView, f"@correction={literal(correction.id)}")
    for each in withheld:
        await _exchange(memory, each, View(**_contents(each)))
    for label in {each.label for each in withheld}:
        for other in await memory.find(Correction, f"@label={literal(label)}"):
            await _withhold(memory, training_set, other)


async def _withhold(memory: Memory, training_set: TrainingSet, correction: Correction) -> None:
    views = await memory.find(View, f"@label={literal(correction.label)}")
    if all(view.origin == "user" for view in views):
        return
    wrong = await training_set.appearance(correction)
    likeness = {view.id: (await training_set.appearance(view)).descriptor @ wrong.descriptor for view in views}
    taught = max((likeness[view.id] for view in views if view.origin == "user"), default=0)
    for view in views:
        if view.origin == "track" and likeness[view.id] > min(taught, _SAME_THING):
            await _exchange(memory, view, WithheldView(correction=correction.id, **_contents(view)))


def _contents(view: View) -> dict[str, Any]:
    return {name: getattr(view, name) for name in View.model_fields.keys() - {"id", "revision", "stored", "source"}}


async def _exchange(memory: Memory, old: View, new: View) -> None:
    """A new document can name only those of the views that it rests on that are still there."""
    present = {view.id for view in await memory.find(View, f"@label={literal(old.label)}")}
    with suppress(NotFound):
        async with memory.transaction() as transaction:
            if not is_unvouched(old, present):
                transaction.insert(new.changed(derived_from=tuple(id for id in old.derived_from if id in present)))
            transaction.remove(old.id)
