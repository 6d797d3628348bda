"""The two agents and their commands, through a real memory."""

import asyncio
import json

import cv2
import numpy as np
import pytest
from safetensors.numpy import save

from activemem import Blob, Conflict, Hypothesis, ObjectModel, Observation, View
from activemem.pictures import encode_image
from activemem_agents.learning import training_set
from activemem_agents.learning.agent import Learning
from activemem_agents.learning.teacher import Teacher
from activemem_agents.learning.training_set import TrainingSet
from activemem_agents.recognition.agent import Recognition
from activemem_schemas.kinds.objects import Correction, Rename
from activemem_vision.features.networks import checkpoints, embedding
from activemem_vision.geometry import overlap
from activemem_vision.sim import INTRINSICS, Desk, Item, looking_at
from tests.harness import until
from tests.pictures import png

DESK = Desk(0)
POSE = looking_at(0.3, 0.1, distance_m=0.9)
START_S = 1_700_000_000


@pytest.fixture(scope="module")
def scene():
    items = [Item("mug", 0.1, 0.1), Item("mug", 0.5, 0.15, name="twin"), Item("can", 0.3, 0.0)]
    return DESK.render(items, POSE)


def view_of(label, image, box):
    return View(label=label, image=encode_image(image), box=box)


async def models(memory):
    await memory.settled()
    return {model.label: model for model in await memory.find(ObjectModel)}


async def watch(memory, frames):
    """Publishes frames in lockstep, and returns what recognition wrote, in order."""
    written = []
    async with memory.subscribe("/hypothesis | /observation | /end", actions=["insert"]) as events:
        for image, options in frames:
            await memory.publish_frame(image, **options)
            await memory.settled()
        await memory.insert("<end/>", layer="episodic")
        async for event in events:
            if event.kind == "end":
                break
            written.append(event.document)
    return written


async def test_twins_give_two_hypotheses_and_each_search_ends_with_an_observation(memory, run_agent, scene, mug):
    await run_agent(Learning)
    await run_agent(Recognition)
    await memory.insert(view_of("mug", *mug))
    model = (await models(memory))["mug"]
    empty = DESK.render([], POSE).image

    written = await watch(memory, [(scene.image, {"time": START_S}), (empty, {"time": START_S + 1})])

    assert [type(each) for each in written] == [Hypothesis, Hypothesis, Observation, Observation]
    for key in ("mug", "twin"):
        assert any(overlap(each.box, scene.boxes[key]) > 0.5 for each in written[:2])
    assert written[0].derived_from == (model.id,)
    assert [(each.time_s, each.sought[0].label) for each in written[2:]] == [(START_S, "mug"), (START_S + 1, "mug")]


async def test_keyframes_go_by_frame_time_and_prefer_depth_for_each_camera(memory, run_agent, scene, mug):
    await run_agent(Learning)
    await run_agent(Recognition)
    await memory.insert(view_of("mug", *mug))
    await memory.settled()
    frames = []
    for tick in range(7):
        time = START_S + tick / 4
        frames.append((scene.image, {"camera": "deep", "time": time, "depth": None if tick % 3 else scene.depth}))
        frames.append((scene.image, {"camera": "plain", "time": time}))

    searched = [
        (each.camera, each.time_s - START_S) for each in await watch(memory, frames) if each.KIND == "observation"
    ]

    assert [time for camera, time in searched if camera == "deep"] == [0, 0.75, 1.5]
    assert [time for camera, time in searched if camera == "plain"] == [0, 0.5, 1, 1.5]


async def test_a_restart_keeps_models_and_rebuilds_those_of_another_embedding(memory, run_agent, mug):
    first = await run_agent(Learning)
    for label in ("kept", "outdated", "format 1"):
        await memory.insert(view_of(label, *mug))
    before = await models(memory)
    first.cancel()
    await asyncio.gather(first, return_exceptions=True)
    await memory.replace(before["outdated"].changed(embedding="another"))
    arrays = dict.fromkeys(("descriptors", "negatives", "parts", "outline", "aspects"), np.zeros((1, 8), np.float16))
    await memory.remove(before["format 1"].id)
    unreadable = before["format 1"].changed(embedding="dinov2-0-int8", features=Blob.of(save(arrays)))
    await memory.insert(unreadable.changed(id="object-model-1"))
    await memory.insert(unreadable.changed(id="foreign", label="another's", derived_from=()))

    await run_agent(Learning)

    after = await models(memory)
    ids = {before["kept"].id, before["outdated"].id, "object-model-1", "foreign"}
    assert {each.id for each in await memory.find(ObjectModel)} == ids
    assert after["kept"].revision == before["kept"].revision
    assert (after["outdated"].embedding, after["outdated"].stage) == (before["kept"].embedding, "consolidated")
    assert after["outdated"].features == after["format 1"].features == before["outdated"].features


