"""What the agents do, and leave undone, while a camera shows the same."""

import numpy as np

from activemem import Hypothesis, View
from activemem._blobs import Blobs
from activemem.pictures import encode_image
from activemem_agents.learning.agent import Learning
from activemem_agents.recognition.agent import Recognition
from activemem_agents.tracking.agent import Tracking
from activemem_vision.sim import Item
from tests.agents.learning.test_learning_and_recognition import DESK, POSE, START_S, watch


async def test_a_still_scene_is_reported_without_its_pictures_and_a_change_at_once(memory, run_agent, monkeypatch):
    for agent in (Learning, Recognition, Tracking):
        await run_agent(agent)
    image, box = next(iter(DESK.teaching_views("mug", 1)))
    await memory.insert(View(label="mug", image=encode_image(image), box=box))
    await memory.settled()
    random, mug, empty = np.random.default_rng(0), DESK.render([Item("mug", 0.3, 0.1)], POSE), DESK.render([], POSE)

    def filmed(scene, times_s):
        for time_s in times_s:
            noisy = (scene.image + random.integers(-5, 6, scene.image.shape)).clip(0, 255).astype(np.uint8)
            yield noisy, {"time": START_S + time_s}

    await watch(memory, filmed(mug, np.arange(0, 3, 0.5)))
    read, fetched = Blobs.read, []
    monkeypatch.setattr(Blobs, "read", lambda self, blob: fetched.append(blob) or read(self, blob))
    still = await watch(memory, filmed(mug, np.arange(3, 9.1, 0.25)))
    assert not fetched
    found = [each for each in still if isinstance(each, Hypothesis)]
    assert [each.time_s - START_S for each in found if not each.track] == [3, 3.5, 4, 4.5, 5, 7, 9]
    assert [each.time_s - START_S for each in found if each.track] == list(np.arange(3, 9.1, 0.5))

    gone = await watch(memory, filmed(empty, [9.1]))
    assert [each.KIND for each in gone if not getattr(each, "track", None)] == ["observation"]
