"""The stored examples, and the networks that are learned from them."""

import asyncio
from collections import defaultdict
from contextlib import suppress

from activemem import Memory, NotFound, literal
from activemem_agents.context.evidence import Place
from activemem_agents.context.learning import LabelledExample, learn, localize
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


async def relearn(memory: Memory, settings: ContextSettings) -> list[ContextModel]:
    """Bring the taught network, and each sub-scene's own, up to date with the examples, and return them."""
    examples, evidence = await memory.find(SceneExample), defaultdict[str, dict[str, bool]](dict)
    witnesses: dict[str, str] = {}
    for finding in await memory.find(SceneFinding):
        evidence[finding.example][finding.label] = finding.present
        witnesses[finding.label] = finding.id
    placed = [(Place.of(each.plane, each.camera), LabelledExample(each.scene, evidence[each.id])) for each in examples]
    models = await asyncio.to_thread(_learn_all, placed, witnesses, settings) if placed else []
    stored = {model.id: model for model in await memory.find(ContextModel, "@name!='imported'")}
    for model in models:
        old = stored.pop(model.id, None)
        if old is None or (old.BIF, old.examples) != (model.BIF, model.examples):
            await memory.put(model)
    for id in stored:
        with suppress(NotFound):
            await memory.remove(id)
    return models


def _learn_all(
    placed: list[tuple[Place, LabelledExample]], witnesses: dict[str, str], settings: ContextSettings
) -> list[ContextModel]:
    learned = learn([example for _, example in placed], settings)
    models = [learned.document("taught")]
    for place in dict.fromkeys(place for place, _ in placed):
        its_own = [example for where, example in placed if where == place]
        models.append(localize(learned.network, its_own, settings).document("local", place.plane, place.camera))
    # Through one finding for each object, forgetting an object erases the networks that name it.
    return [model.changed(derived_from=[witnesses[label] for label in learned.network.labels]) for model in models]
