"""The whole way of a frame, on public recordings."""

import pytest

from activemem.pictures import encode_image
from activemem_agents.anchoring.agent import Anchoring
from activemem_agents.learning.agent import Learning
from activemem_agents.learning.learner import Learner, Picture
from activemem_agents.recognition.agent import Recognition
from activemem_agents.vision.gallery import Gallery
from activemem_agents.vision.geometry import overlap
from activemem_agents.vision.networks import load_networks
from activemem_agents.vision.search import search
from benchmarks.footage import Clip, play
from benchmarks.objects import kitchen


@pytest.mark.parametrize(("name", "moves", "objects"), [("breakfast", 3, 5), ("tea_duck", 2, 2)])
async def test_each_move_is_reported_once_and_everything_is_found_at_the_end(
    data, memory, run_agent, name, moves, objects
):
    for agent in (Learning, Recognition, Anchoring):
        await run_agent(agent)
    ours, _ = await play(memory, Clip.read(data / "stories" / name, every=15))
    assert ours == {"true": moves, "said": moves, "right": moves, "asked": objects, "found": objects}


def test_a_correction_holds_from_other_viewpoints(data):
    """The flowered mug is taught under the white one's name as well, so that it is mistaken from every side."""
    task, networks = kitchen(data), load_networks()
    learner, boxes = Learner(networks), []
    for image, truths in task.tested[::3]:
        boxes += [(image, {truth.label: truth.box for truth in truths if not truth.ignored})]
    views = task.taught["white mug"] + task.taught["flower mug"]

    def found(model):
        for image, truths in boxes:
            if truths.keys() & {"white mug", "flower mug"}:
                for find in search(networks, Gallery({"mug": model}), image):
                    yield max(truths, key=lambda label: overlap(truths[label], find.box)), image, find.box

    before = list(found(learner.quick(views)))
    mistakes = [(image, box) for label, image, box in before if label == "flower mug"]
    correction = Picture(encode_image(mistakes[-1][0]).data, mistakes[-1][1])
    after = [label for label, _, _ in found(learner.consolidated(views[:1], [correction]))]

    assert len(mistakes) >= 4
    assert after == [label for label, _, _ in before if label == "white mug"]
