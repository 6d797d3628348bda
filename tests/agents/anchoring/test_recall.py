"""The tests stand in for the candidates and search agents."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from activemem import Anchor, Blob, Candidate, Episode, Sighting, View, new_id
from activemem.pictures import encode_image
from activemem_agents.anchoring.agent import Anchoring
from activemem_cli.formatting import marked
from activemem_schemas.descriptors import Descriptors
from activemem_schemas.kinds.candidates import Stay
from activemem_schemas.kinds.recollections import Match, Recollection
from activemem_vision.geometry import crop, padded
from tests.agents.anchoring.footage import CUP, START, Footage, correct, crash, places, stored_episodes
from tests.agents.anchoring.stage import box_of, photograph

DESCRIPTORS = Descriptors(np.ones(512, np.float32), 0, 1, 0).pack()


def at(second):
    return None if second is None else START + timedelta(seconds=second)


def seen(x, first_s, last_s, gone_s=None, *, score=0.95, posed=True, **fields):
    ball = replace(CUP, x=x)
    box, place = box_of(ball), {"world": "camera", "position": (x, 0, 1), "uncertainty_m": 0.01, "size_m": 0.1}
    candidate = Candidate(
        **{"camera": "camera", "width": 320, "height": 240} | (place if posed else {"framing": "one"}) | fields,
        id=new_id(),
        time=at(first_s),
        last_seen=at(last_s),
        gone=at(gone_s),
        ttl_s=1000,
        box=box,
        crop_box=padded(box, 4),
        crop_time=at(first_s),
        networks="test",
        descriptors=DESCRIPTORS,
        crop=encode_image(crop(photograph([ball])[0], padded(box, 4))),
    )
    return candidate, score


async def teach(memory, *matches, new=True):
    """Returns the id of the view."""
    for candidate, _ in matches if new else ():
        await memory.insert(candidate)
    view = await memory.insert(View(label="cup", image=Blob.of(photograph([CUP])[0]), box=box_of(CUP)))
    found = [Match(candidate=candidate.id, score=score) for candidate, score in matches]
    lesson = {"views": (view.id,), "lesson": (view.id,), "derived_from": (view.id,)}
    await memory.insert(Recollection(label="cup", basis="", pending=True, matches=found, **lesson))
    return view.id


async def recall(memory, *matches, **options):
    view = await teach(memory, *matches, **options)
    await memory.settled()
    assert not (await memory.status()).dead_letters
    return view


async def left_over(memory):
    return sorted(round((each.box[0] + each.box[2] / 2 - 160) / 280, 1) for each in await memory.find(Candidate))


@pytest.mark.parametrize("posed", [True, False])
async def test_candidates_become_stays_and_the_camera_carries_on_with_their_anchor(memory, agent, posed):
    stays = (-0.3, 0, 10, 11), (0, 12, 20, 21), (0, 40, 50, 51), (0.3, 70, 80)
    await recall(memory, *(seen(*each, posed=posed) for each in stays))
    past = [
        ("appeared", 0, None, -0.3),
        ("moved", 12, -0.3, 0),
        ("removed", 21, 0, None),
        ("returned", 40, 0, 0),
        ("removed", 51, 0, None),
        ("moved", 70, 0, 0.3),
    ]
    assert await stored_episodes(memory) == past
    assert [await places(memory, second) for second in (5, 15, 30, None)] == [[-0.3], [0], [], [0.3]]
    assert await left_over(memory) == []
    (anchor,) = (await memory.where("cup")).anchors
    x, y, width, height = map(int, anchor.picture.box)
    assert abs((await memory.read_image(anchor.picture))[y + height // 2, x + width // 2] - [40, 40, 220]).max() < 20
    assert max(marked(await memory.read(anchor.picture.sha256), anchor.picture.box).size) < 2 * width
    why = await memory.provenance(anchor.id)
    assert [each.kind for each in why.documents] == ["anchor", "sighting", "view"]

    show = Footage(memory, at(100))
    await show(4, replace(CUP, x=0.3), posed=posed)
    assert await stored_episodes(memory) == past
    await show(5, CUP, posed=posed)
    assert await stored_episodes(memory) == [*past, ("moved", 104, 0.3, -0.3)]
    assert [each.id for each in await memory.find(Anchor)] == [anchor.id]


async def test_a_thing_that_came_back_to_its_place_has_each_of_its_stays(memory, agent):
    back = seen(-0.3, 0, 30, returned=at(22), earlier=[Stay(since=at(0), last_seen=at(10), gone=at(11))])
    view = await recall(memory, back, seen(0, 12, 20, 21))
    assert await stored_episodes(memory) == [
        ("appeared", 0, None, -0.3),
        ("moved", 12, -0.3, 0),
        ("moved", 22, 0, -0.3),
    ]
    await memory.drop_views("cup", view, wait=False)
    await memory.settled()
    assert (await memory.get(back[0].id)).stays == [(at(0), at(10), at(12)), (at(22), at(30), None)]


@pytest.mark.parametrize("doubt", ["hidden", "missing"])
async def test_a_doubt_about_its_last_place_is_in_the_answer_until_a_camera_sees_it_there(memory, agent, doubt):
    await recall(memory, seen(-0.3, 0, 10, 11), seen(0, 12, 20, doubt=doubt))
    assert [(await memory.where("cup", at=each)).anchors[0].doubt for each in (at(15), None)] == [None, doubt]
    await Footage(memory, at(100))(4, replace(CUP, x=0))
    assert (await memory.where("cup")).anchors[0].doubt is None


@pytest.mark.parametrize(
    ("others", "left"),
    [
        pytest.param([(0.3, 5, 8)], [0.3], id="beside it"),
        pytest.param([(0.3, 15, 20)], [0.3], id="later in one sweep"),
        pytest.param([(0.3, -20, -10)], [0.3], id="earlier, and never seen to leave"),
        pytest.param([(-0.25, 3, 6), (-0.2, 8, 9)], [], id="duplicates"),
    ],
)
async def test_another_match_is_neither_a_second_object_nor_a_move(memory, agent, others, left):
    await recall(memory, seen(-0.3, 0, 10, score=0.99), *(seen(*each) for each in others))
    assert await stored_episodes(memory) == [("appeared", 0, None, -0.3)]
    assert (await places(memory), await left_over(memory)) == ([-0.3], left)


async def test_the_object_does_not_move_to_a_weak_match_or_to_its_twins_place(memory, agent):
    twin, weak = (seen(0.3, 0, 5, 6), seen(0.3, 12, 20)), seen(0, 12, 20, score=0.6)
    await recall(memory, seen(-0.3, 0, 10, 11, score=0.99), *twin, weak)
    assert await stored_episodes(memory) == [("appeared", 0, None, -0.3), ("removed", 11, -0.3, None)]


@pytest.mark.parametrize(
    ("gone_s", "fields"),
    [(11, {}), (11, {"posed": False}), (None, {"position": (5, 0, 1)}), (11, {"world": "office", "camera": "other"})],
)
async def test_a_doubtful_past_gives_way_when_a_camera_is_sure_of_the_object_elsewhere(memory, agent, gone_s, fields):
    await recall(memory, seen(-0.3, 0, 10, gone_s, score=0.6, **fields))
    assert [each.doubt for each in (await memory.where("cup")).anchors] == ["look-alike"]
    await Footage(memory, at(100))(6, replace(CUP, x=0.3, score=0.95), posed=fields.get("posed", True))
    assert await stored_episodes(memory) == [("appeared", 100, None, 0.3)]
    assert len(await memory.find(Anchor)) == 1 and not any(each.recalled for each in await memory.find(Sighting))


async def test_a_doubtful_past_stays_when_a_camera_is_sure_of_the_object_at_its_place(memory, agent):
    await recall(memory, seen(0.3, 0, 10, 11, score=0.6))
    await Footage(memory, at(100))(6, replace(CUP, x=0.3, score=0.95))
    assert [each[0] for each in await stored_episodes(memory)] == ["appeared", "removed", "returned"]


async def test_a_much_later_match_may_be_the_object_and_one_in_another_world_has_its_own_past(memory, agent):
    await recall(memory, seen(-0.3, 0, 10, score=0.99), seen(0.3, 500, 510), seen(0, 200, 210, world="office"))
    assert await stored_episodes(memory) == [("appeared", 0, None, -0.3), ("appeared", 200, None, 0)]
    assert [bool(each.maybe) for each in (await memory.where("cup")).anchors] == [True, False, False]


@pytest.mark.parametrize("posed", [True, False])
async def test_what_is_known_is_lengthened_and_never_contradicted(memory, agent, posed):
    show = Footage(memory, at(100))
    for x in (-0.3, 0):
        await show(5, replace(CUP, x=x), posed=posed)
    appeared, moved = await memory.find(Episode)
    earlier, same, rival = (0.3, 0, 20, 21), (-0.3, 22, 103, 105), (0.5, 101, 108)
    await recall(memory, *(seen(*each, posed=posed) for each in (earlier, same, rival)))
    assert await stored_episodes(memory) == [
        ("appeared", 0, None, 0.3),
        ("moved", 22, 0.3, -0.3),
        ("moved", 105, -0.3, 0),
    ]
    assert (await memory.episodes())[1].id == appeared.id and await memory.get(moved.id) == moved
    assert (await places(memory), await left_over(memory)) == ([0], [0.5])


@pytest.mark.parametrize("posed", [True, False])
async def test_playing_the_footage_again_doubles_nothing(memory, agent, posed):
    await recall(memory, seen(-0.3, 0, 4, 5, posed=posed), seen(0, 5, 14, posed=posed))
    past, show = await stored_episodes(memory), Footage(memory)
    await show(5, CUP, posed=posed)
    await show(10, replace(CUP, x=0), posed=posed, last=True)
    assert await stored_episodes(memory) == past and len(await memory.find(Anchor)) == 1


async def test_a_lesson_waits_for_the_agent_and_a_second_changes_nothing(memory, agent, run_agent):
    await crash(agent)
    await teach(memory, *(matches := [seen(-0.3, 0, 10, 11), seen(0, 12, 20)]))
    await run_agent(Anchoring)
    await memory.settled()
    episodes = await memory.find(Episode)
    await recall(memory, *matches, new=False)
    assert len(episodes) == 2 and await memory.find(Episode) == episodes


async def test_dropping_the_view_gives_the_candidates_back_for_another_lesson(memory, agent):
    matches = [seen(-0.3, 0, 10, 11), seen(0, 30, 40)]
    await memory.drop_views("cup", await recall(memory, *matches), wait=False)
    await memory.settled()
    assert (await memory.find(Anchor), await memory.find(Sighting), await memory.episodes()) == ([], [], [])
    told = {"id", "time", "last_seen", "gone", "box", "position", "descriptors"}
    back = [each.model_dump(include=told) for each in await memory.find(Candidate)]
    assert back == [each.model_dump(include=told) for each, _ in matches]
    await recall(memory, *matches, new=False)
    assert await places(memory) == [0]


async def test_a_corrected_stay_is_a_candidate_again_and_is_not_recalled_until_the_undo(memory, agent):
    await recall(memory, *(matches := [seen(-0.3, 0, 10, 11), seen(0, 12, 20)]))
    past = await stored_episodes(memory)
    correction = await correct(memory, 15)
    await recall(memory, *matches, new=False)
    assert (await places(memory), await left_over(memory)) == ([-0.3], [0])
    await memory.remove(correction)
    await recall(memory, *matches, new=False)
    assert (await stored_episodes(memory), await left_over(memory)) == (past, [])


async def test_a_recalled_past_is_renamed_and_forgotten(memory, agent):
    await recall(memory, seen(-0.3, 0, 10, 11), seen(0, 12, 20))
    await memory.rename("cup", "mug")
    assert await places(memory, 5, "mug") == [-0.3]
    await memory.forget("mug")
    assert [each async for each in memory.find_xml("/*[@label]")] == []
