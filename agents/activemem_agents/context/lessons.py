"""The stored examples, and the `taught` network that is learned from them."""

import asyncio
from collections import defaultdict
from contextlib import suppress

from activemem import Memory, NotFound, literal
from activemem_agents.context.learning import Example, learn
from activemem_agents.context.network import Evidence
from activemem_agents.context.settings import ContextSettings
from activemem_schemas.kinds.scenes import ContextModel, SceneExample, SceneFinding, SceneLabel


async def _findings(memory: Memory, example: SceneExample) -> list[SceneFinding]:
    return await memory.find(SceneFinding, f"@example={literal(example.id)}")


async def record(memory: Memory, label: SceneLabel, evidence: Evidence, sources: dict[str, str], most: int) -> bool:
    """Store what is new in a labelled sub-scene, and say whether anything was. `sources` has the objects' anchors.

    What merely adds to the label's last example goes into it. Only a different arrangement is another example, so a
    still scene counts once, however long it is watched.
    """
    examples = await memory.find(SceneExample, f"@scene={literal(label.scene)}")
    last = next((example for example in reversed(examples) if label.id in example.derived_from), None)
    known = {finding.label: finding.present for finding in await _findings(memory, last)} if last else {}
    async with memory.transaction() as transaction:
        if last is None or any(known.get(name, present) != present for name, present in evidence.items()):
            example = SceneExample(scene=label.scene, plane=label.plane, camera=label.camera)
            id, known = transaction.insert(example, derived_from=[label.id]), {}
            for old in examples[: max(len(examples) + 1 - most, 0)]:
                for document in [*await _findings(memory, old), old]:
                    transaction.remove(document.id)
        else:
            id = last.id
        for name in sorted(evidence.keys() - known.keys()):
            finding = SceneFinding(label=name, example=id, present=evidence[name])
            transaction.insert(finding, derived_from=[sources[name]] if name in sources else [])
    return bool(transaction.operations)


async def drop(memory: Memory, scene: str) -> int:
    """Remove a scene's labels and examples, and return the number of labels."""
    labels = await memory.find(SceneLabel, f"@scene={literal(scene)}")
    for label in labels:
        await memory.remove(label.id)
    for example in await memory.find(SceneExample, f"@scene={literal(scene)}"):
        async with memory.transaction() as transaction:
            for document in [*await _findings(memory, example), example]:
                transaction.remove(document.id)
    return len(labels)


async def relearn(memory: Memory, stored: ContextModel | None, settings: ContextSettings) -> ContextModel | None:
    """Bring the taught network up to date with the examples, and return it."""
    examples, evidence = await memory.find(SceneExample), defaultdict[str, dict[str, bool]](dict)
    witnesses: dict[str, str] = {}
    for finding in await memory.find(SceneFinding):
        evidence[finding.example][finding.label] = finding.present
        witnesses[finding.label] = finding.id
    if not examples:
        if stored:
            with suppress(NotFound):
                await memory.remove(stored.id)
        return None
    learned = await asyncio.to_thread(learn, [Example(each.scene, evidence[each.id]) for each in examples], settings)
    # Through one finding for each object, forgetting an object erases the network that names it.
    model = learned.document("taught").changed(derived_from=[witnesses[label] for label in learned.network.labels])
    if stored and (stored.BIF, stored.examples) == (model.BIF, model.examples):
        return stored
    await memory.put(model)
    return model
