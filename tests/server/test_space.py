import asyncio
import json
import threading

import numpy as np
import pandas
import pytest

from activemem import Candidate, NotFound, Refused
from activemem_schemas.kinds.trajectories import Trajectory
from activemem_schemas.names import format_time
from activemem_server.objects.space.candidate_table import CandidateTable
from activemem_server.storage.records import Stored
from activemem_vision.geometry import look_at
from tests.server.room import LENS, KeyFinder, anchor, candidate, documents, minute


@pytest.fixture
async def room(memory):
    async with memory.transaction() as transaction:
        for document in documents():
            transaction.insert(document)


def listed(answer):
    return [(each.label or each.id, each.distance_m) for each in answer.things]


async def test_a_word_finds_every_object_that_it_names(memory, server, room, cli):
    mugs = await memory.where("my mugs")
    assert (mugs.known, mugs.meant, mugs.object) == (True, ["flower mug", "white mug"], None)
    assert [each.label for each in mugs.anchors] == mugs.meant
    assert mugs.text.startswith("Taking 'my mugs' to mean the flower mug or the white mug.\n")
    assert not (await memory.where("mug", exact=True)).known and not await memory.episodes("mug", exact=True)
    red = await memory.where("red mug")
    assert (red.known, red.anchors, red.guesses) == (False, [], [])
    assert "search agent" in red.unsearched and "not searched" in red.text and "'white mug'" in red.text
    pages = [server.http.get("/v1/episodes?label=mug&limit=2").json()]
    pages.append(server.http.get("/v1/episodes", params={"label": "mug", "cursor": pages[0]["next"]}).json())
    assert [each["label"] for page in pages for each in page["episodes"]] == ["flower mug", "white mug", "flower mug"]
    assert (await memory.ask("did the mug move")).text.startswith("1 move of the flower mug or the white mug:")
    assert "Taking 'mug' to mean" in cli("episodes", "--label", "mug").stderr


async def test_verbs_that_change_or_erase_never_guess(memory, room):
    with pytest.raises(Refused):
        await memory.rename("mug", "cup")
    with pytest.raises(NotFound):
        await memory.forget("journals")
    assert len(await memory.anchors()) == 5


async def test_a_name_that_was_given_up_or_forgotten_stands_for_no_other_object(memory, room):
    await memory.insert(anchor("mug", (5, 0, 2)))
    await memory.rename("mug", "beaker")
    assert [(await memory.where(words)).meant for words in ("mug", "my mug")] == [[], []]
    await memory.forget("beaker")
    forgotten = await memory.where("mug")
    assert (forgotten.known, forgotten.anchors, forgotten.suggestions) == (False, [], ["flower mug", "white mug"])
    assert await memory.episodes("mug") == []
    await memory.insert(anchor("tin mug", (5, 0, 2)))
    assert (await memory.where("mug")).meant == ["tin mug"]


async def test_a_kind_is_more_than_the_object_of_that_name(memory, room):
    await memory.insert(anchor("mug", (5, 0, 2)))
    assert listed(await memory.nearest("mug", "journal")) == [("white mug", 0.3)]
    assert listed(await memory.nearest("mug", "mug")) == [("flower mug", 4)]
    assert listed((await memory.ask("how far is the mug from the journal?")).answer) == [("mug", 4.7)]


async def test_questions_that_wait_for_the_candidates_of_an_earlier_run_hold_no_threads():
    class SlowJournal:
        def select(self, selection, limit, after):
            readable.wait()
            xml = candidate("keys", (1, 2, 3)).to_xml()
            return [] if after else [Stored("keys", 1, "episodic", "candidate", xml, 1, format_time(minute(0)))]

    readable, table = threading.Event(), CandidateTable(SlowJournal())
    waiting = asyncio.gather(*(table.catch_up() for _ in range(100)))
    try:
        await asyncio.wait_for(asyncio.create_task(asyncio.to_thread(readable.set)), 60)
    finally:
        readable.set()
    await waiting
    assert table.located({"w": np.eye(4)}, None).positions.tolist() == [[1, 2, 3]]


