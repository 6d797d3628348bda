"""The whole way of a frame, on public recordings."""

import asyncio

import numpy as np
import pytest

from activemem import Blob, View
from activemem.pictures import encode_image
from activemem_agents.anchoring.agent import Anchoring
from activemem_agents.learning.agent import Learning
from activemem_agents.learning.learner import BoxedPicture, Learner
from activemem_agents.recognition.agent import Recognition
from activemem_vision.features.colours import brightened
from activemem_vision.features.networks import load_networks
from activemem_vision.geometry import overlap, shared_area
from activemem_vision.recognition.gallery import Gallery
from activemem_vision.recognition.search import rank_box, search
from benchmarks.footage import Clip, play
from benchmarks.objects import kitchen


@pytest.mark.parametrize(("name", "moves", "objects"), [("breakfast", 3, 5), ("tea_duck", 2, 2), ("chips", 1, 2)])
async def test_each_move_is_reported_once_and_everything_is_found_at_the_end(
    data, memory, run_agent, name, moves, objects
):
    for agent in (Learning, Recognition, Anchoring):
        await run_agent(agent)
    ours, _ = await play(memory, Clip.read(data / "stories" / name, every=15))
    assert ours == {"true": moves, "said": moves, "right": moves, "asked": objects, "found": objects}


async def test_a_move_in_the_last_second_of_a_file_is_not_lost(data, memory, run_agent, cli):
    for agent in (Learning, Recognition, Anchoring):
        await run_agent(agent)
    folder = data / "stories/chips"
    clip = Clip.read(folder)
    (view,) = clip.taught["chip bag"]
    await memory.insert(View(label="chip bag", image=Blob.of(view.data), box=view.box))
    await asyncio.to_thread(cli, "camera", folder / "color.mp4", "--lockstep")
    (anchor,) = (await memory.where("chip bag")).anchors
    assert [each.type for each in await memory.episodes()] == ["appeared", "moved"]
    assert overlap(anchor.box, clip.end["chip bag"]) > 0.5


def test_a_correction_holds_from_other_viewpoints(data):
    """Taught alone, the white mug has a look-alike in the flowered one."""
    task, networks = kitchen(data), load_networks()
    learner, sights = Learner(networks), {"white mug": [], "flower mug": []}
    for image, truths in task.tested[::2]:
        for truth in (each for each in truths if each.label in sights and not each.ignored):
            boxes = [each.box for each in networks.proposer.propose(brightened(image))[:24]]
            sights[truth.label].append((image, max(boxes, key=lambda box: overlap(box, truth.box))))

    def gallery(*corrections):
        return Gallery({"mug": learner.consolidated(task.taught["white mug"], corrections)})

    def found(label, gallery):
        return [any(shared_area(f.box, box) for f in search(networks, gallery, image)) for image, box in sights[label]]

    before = gallery()
    mistaken = np.array([rank_box(networks.embedding, before, *sight)[0].score for sight in sights["flower mug"]])
    image, box = sights["flower mug"][mistaken.argmax()]
    after = gallery(BoxedPicture(encode_image(image).data, box))

    assert (mistaken > 0.1).sum() >= 5
    assert max(rank_box(networks.embedding, after, *sight)[0].score for sight in sights["flower mug"]) < 0.05
    assert not any(found("flower mug", after))
    assert np.mean(found("white mug", after)) > 0.85
