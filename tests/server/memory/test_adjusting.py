"""An adjustment moves a world's positions in one commit, and writes that are under way follow it."""

import asyncio
from contextlib import nullcontext

import numpy as np
import pytest

from activemem import Adjustment, Anchor, Blob, Episode, Memory, Move, Plane, Refused
from activemem._adjustments import Adjustments
from activemem._errors import Conflict
from activemem_schemas import moving
from activemem_schemas.element import slots
from activemem_schemas.kinds.anchors import Beside, Presence, Seen, Sighting, Site, Waypoint, Withdrawal
from activemem_schemas.kinds.cameras import Frame, Intrinsics, Placement, Pose
from activemem_schemas.kinds.candidates import Candidate, Proposals
from activemem_schemas.kinds.detections import Hypothesis, Observation
from activemem_schemas.kinds.devices import Device, Mount
from activemem_schemas.kinds.exclusions import Exclusion
from activemem_schemas.kinds.lessons import ViewProposal
from activemem_schemas.kinds.light_fields import LightField, PosedSample
from activemem_schemas.kinds.maps import WorldMap
from activemem_schemas.kinds.objects import View
from activemem_schemas.kinds.planes import Mosaic
from activemem_schemas.kinds.trajectories import Trajectory
from activemem_schemas.kinds.withheld import WithheldView
from activemem_schemas.kinds.worlds import Link
from activemem_schemas.times import moment
from activemem_server.storage.integrity import check
from activemem_server.storage.sql.journal import SqlEditor
from activemem_server.write.adjusting import KEPT
from activemem_vision.geometry import rigid, transform
from tests.pictures import png
from tests.server.memory.conftest import TOKEN
from tests.server.memory.test_rights import Caller

THEN, BOX, HERE = moment(1.7e9), (0, 0, 8, 8), (1, 2, 3)
POSE = rigid((0.1, 0.2, 0.3), HERE)
TURN = rigid((0, 0, 1), (5, 0, 0))
DOUBLING = TURN @ np.diag([2, 2, 2, 1])
SHIFT = rigid(np.eye(3), (1, 0, 0))
PLACE = {"camera": "c", "box": BOX, "world": "room", "position": HERE, "size_m": 0.1, "uncertainty_m": 0.01}
PLACEMENT = Placement(world="room", world_from_camera=POSE)
PICTURE = Blob.of(png(size=(8, 8)))


@pytest.fixture
async def memory(site):
    async with Memory.connect(f"http://{site.address}", token=TOKEN) as connected:
        yield connected


def adjustment(matrix=SHIFT, **more):
    return Adjustment(**{"world": "room", "cause": "loop", "moves": [Move(new_from_old=matrix)]} | more)


def anchor(**more):
    return Anchor(**{"label": "cup", "state": "present", "reliability": 1, "last_seen": THEN} | PLACE | more)


def candidate(**more):
    picture = {"width": 8, "height": 8, "crop_box": BOX, "crop_time": THEN, "crop": PICTURE, "placement": PLACEMENT}
    return Candidate(**{"last_seen": THEN, "networks": "n", "descriptors": "AA"} | picture | PLACE | more)


def sighting(placement, **more):
    return Sighting(label="cup", camera="c", box=BOX, score=1, placement=placement, **more)


def plane(**more):
    return Plane(camera="c", world="room", world_from_plane=POSE, outline=(0, 0, 1, 0, 1, 1), area_m2=0.5, **more)


def mosaic(**more):
    return Mosaic(plane="desk", width=8, height=8, pixel_from_plane=np.diag([8, 8, 1]), image=PICTURE, **more)


def one_of_each():
    site, seen = Site(**PLACE), {"camera": "c", "frame": "f", "placement": PLACEMENT}
    shown = {"box": BOX, "image": PICTURE, "placement": PLACEMENT}
    waypoint = Waypoint(role="seen", time=THEN, stay="s", episode="e", reliability=1, site=site)
    mount = Mount(camera="c", device_from_camera=np.eye(4), rig="r", world="room", world_from_rig=POSE)
    return [
        anchor(look_alikes=[site]),
        candidate(),
        sighting(PLACEMENT),
        plane(),
        Episode(type="moved", label="cup", anchor="a", origin=site, destination=site),
        Withdrawal(label="cup", anchor="a", since=THEN, until=THEN, waypoints=[waypoint]),
        Exclusion(places=[site]),
        Device(name="wand", markers=np.eye(4, 3), mount=mount),
        View(label="cup", **shown),
        WithheldView(label="cup", correction="c", **shown),
        ViewProposal(label="cup", lesson="l", **shown),
        LightField(label="cup", posed=[PosedSample(intrinsics=Intrinsics(fx=1, fy=1, cx=0, cy=0), **shown)]),
        Trajectory(camera="c", world="room", poses=(0, *HERE, 0, 0, 0, 1)),
        Frame(camera="c", width=8, height=8, image=PICTURE, placement=PLACEMENT),
        Pose(state="tracked", **seen),
        Hypothesis(label="cup", box=BOX, score=1, position=HERE, **seen),
        Observation(width=8, height=8, **seen),
        Proposals(networks="n", table=PICTURE, **seen),
    ]


