import json

import numpy as np
import pytest

from activemem import Blob, Episode, NotFound, Refused
from activemem_schemas.kinds.anchors import Site
from activemem_schemas.kinds.maps import WorldMap
from activemem_schemas.kinds.trajectories import Trajectory
from activemem_schemas.kinds.worlds import Link, Separation
from activemem_schemas.links import link_id
from tests.server.room import BOX, KeyFinder, anchor, candidate, documents, minute

W_FROM_ODOM = np.array([[0, -1, 0, 1], [1, 0, 0, 0], [0, 0, 1, 2], [0, 0, 0, 1.0]])
"""It takes (x, y, z) to (1 - y, x, z + 2)."""
STILL = 0, 0, 0, 1


@pytest.fixture
async def rooms(memory):
    """The room `w`; a robot's `odom`, whose can stands 20 cm from the white mug; and an `attic`."""
    others = (
        anchor("can", (0, 1.2, 0), "odom", uncertainty_m=0.03),
        candidate("coin", (0.05, 1, 0), "odom"),
        anchor("plate", (0, 0, 2), "attic"),
    )
    async with memory.transaction() as transaction:
        for document in (*documents(), *others):
            transaction.insert(document)


@pytest.fixture
async def linked(memory, rooms):
    await memory.link("w", "odom", W_FROM_ODOM)


def found(world, other, matrix, basis="view", **fields):
    return Link(id=link_id(world, other), world=world, other=other, world_from_other=matrix, basis=basis, **fields)


def mapped(world, **fields):
    return WorldMap(world=world, keyframes=1, data=Blob.of(b"map"), **fields)


async def test_answers_come_in_either_world_and_name_one_that_is_not_linked(memory, linked, run_agent):
    (can,) = (await memory.where("can", world="w")).anchors
    assert (can.world, can.converted_from, can.position) == ("w", "odom", (-0.2, 0, 2))
    assert [(each.label, each.distance_m) for each in can.neighbours] == [("white mug", 0.2)]
    assert (await memory.where("can")).anchors[0].world == "odom"
    then = await memory.where("flower mug", at=minute(5), world="odom")
    assert "at (0.00, 0.75, 0.00) m in world 'odom'" in then.text
    (move,) = await memory.episodes(type="moved", world="odom")
    assert move.detail == "75 cm from (0.00, 0.75, 0.00) to (0.00, 0.00, 0.00) in world 'odom'"
    change = next(each for each in await memory.changes(minute(6), world="odom") if each.type == "moved")
    assert change.detail.startswith(move.detail)
    everything = {each.label: each for each in await memory.anchors(world="odom")}
    plate, hat = everything["plate"], everything["hat"]
    assert (plate.world, plate.position, plate.not_linked_to, hat.world) == ("attic", (0, 0, 2), "odom", None)
    assert plate.detail.endswith("in world 'attic' (not linked to 'odom')")
    assert {a.world for each in await memory.objects(world="odom") for a in each.anchors} == {"odom", "attic", None}

    await run_agent(KeyFinder)
    keys = (await memory.search("keys", world="odom")).results[-1]
    assert (keys.id, keys.position, keys.detail) == ("near-keys", (0.1, 1, 0), "at (0.10, 1.00, 0.00) in world 'odom'")
    assert {each.world for each in (await memory.where("keys", world="odom")).guesses} == {"odom"}
    await memory.insert(candidate("keys-again", (0.12, 1, 0), "odom", last_seen=minute(55)))
    once = [(each.id, each.score) for each in (await memory.search("keys")).results]
    assert once == [("taken-keys", 0.9), ("far-keys", 0.8), ("keys-again", 0.7)]


async def test_a_question_in_words_takes_a_world(memory, linked):
    for question in ("where is the journal", "what is there", "what moved", "what changed since 2025-03-01 00:00"):
        told = (await memory.ask(question, world="odom")).answer.model_dump_json()
        assert '"world":"odom"' in told and '"world":"w"' not in told
    assert (await memory.ask("where is the journal in world Odom?")).answer.anchors[0].position == (0, 0.7, 0)
    with pytest.raises(Refused, match="the question names 'odom'"):
        await memory.ask("where is the journal in world odom", world="w")


async def test_an_unknown_world_is_refused_but_one_of_the_past_is_known(memory, server, rooms):
    for path in ("objects?", "objects/can?", "anchors?", "episodes?", "changes?since=today&", "search?q=a&", "near?"):
        refused = server.http.get(f"/v1/{path}world=moon")
        assert (refused.status_code, "try 'attic' or 'odom' or 'w'" in refused.text) == (404, True), path
    assert server.http.get("/v1/episodes?format=xml&world=w").status_code == 400
    left = Site(camera="a", box=BOX, world="R&D", position=(1, 1, 1))
    await memory.insert(Episode(type="appeared", label="can", anchor="can", destination=left))
    await memory.link("w", "R&D", (1, 0, 0, *STILL))
    assert (await memory.episodes("can", world="w"))[0].destination.position == (2, 1, 1)