async def test_an_unusable_view_does_not_spoil_the_others(memory, run_agent, mug):
    await run_agent(Learning)
    await memory.insert(View(label="mug", image=Blob.of(png()[:-30])))  # its header is whole
    await memory.insert(view_of("mug", mug[0], (0, 0, 2, 2)))
    good = await memory.insert(view_of("mug", *mug))

    assert [each.view for each in (await models(memory))["mug"].learned] == [good.id]


async def test_a_renamed_object_is_not_learned_again_and_leaves_its_name_free(memory, run_agent, mug):
    await run_agent(Learning)
    await memory.insert(view_of("a", *mug))
    before = (await models(memory))["a"]
    await memory.rename("a", "b")
    await memory.insert(view_of("a", *mug))
    after = await models(memory)
    assert after["b"] == before.changed(label="b", revision=after["b"].revision)
    assert after["a"].id != before.id


async def test_merged_objects_are_both_recognised_without_the_learning_agent(memory, run_agent, mug):
    can = DESK.teaching_views("can", 1)[0]
    learning = await run_agent(Learning)
    for label, shown in (("a", mug), ("b", can)):
        await memory.insert(view_of(label, *shown))
    await memory.settled()
    learning.cancel()
    await asyncio.wait([learning])
    await run_agent(Recognition)
    await memory.rename("a", "b", merge=True)
    for image, box in (mug, can):
        best = (await memory.recognize(image)).objects[0]
        assert (best.label, overlap(best.box, box) > 0.5) == ("b", True)


async def test_teach_follows_a_rename_and_hears_of_a_forgetting(memory, run_agent, monkeypatch, mug):
    may_learn, make = asyncio.Event(), TrainingSet._make

    async def slowly(*arguments):
        await may_learn.wait()
        return await make(*arguments)

    monkeypatch.setattr(TrainingSet, "_make", slowly)
    await run_agent(Learning)
    renamed, forgotten = (asyncio.create_task(memory.teach(label, mug[0], box=mug[1])) for label in "ab")
    await until(lambda: memory.find(View, "@label='a'"))
    await until(lambda: memory.find(View, "@label='b'"))
    id = (await memory.rename("a", "c")).object
    await memory.forget("b")
    with pytest.raises(Conflict, match="forgotten"):
        await forgotten
    may_learn.set()
    assert ((await renamed).object, (await renamed).label) == (id, "c")
    assert list(await models(memory)) == ["c"]


async def test_renames_in_quick_succession_all_apply(memory, run_agent, mug):
    await run_agent(Learning)
    await memory.insert(view_of("a", *mug))
    async with memory.transaction() as transaction:
        transaction.insert(Rename(old="a", label="b"))
        transaction.insert(Rename(old="b", label="c"))
        transaction.insert(view_of("a", *mug))

    assert {label: len(model.learned) for label, model in (await models(memory)).items()} == {"a": 1, "c": 1}


async def test_a_rename_reaches_corrections_that_name_the_object_as_the_right_answer(memory, run_agent, mug):
    await run_agent(Learning)
    await memory.insert(Correction(label="cup", actual="a", image=encode_image(mug[0]), box=mug[1]))
    await memory.settled()
    await memory.insert(Rename(old="a", label="b"))

    assert list(await models(memory)) == ["b"]
    (correction,) = await memory.find(Correction)
    assert (correction.label, correction.actual) == ("cup", "b")


