import asyncio
import json

import numpy as np
import pytest

from activemem import Anchor, Intrinsics, Observation, Placement, Plane, Sought
from activemem_agents.context import lessons
from activemem_agents.context.agent import Context
from activemem_schemas.kinds.scenes import ContextModel, Scene, SceneExample, SceneFinding, SceneLabel
from activemem_vision.geometry import look_at, rigid

PLACES = {"desk": 0, "counter": 5, "new": 10}
OBJECTS = ["pen", "stapler", "kettle", "tea pot"]


class Room:
    def __init__(self, memory):
        self.memory = memory

    async def furnish(self):
        for id, x in PLACES.items():
            outline = (-0.3, -0.3, 0.3, -0.3, 0.3, 0.3, -0.3, 0.3)
            frame = rigid(np.eye(3), (x, 0, 0))
            await self.memory.insert(
                Plane(id=id, name=id, camera="c", world="w", world_from_plane=frame, outline=outline)
            )

    async def put(self, label, plane, **fields):
        fields = {"reliability": 0.95, "last_seen": self.memory.now(), "position": (PLACES[plane], 0, 0)} | fields
        anchor = Anchor(label=label, state="present", camera="c", box=(0, 0, 9, 9), world="w", plane=plane, **fields)
        await self.memory.put(anchor.changed(id=label.replace(" ", "-")))
        await self.memory.settled()

    async def search(self, plane):
        pose = look_at((PLACES[plane], -0.5, 1.2), (PLACES[plane], 0, 0))
        for _ in range(4):
            await self.memory.insert(
                Observation(
                    camera="c",
                    frame="f",
                    width=640,
                    height=480,
                    sought=[Sought(label=label) for label in OBJECTS],
                    intrinsics=Intrinsics(fx=500, fy=500, cx=320, cy=240),
                    placement=Placement(world="w", world_from_camera=pose),
                )
            )
            await self.memory.settled()

    async def scene(self, plane):
        (scene,) = await self.memory.find(Scene, f"@plane='{plane}'")
        return scene


@pytest.fixture
async def room(memory, run_agent):
    """A desk and a counter, each labelled while it was in view. The labels last for an hour."""
    room = Room(memory)
    room.agent = await run_agent(Context)
    await room.furnish()
    for plane, objects in (("desk", OBJECTS[:2]), ("counter", OBJECTS[2:])):
        for label in objects:
            await room.put(label, plane)
    for plane, scene in (("desk", "office"), ("counter", "kitchen")):
        await room.search(plane)
        await memory.insert(SceneLabel(scene=scene, duration_s=3600))
        await memory.settled()
    return room


async def test_a_new_place_is_classified_and_only_searching_it_proves_absence(room):
    await room.put("kettle", "new")
    glimpsed = await room.scene("new")
    await room.search("new")
    searched = await room.scene("new")
    assert glimpsed.scene == searched.scene == "kitchen"
    assert {e.label: e.state for e in glimpsed.expected}["pen"] == "unobserved"
    assert {e.label: e.state for e in searched.expected}["pen"] == "absent"
    assert glimpsed.rerate("tea pot", 0.5) > 0.5 > glimpsed.rerate("pen", 0.5)


async def test_each_labelled_place_has_a_network_with_its_own_habits(room, memory, cli, tmp_path):
    await room.put("ruler", "new")
    await room.search("new")
    await memory.insert(SceneLabel(scene="office", plane="new", duration_s=3600))
    await memory.settled()
    assert {model.plane for model in await memory.find(ContextModel, "@name='local'")} == set(PLACES)
    on_the_desk, on_the_other = [await room.scene(plane) for plane in ("desk", "new")]
    assert on_the_desk.scene == on_the_other.scene == "office"
    assert on_the_desk.rerate("pen", 0.5) > on_the_other.rerate("pen", 0.5)
    await asyncio.to_thread(cli, "context", "export", "--place", "desk", "--out", tmp_path / "desk.xml")
    assert "<NAME>local</NAME>" in (tmp_path / "desk.xml").read_text()


async def test_doubtful_anchors_and_those_that_context_made_teach_nothing(room, memory):
    before = await memory.find(ContextModel), await memory.find(SceneFinding)
    await room.put("ruler", "desk", assisted=True)
    await room.put("glue", "desk", reliability=0.4)
    await room.search("desk")
    assert (await memory.find(ContextModel), await memory.find(SceneFinding)) == before


async def test_only_a_new_arrangement_is_a_new_example_even_after_a_restart(room, memory, run_agent):
    room.agent.cancel()
    await asyncio.gather(room.agent, return_exceptions=True)
    await run_agent(Context)
    await room.search("desk")
    assert len(await memory.find(SceneExample, "@scene='office'")) == 1
    await room.put("kettle", "desk")
    assert len(await memory.find(SceneExample, "@scene='office'")) == 2


async def test_people_ask_what_is_out_of_place_and_where_it_belongs(room, memory, cli):
    await room.put("kettle", "desk", last_seen=memory.now().replace(year=2096))  # the labels have run out

    async def ask(*arguments):
        return json.loads((await asyncio.to_thread(cli, "context", *arguments, "--json")).stdout)

    (found,) = (await ask("misplaced"))["misplaced"]
    assert (found["label"], found["place"], found["usual_scene"]) == ("kettle", "desk", "kitchen")
    best = (await ask("usual", "Kettle"))["scenes"][0]
    assert (best["scene"], best["places"]) == ("kitchen", ["counter"])


async def test_the_networks_follow_a_rename(room, memory):
    await memory.rename("stapler", "hole punch")
    await memory.settled()
    assert not [each async for each in memory.find_xml("/*[.//@label='stapler' or .//NAME='stapler']", fleeting=False)]
    assert {each.label: each.state for each in (await room.scene("desk")).expected}["hole punch"] == "present"


async def test_forgetting_an_object_keeps_the_examples_and_unlabelling_drops_them(room, memory):
    await memory.request("DELETE", "/v1/objects/stapler")
    await memory.settled()
    assert not [each async for each in memory.find_xml(fleeting=False) if "stapler" in each.xml]
    (model,) = await memory.find(ContextModel, "@name='taught'")
    assert model.examples == 2 and (await room.scene("desk")).scene == "office"
    for scene in ("office", "kitchen"):
        await lessons.drop(memory, scene)
    await memory.settled()
    assert not await memory.find(ContextModel) and not await memory.find(Scene)


def test_tables_are_learned_and_classified(server, cli, tmp_path):
    server.empty()
    (tmp_path / "a.csv").write_text("image,scene,objects\n1,office,pen|desk\n2,kitchen,pan|sink\n3,office,desk\n")
    (tmp_path / "b.csv").write_text("image,scene,objects\nx,,sink|unheard of\ny,,pen|desk\n")
    cli("context", "learn", tmp_path / "a.csv")
    lines = cli("context", "classify", tmp_path / "b.csv", "--json").stdout.splitlines()
    assert [(row["image"], row["scene"]) for row in map(json.loads, lines)] == [("x", "kitchen"), ("y", "office")]