async def test_questions_of_space_count_what_is_in_linked_worlds(memory, linked):
    await memory.insert(candidate("keys-again", (0.12, 1, 0), "odom"))
    assert [each.id for each in (await memory.near("keys-again", 0.1, untaught=True)).things] == ["coin"]
    near = await memory.near("white mug", 0.22, untaught=True)
    assert [(each.label or each.id, each.distance_m) for each in near.things] == [
        ("coin", 0.05),
        ("near-keys", 0.1),
        ("can", 0.2),
    ]
    assert {each.world for each in near.things} == {"w"}
    assert (near.elsewhere.labels, near.elsewhere.worlds) == (["plate"], ["attic"])
    assert near.text.endswith("Not linked to world 'w': 'attic'.")
    there = await memory.near("white mug", 0.22, untaught=True, world="odom")
    assert (there.origin.position, there.things[0].position, there.count) == ((0, 1, 0), (0.05, 1, 0), 3)
    assert (await memory.nearest("journal", (0, 0, 0), world="odom")).things[0].distance_m == 0.7

    await memory.insert(Trajectory(camera="Head-1", world="w", time=minute(0), poses=(0, 0, 0, 0, *STILL)))
    views = [await memory.visible("Head-1", world=world) for world in ("w", "odom")]
    assert [{each.label: each.pixel for each in view.things}["can"] for view in views] == [(269.5, 239.5)] * 2
    assert views[1].origin.position == (0, 1, -2)


async def test_heights_are_told_only_where_it_is_known_which_way_is_up(memory, rooms):
    await memory.link("w", "odom", [[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    await memory.insert(anchor("lamp", (0, -0.4, 2)))
    unknown = await memory.nearest("lamp", "white mug")
    assert unknown.things[0].above_m is None and "higher" not in unknown.text
    await memory.insert(mapped("odom", scale="depth", level=True))
    for world in ("w", "odom"):
        known = await memory.nearest("lamp", "white mug", world=world)
        assert known.things[0].above_m == 0.4 and "the lamp, 40 cm higher" in known.text


async def test_a_link_that_cannot_be_true_is_refused(memory, linked):
    await memory.insert(mapped("webcam"))
    await memory.link("odom", "attic", (0, 0, 3, *STILL))
    for pair, pose, reason in (
        (("w", "attic"), np.diag([2, 2, 2, 1]), "not a rotation"),
        (("w", "attic"), np.diag([1, 1, -1, 1]), "not a rotation"),
        (("w", "attic"), (0, 0, 0, 0, 0, 0, 2), "length 1"),
        (("w", "attic"), (0, 0, np.nan, *STILL), "x,y,z"),
        (("w", "W"), np.eye(4), "two different worlds"),
        (("w", "webcam"), np.eye(4), "no metres yet"),
        (("w", "attic"), W_FROM_ODOM, "'w' with 'odom', 'odom' with 'attic'.* by 3 m and 0.0 degrees"),
    ):
        with pytest.raises(Refused, match=reason):
            await memory.link(*pair, pose)
    with pytest.raises(NotFound, match="no world is called 'moon'"):
        await memory.link("w", "moon", np.eye(4))
    with pytest.raises(Refused, match="unlink a pair of their chain"):
        await memory.unlink("w", "attic")
    assert len(await memory.find(Link)) == 2
    await memory.link("w", "attic", (1, 0, 5, 0, 0, 0.707, 0.707))
    assert "a chain still links them" in (await memory.unlink("w", "odom")).text
    assert (await memory.where("can", world="w")).anchors[0].position == pytest.approx((-0.2, 0, 2))


async def test_a_users_link_replaces_found_ones_and_unlinking_is_remembered(memory, rooms):
    await memory.insert(found("w", "odom", W_FROM_ODOM, "board", error_m=0.04))
    await memory.insert(found("odom", "attic", np.eye(4)))
    assert (await memory.where("can", world="w")).anchors[0].uncertainty_m == 0.05
    assert [each.basis for each in (await memory.link("attic", "w", np.eye(4))).removed] == ["view"]
    assert [each.basis for each in (await memory.link("odom", "w", np.eye(4))).removed] == ["board"]
    assert [each.basis for each in await memory.find(Link)] == ["user", "user"]
    for _ in range(2):
        await memory.unlink("w", "odom")
        assert (await memory.worlds()).separated == [("w", "odom")]
    assert (await memory.where("can", world="w")).anchors[0].not_linked_to == "w"
    await memory.link("odom", "w", np.eye(4))
    await memory.unlink("w", "odom", find_again=True)
    assert not await memory.find(Separation)


async def test_the_name_of_a_merged_world_still_answers(memory, rooms):
    await memory.insert(found("w", "old", W_FROM_ODOM, "merge"))
    assert (await memory.where("journal", world="old")).anchors[0].position == (0, 0.7, 0)
    assert (await memory.nearest(None, (0, 0.7, 0), world="old")).things[0].label == "journal"
    await memory.link("old", "odom", np.eye(4))
    listed = {each.name: (each.former_names, each.linked) for each in (await memory.worlds()).worlds}
    assert listed == {"attic": ([], []), "odom": ([], ["w"]), "w": (["old"], ["odom"])}
    with pytest.raises(Refused, match="have been merged"):
        await memory.unlink("w", "old")
    assert len((await memory.unlink("w", "odom")).removed) == 1


async def test_the_command_links_lists_and_asks(memory, rooms, cli):
    await memory.insert(mapped("webcam"))
    cli("world", "link", "w", "odom", "--pose", "1,0,2,0,0,0.7071,0.7071")
    assert cli("world", "list").stdout.splitlines()[3:] == [
        "  things: can, 1 untaught",
        "  linked to: w",
        "w: metres, up is unknown",
        "  cameras: Head-1",
        "  things: flower mug, journal, white mug, 2 untaught",
        "  linked to: odom",
        "webcam: no metres yet, up is unknown",
        "Link: 'odom' lies at (1.00, 0.00, 2.00) m in 'w', turned by 90 degrees, given by a user.",
    ]
    assert json.loads(cli("where", "can", "--world", "w", "--json").stdout)["anchors"][0]["position"] == [-0.2, 0, 2]
    assert "no longer linked" in cli("world", "unlink", "odom", "w").stdout
