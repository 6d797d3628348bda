"""Recognition and the candidates agent, with the real server and networks."""

import asyncio
import math
import threading
from datetime import timedelta
from functools import partial
from itertools import islice

import pytest

from activemem import Anchor, Blob, Candidate, Episode, NotFound, Observation
from activemem_agents.candidates import agent
from activemem_agents.recognition.agent import Recognition
from activemem_schemas.descriptors import Descriptors
from activemem_schemas.errors import InputError
from activemem_schemas.kinds.candidates import Proposals
from activemem_vision.features.networks.owlvit import CATEGORIES
from activemem_vision.features.networks.proposals import Proposal
from activemem_vision.geometry import shared_area
from activemem_vision.recognition.proposal_table import table_of
from activemem_vision.sim import INTRINSICS, Desk, Item, looking_at
from benchmarks.objects import frames
from tests import harness
from tests.agents.anchoring.footage import START, crash
from tests.agents.candidates.stage import looks

ITEMS, POSE = [Item("mug", 0.15, 0.1), Item("can", 0.42, 0.2)], looking_at(0.3, 0.2)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    (folder / "settings.toml").write_text("[server.retention]\nloose_blob_s = 2\nsweep_s = 0.05\n")
    with harness.Server(folder, "--config", folder / "settings.toml") as running:
        yield running


async def show(memory, camera, first_s=0):
    seen = Desk(board=False).render(ITEMS, POSE)
    geometry = {"depth": seen.depth, "intrinsics": INTRINSICS, "world_from_camera": POSE}
    for number in range(4):
        time = START + timedelta(seconds=first_s + number)
        await memory.publish_frame(seen.image, camera=camera, time=time, last=number == 3, **geometry)
        await memory.settled(harness.PATIENCE_S)
    return await memory.find(Candidate)


def tune(monkeypatch, **settings):
    monkeypatch.setattr(agent, "CandidateSettings", partial(agent.CandidateSettings, **settings))


async def test_things_are_kept_only_while_the_agent_runs_and_once_across_a_crash(memory, run_agent):
    await run_agent(Recognition)
    assert not await show(memory, "once") and not await memory.find(Proposals)

    agent.load_crop_encoder()  # the agent would not wait for its download
    running = await run_agent(agent.Candidates)
    first = await show(memory, "once", 10)
    for item in ITEMS:
        (found,) = [each for each in first if math.dist(each.position, item.centre) < 0.07]
        assert found.meaning and found.ttl_s == pytest.approx(7 * 86_400, abs=600)
        assert (await memory.read_image(found.crop)).size < 3 * 640 * 480 / 10
    assert not [each for kind in (Anchor, Episode, Observation) for each in await memory.find(kind)]

    await crash(running)
    await run_agent(agent.Candidates)
    second = await show(memory, "once", 20)
    assert [(each.id, each.time) for each in second] == [(each.id, each.time) for each in first]
    assert max(each.last_seen for each in second) == START + timedelta(seconds=23)


async def test_the_least_useful_go_past_the_size_and_their_crops_leave_the_disk(memory, server, run_agent, monkeypatch):
    await run_agent(Recognition)
    running = await run_agent(agent.Candidates)
    old = await show(memory, "old")
    await crash(running)
    tune(monkeypatch, keep_mb=1.5 * sum(3000 + each.crop_bytes for each in old) / 1e6)
    await run_agent(agent.Candidates)
    new = [each for each in await show(memory, "new") if each.camera == "new"]
    assert len(new) == len(old) and len(await memory.find(Candidate)) < 2 * len(old)

    for each in await memory.find(Candidate):
        await memory.replace(each.changed(ttl_s=0.01))
    hashes = {each.crop.sha256[-40:] for each in old + new}
    await harness.until(lambda: not [path for path in server.data.rglob("*") if path.name[-40:] in hashes])
    with pytest.raises(NotFound):
        async with server.connect() as other:
            await other.read(old[0].crop.sha256)


async def test_no_crop_of_real_footage_shows_a_face(memory, run_agent, data):
    for kind in (Recognition, agent.Candidates):
        await run_agent(kind)
    folder = data / "tracking" / "FaceOcc2"
    face = [float(each) for each in (folder / "groundtruth_rect.txt").read_text().splitlines()[0].split(",")]
    for number, image in enumerate(await asyncio.to_thread(lambda: list(islice(frames(folder / "video.webm"), 8)))):
        await memory.publish_frame(image, camera="face", time=START + timedelta(seconds=number))
        await memory.settled(harness.PATIENCE_S)
    assert await memory.find(Proposals, "@camera='face'")
    assert not [each for each in await memory.find(Candidate) if shared_area(each.box, face)]


def test_descriptors_survive_their_packing_and_damaged_ones_are_refused():
    packed = Descriptors(looks("mug"), -0.5, 3, -2).pack()
    read = Descriptors.unpack(packed)
    assert read.embedding @ looks("mug") > 0.999 and (read.shift, read.scale, read.objectness) == (-0.5, 3, -2)
    for damaged in ("", "not base64", packed[:16]):
        with pytest.raises(InputError, match="damaged"):
            Descriptors.unpack(damaged)


async def test_a_waiting_keyframe_comes_before_the_crops_that_are_still_to_be_described(memory, run_agent, monkeypatch):
    steps, describing, go_on = [], threading.Event(), threading.Event()
    see, meaning_of = agent.Inventory.see, agent._meaning_of

    def describe(*arguments):
        steps.append("crop")
        describing.set()
        go_on.wait(harness.PATIENCE_S)
        return meaning_of(*arguments)

    monkeypatch.setattr(agent.Inventory, "see", lambda *args, **named: steps.append("keyframe") or see(*args, **named))
    monkeypatch.setattr(agent, "_meaning_of", describe)
    await run_agent(agent.Candidates)
    seen = Desk(board=False).render(ITEMS, POSE)
    boxes = [Proposal(seen.boxes[each.key], 0, -6, looks(each.shape), -9) for each in ITEMS]
    table = table_of(boxes, dict.fromkeys(CATEGORIES, looks("words")[None]))

    async def hand_on(number):
        time = START + timedelta(seconds=number)
        frame = await memory.publish_frame(seen.image, camera="busy", time=time)
        await memory.insert(Proposals(time=time, camera="busy", frame=frame.id, networks="test", table=Blob.of(table)))

    await hand_on(0)
    await memory.settled(harness.PATIENCE_S)
    await hand_on(1)
    assert await asyncio.to_thread(describing.wait, harness.PATIENCE_S)
    await hand_on(2)
    go_on.set()
    await memory.settled(harness.PATIENCE_S)
    assert steps == ["keyframe", "keyframe", "crop", "keyframe", "crop"]
    assert len(await memory.find(Candidate, "@camera='busy'")) == 2