async def test_a_name_never_taught_gets_guesses_which_are_no_anchors(memory, room, run_agent, cli, tmp_path):
    await run_agent(KeyFinder)
    keys = (await memory.ask("Have you seen my keys?")).answer
    assert (keys.known, keys.anchors, keys.unsearched) == (False, [], None)
    assert [(each.id, each.guess, bool(each.gone)) for each in keys.guesses] == [
        ("far-keys", True, False),
        ("near-keys", True, False),
        ("taken-keys", True, True),
    ]
    assert "these are guesses" in keys.text.splitlines()[0]
    then = await memory.where("keys", at=minute(15))
    assert [(each.id, each.gone) for each in then.guesses] == [("taken-keys", None), ("near-keys", minute(10))]
    assert (await memory.where("giraffe")).text.endswith("Search found nothing like it.")
    assert not (await memory.where("keys", exact=True)).guesses
    assert not (await memory.ask("where do my keys belong?")).answer.guesses

    nearest = await memory.nearest("keys", "white mug")
    assert (listed(nearest), nearest.things[0].guess, nearest.count) == ([("near-keys", 0.1)], True, 2)
    assert listed(await memory.nearest("keys", "white mug", at=minute(15))) == [("taken-keys", 0.2)]
    assert listed(await memory.nearest("keys", "white mug", untaught=False)) == []
    around = await memory.ask("what is near my keys?")
    assert [each.label for each in around.answer.things] == ["flower mug"] and "a guess for 'keys'" in around.text


async def test_a_guess_says_that_its_place_has_been_covered_since(memory, room, run_agent):
    await run_agent(KeyFinder)
    await memory.replace((await memory.get("far-keys")).changed(doubt="hidden"))
    assert (await memory.where("keys")).guesses[0].text.endswith("Its place has since been covered.")
    assert not any(each.doubt for each in (await memory.where("keys", at=minute(45))).guesses)


async def test_what_is_within_a_radius_now_and_in_the_past(memory, room):
    now = await memory.near("white mug", 0.3)
    assert (listed(now), now.origin.world, now.unplaced.labels) == ([("journal", 0.3)], "w", ["hat"])
    assert (now.untaught_there, now.notes[1:]) == (1, ["Not considered, for lack of a position: the hat."])
    assert listed(await memory.near("white mug", 0.3, at=minute(5))) == [("flower mug", 0.25), ("journal", 0.3)]
    assert listed(await memory.near(np.array([1, 0, 2.1]), 0.2)) == [("flower mug", 0.1)]
    assert listed(await memory.nearest("mug", "journal")) == [("white mug", 0.3)]
    assert listed(await memory.nearest("mug", "journal", at=minute(5))) == [("flower mug", 0.05)]
    assert listed(await memory.nearest("mug", "white mug")) == [("flower mug", 1)]
    assert pandas.DataFrame(now.things).loc[0, ["distance_m", "x", "world"]].tolist() == [0.3, 0.3, "w"]


async def test_untaught_things_count_on_request_or_where_no_taught_one_answers(memory, room):
    async def around(**options):
        return [each.label or each.id for each in (await memory.near("white mug", 0.21, **options)).things]

    assert (await around(), await around(untaught=False)) == (["near-keys"], [])
    assert [await around(at=minute(count)) for count in (5, 15, 27, 35)] == [
        ["near-keys", "taken-keys"],
        ["taken-keys"],
        [],
        ["near-keys"],
    ]
    both = await memory.near("white mug", 5, untaught=True, limit=2)
    assert (listed(both), both.count, both.unplaced.untaught) == ([("near-keys", 0.1), ("journal", 0.3)], 4, 1)
    assert listed(await memory.nearest(to="far-keys", untaught=True)) == [("flower mug", 0.2236)]
    await memory.remove("near-keys")
    await memory.replace((await memory.get("flat", Candidate)).changed(world="w", position=(0, 0, 2.05)))
    after = await memory.near("white mug", 0.21)
    assert (listed(after), after.count, after.unplaced.untaught) == ([("flat", 0.05)], 1, 0)