def values_in(part):
    for slot in slots(type(part)):
        for value in slot.values(part):
            yield from values_in(value) if slot.model else [(slot.field, value)]


async def test_every_position_moves_and_nothing_else_changes(site, memory):
    await site.upload(PICTURE.data)
    ids = []
    for each in one_of_each():
        ids.append(await site.insert(each.changed(ttl_s=500).to_xml().replace('fleeting="true"', 'fleeting="false"')))
    elsewhere = await memory.insert(anchor(world="hall"))
    before = [await memory.get(id) for id in ids]
    assert {each.KIND for each in before} == moving.KINDS - {Link.KIND}
    with site.services.journal.reading(one_state=False) as database:
        expiries = database.rows("SELECT id, expires FROM documents")
        await memory.adjust(adjustment(DOUBLING, cause="merge", into="house"))
        assert set(expiries) < set(database.rows("SELECT id, expires FROM documents"))

    there = transform(DOUBLING, HERE)
    pose = rigid(TURN[:3, :3] @ POSE[:3, :3], there).ravel()
    expected = {"position": there, "size_m": 0.2, "uncertainty_m": 0.02, "area_m2": 2, "outline": (0, 0, 2, 0, 2, 2)}
    expected |= dict.fromkeys(["world_from_camera", "world_from_plane", "world_from_rig"], pose)
    expected |= {"poses": (0, *there, 0, 0, np.sin(0.5), np.cos(0.5)), "world": "house"}
    for old in before:
        for (name, was), (_, value) in zip(values_in(old), values_in(await memory.get(old.id)), strict=True):
            if name != "revision":
                assert value == (pytest.approx(expected[name], abs=1e-5) if name in expected else was), (old.KIND, name)
    assert (await memory.get(elsewhere.id)).revision == elsewhere.revision
    [link] = await memory.find(Link)
    assert (link.world, link.other, link.basis) == ("house", "room", "merge")
    assert link.world_from_other == pytest.approx(DOUBLING.ravel())
    assert not check(site.data, journal=site.journal).faults


async def test_subscribers_hear_replacements_and_no_new_episode(site, memory):
    beside = [Beside(anchor="b", distance_m=0.3)]
    await memory.insert(Episode(type="appeared", label="cup", anchor="a", destination=Site(**PLACE), beside=beside))
    stream = await site.subscribe()
    reply = await site.http.post("/v1/adjustments", json=adjustment(DOUBLING).model_dump(mode="json"))
    assert reply.status_code == 201
    heard = [(each["action"], each["kind"]) for each in await stream.take(2)]
    assert heard == [("insert", "adjustment"), ("replace", "episode")]
    assert (await memory.find(Episode))[0].beside[0].distance_m == 0.6


async def test_a_mosaic_keeps_its_place_on_a_plane_that_is_scaled(memory):
    follower = Adjustments(memory)
    await follower.take()
    await memory.insert(plane(id="desk"))
    await memory.insert(mosaic())
    await memory.adjust(adjustment(DOUBLING, cause="scale"))
    await memory.insert(mosaic())  # by a writer that has not heard of it
    assert [each.pixel_from_plane for each in await memory.find(Mosaic)] == 2 * [(4, 0, 0, 0, 4, 0, 0, 0, 1)]


async def test_links_follow_at_either_end(memory):
    await memory.insert(Link(id="a", world="room", other="hall", world_from_other=POSE))
    await memory.insert(Link(id="b", world="yard", other="room", world_from_other=POSE))
    await memory.adjust(adjustment(TURN, cause="level"))
    assert (await memory.get("a")).world_from_other == pytest.approx((TURN @ POSE).ravel())
    assert (await memory.get("b")).world_from_other == pytest.approx((POSE @ np.linalg.inv(TURN)).ravel())


async def test_a_restart_leaves_what_was_stored_since(memory):
    old = await memory.insert(candidate(time=THEN, last_seen=moment(1.8e9)))
    new = await memory.insert(anchor(time=moment(1.8e9), last_seen=moment(1.8e9)))
    moves = [Move(new_from_old=SHIFT), Move(seen=moment(1.8e9), new_from_old=np.eye(4))]
    await memory.adjust(adjustment(cause="restart", moves=moves))
    assert (await memory.get(old.id)).position == (2, 2, 3)
    assert (await memory.get(new.id)).revision == new.revision


