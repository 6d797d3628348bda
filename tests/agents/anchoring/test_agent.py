import asyncio
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from activemem import Anchor, Episode, Hypothesis, Plane, Sighting, View, new_id
from activemem.pictures import encode_image
from activemem_agents.anchoring.agent import Anchoring
from activemem_agents.anchoring.store import AnchorStore
from activemem_schemas.kinds.objects import Rename
from activemem_vision.geometry import rigid
from tests.agents.anchoring.footage import CAN, CUP, START, crash, story
from tests.agents.anchoring.stage import GREEN, Ball, photograph


async def test_a_move_has_both_places_both_pictures_and_provenance_down_to_the_view(memory, agent, show):
    view = await memory.insert(View(label="cup", image=encode_image(photograph([CUP])[0])))
    await show(3, CUP, CAN, sources=[view.id])
    await show(3, replace(CUP, x=0.1), CAN, sources=[view.id])

    _, moved = await memory.episodes("cup")
    assert (moved.type, moved.time) == ("moved", START + timedelta(seconds=3))
    assert moved.origin.position == pytest.approx((-0.3, 0, 1), abs=0.03)
    assert moved.destination.position == pytest.approx((0.1, 0, 1), abs=0.03)
    assert [each.label for each in moved.neighbours] == ["can"]
    for picture in (moved.before, moved.after):
        x, y, width, height = map(int, picture.box)
        assert (await memory.read_image(picture.sha256))[y + height // 2, x + width // 2, 2] > 200
    assert [each.kind for each in (await memory.provenance(moved.id)).documents] == [
        "episode",
        *["sighting"] * 2,
        "view",
    ]
    (then,) = (await memory.where("cup", at=START + timedelta(seconds=2.5))).anchors
    assert (then.id, then.position) == (moved.anchor, moved.origin.position)


@pytest.mark.parametrize("posed", [True, False])
async def test_after_a_crash_nothing_is_repeated_and_what_changed_is_found(memory, agent, run_agent, show, posed):
    await show(3, CUP, CAN, posed=posed)
    await crash(agent)
    agent = await run_agent(Anchoring)
    await show(2, CUP, CAN, posed=posed)
    await crash(agent)
    agent = await run_agent(Anchoring)
    await show(5, replace(CUP, x=0), posed=posed)
    await crash(agent)
    await run_agent(Anchoring)
    await show(2, replace(CUP, x=0), CAN, posed=posed)
    assert await story(memory, "cup") == ["appeared", "moved"]
    assert await story(memory, "can") == ["appeared", "removed", "returned"]
    assert len(await memory.find(Anchor)) == 2


async def test_a_look_alike_is_still_known_after_a_crash(memory, agent, run_agent, show):
    look_alike = Ball("cup", 0.3, GREEN, score=0.6)
    await show(4, CUP, look_alike)
    await crash(agent)
    await run_agent(Anchoring)
    await show(6, look_alike)
    assert await story(memory) == ["appeared", "removed"]


async def test_a_still_scene_writes_next_to_nothing(memory, agent, show):
    await show(12, CUP)
    before = (await memory.status()).revision
    await show(30, CUP)
    # The agent also brings `last_seen` up to date when a slow machine makes the camera seem to have stopped.
    assert (await memory.status()).revision - before <= 6
    assert len(await memory.find(Sighting)) == 1
    assert (await memory.where("cup")).anchors[0].last_seen == START + timedelta(seconds=41)


async def test_last_seen_is_the_last_search_that_found_the_object(memory, agent, show):
    await show(3, CUP, CAN)
    for second in range(3, 8):
        await show(1, CUP, replace(CAN, label=None))
        seen = {each.label: (each.last_seen - START).total_seconds() for each in await memory.anchors()}
        assert seen == {"cup": second, "can": 2}


async def test_depth_without_a_pose_is_told_relative_to_the_camera(memory, agent, run_agent, show, cli):
    await show(3, CUP, posed=False, unposed=["depth", "intrinsics"])
    await crash(agent)
    await run_agent(Anchoring)
    await show(4, replace(CUP, x=0.2, z=0.8), posed=False, unposed=["depth", "intrinsics"])
    (now,) = (await memory.where("cup")).anchors
    (then,) = (await memory.where("cup", at=START + timedelta(seconds=1))).anchors
    _, moved = await memory.episodes("cup")
    assert (now.world, now.position, then.position) == (None, None, None)
    assert now.position_in_camera == moved.destination.position_in_camera == pytest.approx((0.2, 0, 0.8), abs=0.01)
    assert then.position_in_camera == moved.origin.position_in_camera == pytest.approx((-0.3, 0, 1), abs=0.01)
    output = (await asyncio.to_thread(cli, "where", "cup")).stdout
    assert "0.80 m ahead, 0.20 m right, 0.00 m down, relative to camera 'camera'" in output


@pytest.mark.parametrize("given", [{"posed": False, "unposed": ["depth"]}, {"posed": True}])
async def test_no_position_is_relative_to_the_camera_without_intrinsics_or_with_a_pose(memory, agent, show, given):
    await show(3, CUP, **given)
    assert [each.position_in_camera for each in await memory.anchors()] == [None]


async def test_a_long_carry_leaves_one_episode_and_no_stray_pictures(memory, agent, show):
    await show(3, CUP)
    for step in range(1, 7):
        await show(1, replace(CUP, x=-0.3 + 0.13 * step))
    await show(2, replace(CUP, x=0.48))
    _, moved = await memory.episodes()
    assert (round(moved.origin.position[0], 1), round(moved.destination.position[0], 1)) == (-0.3, 0.5)
    assert len(await memory.find(Sighting)) == 3


async def test_the_picture_before_a_slow_slide_shows_the_object_where_it_lay(memory, agent, show):
    await show(3, CUP, posed=False)
    for step in (1, 2, 3, 4, 5, 6, 6, 6):
        await show(1, replace(CUP, x=CUP.x + 0.02 * step), posed=False)
    appeared, moved = await memory.episodes()
    assert (moved.before.sha256, moved.before.box) == (appeared.after.sha256, appeared.after.box)


async def test_a_doubtful_picture_gives_way_to_a_surer_one_and_not_back(memory, agent, show):
    for score in (0.7, 0.98, 0.75):
        await show(2, replace(CUP, score=score), posed=False)
    (anchor,) = await memory.find(Anchor)
    assert (await memory.get(*anchor.derived_from, Sighting)).score == 0.98
    assert await story(memory) == ["appeared"]


async def test_a_place_that_was_empty_when_the_cameras_stopped_makes_the_answer_unsure(
    memory, agent, show, cli, monkeypatch
):
    await show(3, replace(CUP, score=0.95))
    async with memory.subscribe("/anchor[@doubt='missing']") as events:
        await show(1)
        monkeypatch.setattr("activemem_agents.anchoring.agent._IDLE_S", 0)
        await anext(aiter(events))
    assert "Its place was empty" in (await asyncio.to_thread(cli, "where", "cup")).stdout


async def test_where_follows_an_object_before_its_old_place_is_seen_empty(memory, agent, show):
    await show(3, CUP)
    await show(5, replace(CUP, x=2), camera_x=2)
    new, old = (await memory.where("cup")).anchors
    assert (round(new.position[0]), new.maybe) == (2, old.id)
    await show(2)
    (only,) = (await memory.where("cup")).anchors
    assert (round(only.position[0]), only.id, await story(memory)) == (2, old.id, ["appeared", "moved"])


async def test_a_detector_needs_neither_frames_nor_observations(memory, agent):
    async with memory.transaction() as transaction:
        transaction.insert(Hypothesis(label="Key", camera="door", frame=new_id(), box=(10, 10, 40, 20), score=0.99))
    await memory.settled()
    (anchor,) = (await memory.where("key")).anchors
    assert (anchor.camera, anchor.position, anchor.picture) == ("door", None, None)


async def test_an_anchor_names_a_plane_that_is_found_later(memory, agent, show):
    await show(3, CUP)
    pose = rigid((np.pi, 0, 0), (0, 0, 1.05))
    await memory.insert(Plane(name="Shelf", camera="camera", world="camera", world_from_plane=pose))
    await memory.settled()
    assert (await memory.where("cup")).anchors[0].place == "shelf"
    assert [each.place for each in await memory.episodes(place="shelf")] == ["shelf"]


async def test_a_renamed_object_keeps_its_history(memory, agent, show):
    await show(3, CUP)
    await memory.insert(Rename(old="cup", label="can"))
    await memory.settled()
    await show(3, replace(CUP, label="can", x=0.2))
    assert await story(memory, "can") == ["appeared", "moved"]
    assert not await memory.find(Sighting, "@label='cup'")


async def test_what_is_on_its_way_during_a_rename_is_kept(memory, agent, show, monkeypatch):
    commit = AnchorStore.commit

    async def overtaken(store, batch):
        if any(isinstance(each, Episode) for each in batch.inserts) and (await memory.where("cup")).known:
            await memory.rename("cup", "mug")
        await commit(store, batch)

    monkeypatch.setattr(AnchorStore, "commit", overtaken)
    await show(3, CUP)
    await show(6, replace(CUP, x=0.1), last=True)  # the detector goes on saying "cup"
    assert [(each.label, each.type) for each in await memory.episodes()] == [("mug", "appeared"), ("mug", "moved")]
    assert [anchor.label for anchor in await memory.find(Anchor)] == ["mug"]
    assert not any(each.last_error for each in (await memory.status()).agents)


async def test_an_anchor_that_a_user_removes_is_not_written_again(memory, agent, show):
    await show(3, CUP, CAN)
    await memory.remove((await memory.where("can")).anchors[0].id)
    await memory.settled()
    await show(6, CUP)
    assert [anchor.label for anchor in await memory.find(Anchor)] == ["cup"]
    assert await story(memory, "can") == ["appeared"]