async def test_worlds_are_never_compared_and_what_is_ambiguous_is_refused(memory, room):
    await memory.insert(anchor("plate", (0, 0, 2), "attic"))
    for number in (1, 2):
        await memory.insert(anchor("bowl", (5 * number, 0, 0), id=f"bowl-{number}"))
    assert listed(await memory.nearest("bowl", "bowl-1")) == [("bowl", 5)]
    await memory.insert(candidate("dust", (0, 0, 2), "cellar"))
    found = await memory.near("white mug", 0.05, untaught=True)
    assert (found.things, found.elsewhere.labels, found.elsewhere.untaught) == ([], ["plate"], 1)
    assert listed(await memory.near((0, 0, 2), world="attic")) == [("plate", 0)]
    for origin, options, reason in (
        ((0, 0, 2), {}, "'attic' or 'cellar' or 'w'"),
        ((0, 0, 2), {"world": "moon"}, "no world is called 'moon'"),
        ("plate", {"world": "w"}, "not in world 'w'"),
        ("mug", {}, "fits 2 things: say which, 'flower mug' or 'white mug'"),
        ("bowl", {}, "fits 2 things: give the id of one. .*bowl-2 is at"),
        ("hat", {}, "has no position"),
        ("pen", {}, "is gone"),
        ("journal", {"at": minute(-1)}, "had not been seen"),
        ("stapler", {}, "Nothing is called 'stapler'"),
        (None, {}, "no pose of any camera"),
    ):
        with pytest.raises(Refused, match=reason):
            await memory.near(origin, **options)
    assert (await memory.ask("what is near the hat")).question.intent == "where"


async def test_what_a_camera_should_see_from_a_given_or_a_remembered_pose(memory, room):
    async def seen(*camera, **options):
        return {each.label: each.pixel for each in (await memory.visible(*camera, untaught=False, **options)).things}

    ahead = {"white mug": (319.5, 239.5), "journal": (394.5, 239.5), "flower mug": (569.5, 239.5)}
    assert await seen(world_from_camera=np.eye(4), intrinsics=LENS, size=(640, 480)) == ahead
    assert await seen(world_from_camera=np.eye(4)) == ahead
    assert await seen("Head-1", world_from_camera=(0, 0, 4, 0, 0, 0, 1)) == {}
    from_behind = await seen("Head-1", world_from_camera=look_at((0, 0, 3), (0, 0, 2), up=(0, -1, 0)))
    assert from_behind == {"white mug": (319.5, 239.5), "journal": (169.5, 239.5)}
    poses = (0, 0, 0, 0, 0, 0, 0, 1), (1200, 1, 0, 1.5, 0, 0, 0, 1)
    await memory.insert(Trajectory(camera="Head-1", world="w", time=minute(0), poses=np.array(poses)))
    assert await seen() == {"flower mug": (319.5, 239.5)}
    assert await seen("Head-1", at=minute(5)) == ahead | {"flower mug": (382, 239.5)}
    assert (await memory.ask("what can camera head-1 see?")).answer.origin.pose_time == minute(20)
    image = np.zeros((480, 640, 3), np.uint8)
    await memory.publish_frame(image, camera="live", intrinsics=LENS, world_from_camera=np.eye(4), world="w")
    assert await seen("live") == ahead
    for pose in (None, np.eye(4)):
        with pytest.raises(Refused, match="'Head-1' or 'live'"):
            await memory.visible(world_from_camera=pose)


@pytest.mark.parametrize(
    "query",
    [
        "near?point=1,2",
        "near?point=1,2,nan",
        "near?point=0,0,0&object=journal",
        "near?object=journal&radius_m=0",
        "near?object=journal&radius_m=nan",
        "visible?camera=a&pose=0,0,0,0,0,0,0",
        "visible?camera=a&pose=2,0,0,0,0,2,0,0,0,0,2,0,0,0,0,1",
        "visible?camera=a&intrinsics=500,500,320,240",
        "visible?camera=a&intrinsics=0,500,320,240&size=640,480",
    ],
)
def test_bad_numbers_are_refused(server, query):
    assert server.http.get(f"/v1/{query}").status_code == 400


async def test_the_commands_ask_in_any_unit_but_need_one(cli, room):
    told = cli("near", "white", "mug", "--within", "1ft").stdout.splitlines()
    assert told[0] == "1 thing within 30.5 cm of the white mug, at (0.00, 0.00, 2.00) m in world 'w':"
    assert told[1].startswith("  30 cm: the journal, at (0.30, 0.00, 2.00) m, last seen ")
    assert "its unit" in cli("near", "journal", "--within", "30", check=False).stderr
    assert json.loads(cli("nearest", "mug", "--point", "-1,0,2", "--json").stdout)["things"][0]["label"] == "white mug"
    assert "pixel (394, 240)" in cli("visible", "Head-1", "--pose", "0,0,0,0,0,0,1").stdout