async def test_a_placement_in_flight_is_moved_once(memory):
    first = await memory.adjust(adjustment())
    second = await memory.adjust(adjustment())
    for known, x in (0, 3), (first.revision, 2), (second.revision, 1), (None, 1):
        stored = await memory.get((await memory.insert(sighting(PLACEMENT.changed(map_revision=known)))).id)
        await memory.replace(stored)
        placement = (await memory.get(stored.id)).placement
        assert (placement.world_from_camera[3], placement.map_revision) == (x, None)


async def test_a_writer_that_has_not_heard_is_followed_and_not_refused(memory):
    follower = Adjustments(memory)
    assert await follower.take() == []
    held = await memory.get((await memory.insert(anchor())).id)
    for _ in range(2):
        await memory.adjust(adjustment(world="hall" if _ else "room"))
    await memory.replace(held.changed(position=(7, 0, 0)))
    read = await memory.get(held.id)
    assert read.position == (8, 0, 0)
    with pytest.raises(Conflict):  # that was a real change
        await memory.replace(held)
    with pytest.raises(Conflict, match="adjusted meanwhile"):
        await memory.adjust(adjustment())

    stamped = PLACEMENT.changed(map_revision=0)
    assert await follower.take(stamped, None) == []
    assert [warp.world for warp in await follower.take(stamped.changed(map_revision=read.revision))] == ["room", "hall"]
    assert (follower.current(held).position, follower.current(read).position) == ((2, 2, 3), (8, 0, 0))
    assert follower.current(follower.current(stamped)).world_from_camera[3] == 2
    assert follower.current(PLACEMENT) == PLACEMENT
    assert (await memory.get((await memory.insert(anchor())).id)).position == HERE


async def test_a_client_that_knows_nothing_of_adjustments_cannot_undo_one(memory):
    held = await memory.get((await memory.insert(anchor())).id)
    await memory.adjust(adjustment())
    with pytest.raises(Conflict):
        await memory.replace(held)


async def test_a_version_says_so_if_it_was_only_moved(site, memory):
    written = await memory.insert(anchor())
    async with memory.subscribe("/anchor") as events:
        await memory.adjust(adjustment())
        await memory.adjust(adjustment())
        await memory.rename("cup", "mug")
        assert [(await events.next()).moved_from for _ in range(3)] == [written.revision, written.revision, None]


async def test_what_was_seen_just_before_is_still_known(site, memory):
    written = await memory.insert(anchor())
    seen = Seen(anchor=written.id, revision=written.revision, last_seen=moment(1.7e9 + 60))
    await memory.insert(Presence(camera="c", seen=[seen]))
    posed = {"intrinsics": np.eye(3), "world_from_camera": POSE, "world": "room", "map_revision": written.revision}
    await memory.publish_frame(np.zeros((8, 8, 3), np.uint8), camera="c", **posed)
    await memory.adjust(adjustment())
    assert (await memory.where("cup")).anchors[0].last_seen == seen.last_seen
    assert len((await memory.near(camera="c", radius_m=0.1)).things) == 1


async def test_they_are_erased_with_the_cameras_paths(site, memory, without_index):
    await memory.adjust(adjustment())
    await memory.forget_trajectories()
    assert not [*site.services.journal.versions_of_kind(Adjustment.KIND), *site.services.writer.adjustments.warps]


async def test_only_what_comes_before_it_in_its_transaction_moves(memory):
    async with memory.transaction() as changes:
        ids = changes.insert(anchor()), changes.insert(adjustment()), changes.insert(anchor())
    assert [(await memory.get(id)).position[0] for id in ids[::2]] == [2, 1]


async def test_a_failure_half_way_moves_nothing(site, memory, monkeypatch):
    await memory.insert(anchor())
    await memory.insert(plane())
    amend, revision = SqlEditor.amend, site.services.journal.revision

    def fail_at_the_plane(editor, old, *others):
        if old.kind == Plane.KIND:
            raise OSError("disk full")
        amend(editor, old, *others)

    monkeypatch.setattr(SqlEditor, "amend", fail_at_the_plane)
    with pytest.raises(Refused, match="nothing was stored"):
        await memory.adjust(adjustment())
    assert (await memory.find(Anchor))[0].position == HERE
    assert (site.services.journal.marks().head, site.services.writer.adjustments.warps) == (revision, [])


