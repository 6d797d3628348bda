"""Commands while the learning agent has other objects to learn. Its work is held up by gates, not by its amount."""

import asyncio
import json
import threading
from pathlib import Path

import cv2
import pytest

from activemem import ObjectModel, View
from activemem.pictures import encode_image
from activemem_agents.learning import learner
from activemem_agents.learning.agent import Learning
from activemem_agents.learning.learner import BoxedPicture, Learner, LearningSettings
from activemem_agents.learning.training_set import _AT_ONCE, TrainingSet
from activemem_agents.recognition.agent import Recognition
from activemem_vision.features.networks import load_networks
from activemem_vision.features.networks.proposals import Proposer
from activemem_vision.sim import Desk
from tests.harness import COMMAND, PATIENCE_S, until


@pytest.fixture
def gate(monkeypatch):
    """No model is consolidated until it is set."""
    opened, consolidated = threading.Event(), Learner.consolidated
    monkeypatch.setattr(Learner, "consolidated", lambda *given: opened.wait() and consolidated(*given))
    yield opened
    opened.set()


@pytest.fixture
def photo(mug, tmp_path):
    cv2.imwrite(str(tmp_path / "mug.png"), mug[0])
    return str(tmp_path / "mug.png")


async def teach(memory, picture, *labels):
    async with memory.transaction() as transaction:
        for label in labels:
            transaction.insert(View(label=label, image=encode_image(picture[0]), box=picture[1]))


async def started(server, *arguments):
    pipe = asyncio.subprocess.PIPE
    return await asyncio.create_subprocess_exec(*COMMAND, *arguments, env=server.env, stdout=pipe, stderr=pipe)


async def test_recognize_answers_from_the_models_that_exist(memory, run_agent, cli, gate, mug, photo):
    agent = await run_agent(Learning)
    await run_agent(Recognition)
    await teach(memory, Desk(0).teaching_views("can", 1)[0], *(f"can {number}" for number in range(11)))
    await teach(memory, mug, "mug")

    async def all_have_a_model():
        return len(await memory.find(ObjectModel)) == 12

    await until(all_have_a_model)
    done = await asyncio.to_thread(cli, "recognize", photo, "--whole", "--json")
    assert json.loads(done.stdout)["objects"][0]["label"] == "mug"
    assert "and 7 more" in done.stderr and "Waiting" not in done.stderr

    agent.cancel()
    await asyncio.gather(agent, return_exceptions=True)
    await teach(memory, mug, "newcomer")
    (folder := Path(photo).parent).joinpath("clip.mp4").touch()
    said = (await asyncio.to_thread(cli, "recognize", folder, "--whole")).stderr
    assert "no model yet: newcomer" in said and "are read: clip.mp4" in said


async def test_recognize_says_that_it_waits_for_a_model_that_is_nearly_done(
    server, memory, run_agent, gate, mug, photo
):
    await run_agent(Learning)
    await run_agent(Recognition)
    await teach(memory, mug, "mug")
    await until(lambda: memory.find(ObjectModel))
    command = await started(server, "recognize", photo, "--whole")
    assert b"to finish mug" in await command.stderr.readline()
    gate.set()
    assert b"mug" in (await command.communicate())[0]


async def test_teach_says_that_it_waits_and_goes_before_a_backlog(server, memory, run_agent, monkeypatch, mug, photo):
    order, go_on, learn = [], asyncio.Event(), TrainingSet._learn_quickly

    async def only_the_mug(training_set, learner, label):
        order.append(label)
        await go_on.wait()
        if label == "mug":
            await learn(training_set, learner, label)

    monkeypatch.setattr(TrainingSet, "_learn_quickly", only_the_mug)
    await run_agent(Learning)
    await teach(memory, mug, *(f"other {number}" for number in range(20)))
    await until(lambda: len(order) == _AT_ONCE)
    arrived, touch = asyncio.Event(), TrainingSet._touch
    monkeypatch.setattr(
        TrainingSet,
        "_touch",
        lambda training_set, label: touch(training_set, label) or (label == "mug" and arrived.set()),
    )
    command = await started(server, "teach", "mug", photo)
    async with asyncio.timeout(PATIENCE_S):
        assert b"to learn mug" in await command.stderr.readline()
        await arrived.wait()
        go_on.set()
        assert b"Learned mug" in (await command.communicate())[0]
    assert order[_AT_ONCE] == "mug"


def test_a_view_that_waits_behind_many_others_is_not_searched_again(monkeypatch):
    searches, propose = [], Proposer.propose
    monkeypatch.setattr(Proposer, "propose", lambda *given: searches.append(1) or propose(*given))
    monkeypatch.setattr(learner, "_MOST_STUDIED", 1)
    views = [[BoxedPicture(encode_image(image).data, box)] for image, box in Desk(0).teaching_views("mug", 5)]
    busy = Learner(load_networks(), LearningSettings(variations=2, neighbours=1))
    for each in views:
        busy.quick(each)
    searches.clear()
    busy.consolidated(views[0])
    assert not searches