async def test_a_track_adds_a_view_only_where_it_stays_put_and_a_correction_takes_it_back(
    memory, run_agent, monkeypatch, mug
):
    # What the recogniser thinks of the view is tested without the memory; here geometry decides.
    monkeypatch.setattr(Teacher, "is_worth_learning", lambda *_: True)
    monkeypatch.setattr(Teacher, "similar_views", lambda _, view, taught: list(taught))
    await run_agent(Learning)
    await memory.insert(view_of("mug", *mug))
    await memory.settled()
    can = DESK.render([Item("can", 0.3, 0.1)], POSE)

    async def follow(track, step_m):
        for tick in range(3):
            pose = POSE.copy()
            pose[0, 3] += tick * step_m
            frame = await memory.publish_frame(
                can.image, depth=can.depth, intrinsics=INTRINSICS, world_from_camera=pose, time=START_S + tick
            )
            await memory.insert(Hypothesis.of(frame, label="mug", box=can.boxes["can"], score=0.9, track=track))
            await memory.settled()
        return await memory.find(View, "@origin='track'")

    assert not await follow("sliding", 0.2)
    (added,) = await follow("still", 0)
    assert len((await models(memory))["mug"].learned) == 2

    await memory.insert(Correction(label="mug", image=added.image, box=added.box))
    assert len((await models(memory))["mug"].learned) == 1


async def test_teach_recognize_correct_rename_and_drop(memory, run_agent, cli, scene, mug, tmp_path):
    await run_agent(Learning)
    await run_agent(Recognition)
    photos, picture = tmp_path / "photos", tmp_path / "desk.png"
    photos.mkdir()
    cv2.imwrite(str(photos / "phone.jpg"), cv2.resize(mug[0], None, fx=4, fy=4))
    (photos / "notes.txt").write_text("not a picture")
    cv2.imwrite(str(picture), scene.image)

    async def ask(*arguments):
        return (await asyncio.to_thread(cli, *arguments)).stdout

    def spelled(box):
        return ",".join(str(round(value)) for value in box)

    async def found():
        answer = json.loads(await ask("recognize", picture, "--json"))
        assert answer["image"] == str(picture)
        return [(each["label"], overlap(each["box"], scene.boxes["twin"]) > 0.5) for each in answer["objects"]]

    taught = json.loads(await ask("teach", " Red  Mug", photos, "--box", spelled(np.multiply(mug[1], 4)), "--json"))
    assert sorted(await found()) == [("red mug", False), ("red mug", True)]

    await ask("correct", "red mug", picture, "--box", spelled(scene.boxes["twin"]))
    await ask("rename", "red mug", "cup")
    assert ("cup", True) not in await found()
    assert list(await models(memory)) == ["cup"]

    await ask("views", "cup", "--drop", taught["views"][0])
    assert not await models(memory)


async def test_bad_input_is_refused_before_anything_is_stored(memory, cli, mug, tmp_path):
    good, broken = tmp_path / "good.png", tmp_path / "broken.png"
    cv2.imwrite(str(good), mug[0])
    broken.write_text("no pixels")

    for arguments, cause in (([good, broken], "broken.png"), ([good, "--box", "600,400,200,200"], "640x480")):
        done = cli("teach", "mug", *arguments, check=False)
        assert done.returncode and cause in done.stderr and len(done.stderr.splitlines()) == 1
    assert not await memory.find(View)


async def test_teach_says_why_the_model_cannot_be_fetched_and_keeps_the_view(
    memory, run_agent, cli, monkeypatch, mug, tmp_path
):
    attempts = []

    def offline(*_, **__):
        attempts.append(1)
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(checkpoints, "user_cache_path", lambda _: tmp_path)
    monkeypatch.setattr(training_set, "load_networks", embedding.CHECKPOINT.load)
    monkeypatch.setattr(training_set.TrainingSet, "forget_failure", lambda _: None)  # the clock would add attempts
    await run_agent(Learning)
    cv2.imwrite(str(tmp_path / "mug.png"), mug[0])

    async def complained():
        return any(agent.last_error for agent in (await memory.status()).agents if agent.name == "learning")

    await until(complained)
    done = await asyncio.to_thread(cli, "teach", "mug", tmp_path / "mug.png", check=False)

    assert done.returncode and "ACTIVEMEM_MODEL" in done.stderr.splitlines()[-1]
    assert len(await memory.find(View)) == len(attempts) == 1