async def test_questions_of_space_follow_more_candidates_than_are_announced(site, memory, monkeypatch):
    monkeypatch.setattr("activemem_server.events.hub._MOST_PUBLISHED", 0)
    await memory.insert(candidate(time=THEN))
    assert len((await memory.near(HERE, 0.1)).things) == 1
    await memory.adjust(adjustment())
    assert [len((await memory.near(at, 0.1)).things) for at in (HERE, (2, 2, 3))] == [0, 1]


async def test_an_import_that_means_nothing_does_not_stop_the_rest(site, memory):
    flat = Link(id="flat", world="yard", other="room", world_from_other=np.zeros(16))
    operations = [{"action": "insert", "xml": flat.to_xml()}]
    (await site.http.post("/v1/transactions?imported=true", json={"operations": operations})).raise_for_status()
    await memory.insert(Link(id="sound", world="room", other="hall", world_from_other=np.eye(4)))
    await memory.adjust(adjustment())
    assert (await memory.get("sound")).world_from_other[3] == 1


async def test_few_are_kept_and_a_restart_knows_them(site, memory):
    for _ in range(KEPT + 2):
        last = await memory.adjust(adjustment())
    kept = await memory.find(Adjustment)
    assert (len(kept), kept[-1].id, kept[-1].ttl_s) == (KEPT, last.id, 86_400)
    await site.start()
    id = await site.insert(sighting(PLACEMENT.changed(map_revision=kept[-2].revision)).to_xml())
    assert Sighting.from_xml(site.services.journal.get(id).xml).placement.world_from_camera[3] == 2


async def test_it_takes_the_right_to_manage_or_the_lease_of_an_agent_that_maps(new_site):
    site, xml = await new_site.start(lease_s=1000), adjustment().to_xml()
    assert await Caller(site, "guest").do("insert", "a", xml) == 403
    assert await (await Caller(site, "guest").run("candidates")).do("insert", "a", xml) == 403
    robot = await Caller(site, "robot").run("pose")
    assert await robot.do("insert", "a", xml) == 200
    assert await robot.do("remove", "a") == 403


async def test_what_could_not_be_carried_out_once_is_refused(site):
    xml = adjustment().to_xml()
    id = await site.insert(xml)
    insert = {"action": "insert", "xml": xml}
    replies = {
        "only be inserted": await site.transact({"action": "replace", "id": id, "xml": xml}),
        "as a lasting": await site.post(xml.replace(" world=", ' m:fleeting="true" world=')),
        "one adjustment": await site.transact(xml, xml),
        "be imported": await site.http.post("/v1/transactions?imported=true", json={"operations": [insert]}),
        "mirrors": await site.post(xml.replace('new-from-old="1.0', 'new-from-old="-1.0')),
        "needs `into`": await site.post(xml.replace("loop", "merge")),
    }
    for cause, reply in replies.items():
        assert (reply.status_code, cause in reply.text) == (422, True), reply.text


@pytest.mark.parametrize("derived", [False, True])
async def test_an_erasure_ends_and_leaves_nothing_while_adjustments_keep_coming(site, memory, without_index, derived):
    first = await memory.insert(sighting(PLACEMENT))
    await memory.insert(anchor(derived_from=[first.id] * derived))
    pen = await memory.insert(anchor(label="pen"))
    forgetting, count = asyncio.create_task(memory.forget("cup")), 0
    while not forgetting.done() and count < 200:
        await memory.adjust(adjustment())
        count += 1
    assert count < 200 and (await forgetting).documents == {"anchor": 1, "sighting": 1}
    assert not site.services.journal.has_traces("cup")
    assert (await memory.get(pen.id)).position[0] == 1 + count


async def test_an_adjustment_does_not_save_an_object_whose_erasure_was_interrupted(site, memory):
    await memory.insert(anchor())
    await site.services.committer.submit(lambda group: group.editor.begin_erasure("cup"))
    await memory.adjust(adjustment())
    await site.services.eraser.finish()
    assert not site.services.journal.has_traces("cup")


@pytest.mark.parametrize("scale", ["depth", "poses"])
async def test_a_restart_may_not_tear_a_map_that_gives_its_world_the_frame(memory, scale):
    await memory.insert(WorldMap(id=WorldMap.id_for("room"), world="room", scale=scale, keyframes=1, data=PICTURE))
    cup = await memory.insert(anchor(time=THEN))
    restart = adjustment(
        cause="restart", moves=[Move(new_from_old=SHIFT), Move(seen=moment(1.75e9), new_from_old=np.eye(4))]
    )
    with nullcontext() if scale == "poses" else pytest.raises(Refused, match="'room' has its frame from a map"):
        await memory.adjust(restart)
    assert (await memory.get(cup.id)).position[0] == 1 + (scale == "poses")
