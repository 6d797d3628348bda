"""The candidates and mosaicing agents follow a world that is adjusted. Their poses are wrong by a known motion."""

import itertools
import math
from functools import cache

import numpy as np
import pytest

from activemem import Adjustment, Blob, Candidate, Frame, Mosaic, Move, Placement, Plane
from activemem.pictures import encode_depth, encode_image
from activemem_agents.candidates import agent
from activemem_agents.mosaicing.agent import Mosaicing
from activemem_agents.mosaicing.settings import MosaicSettings
from activemem_schemas.kinds.candidates import Proposals
from activemem_schemas.times import moment
from activemem_schemas.warps import moved_poses
from activemem_vision.features.networks.owlvit import CATEGORIES
from activemem_vision.features.networks.proposals import Proposal
from activemem_vision.geometry import invert, mapped, rigid, transform
from activemem_vision.recognition.proposal_table import table_of
from activemem_vision.sim import INTRINSICS, SIZE, Desk, Item, looking_at
from tests import harness
from tests.agents.candidates.stage import looks

ITEMS = [Item("mug", 0.15, 0.1), Item("can", 0.42, 0.2)]
SAME = np.eye(4)
DRIFT = rigid((0, 0, 0.1), (0.03, 0.1, 0.15))
SKID = rigid((0, 0, 0.3), (0.3, 0.1, 0))
"""As a wheeled robot's odometry restarts: a level plane stays at its height."""


@cache
def scene(x):
    seen = Desk(1, board=False).render(ITEMS, pose := looking_at(x, 0.1, tilt_deg=60))
    boxes = [Proposal(seen.boxes[each.key], 0, -6, looks(each.shape), -9) for each in ITEMS]
    table = table_of(boxes, dict.fromkeys(CATEGORIES, looks("words")[None]))
    return pose, {"image": encode_image(seen.image), "depth": encode_depth(seen.depth)}, Blob.of(table)


class Footage:
    def __init__(self, memory, camera):
        self._memory, self._camera, self._times_s = memory, camera, itertools.count(1_700_000_000, 5)
        self._places = itertools.cycle([0.3, 0.31])

    def now(self):
        return moment(next(self._times_s))

    async def show(self, error=SAME, world="room", count=4, map_revision=None):
        """The camera stands a little aside at every other call, as mosaicing passes over a picture that stays."""
        pose, pictures, table = scene(next(self._places))
        placement = Placement(world=world, world_from_camera=moved_poses(error, pose), map_revision=map_revision)
        lens = {"width": SIZE[0], "height": SIZE[1], "intrinsics": INTRINSICS}
        for number in range(count):
            seen = {"time": self.now(), "camera": self._camera, "placement": placement}
            written = await self._memory.insert(Frame(last=number == count - 1, **lens, **pictures, **seen))
            await self._memory.insert(Proposals(frame=written.id, networks="test", table=table, **seen))
            await self._memory.settled(harness.PATIENCE_S)

    async def adjust(self, cause, *moves, world="room", into=None):
        written = await self._memory.adjust(Adjustment(world=world, into=into, cause=cause, moves=list(moves)))
        await self._memory.settled(harness.PATIENCE_S)
        return written


@pytest.fixture
def footage(memory, request):
    return Footage(memory, request.node.name[-30:])


@pytest.fixture
async def candidates(run_agent, monkeypatch):
    monkeypatch.setattr(agent, "_load", lambda: None)
    monkeypatch.setattr(agent, "_meaning_of", lambda *_: None)
    await run_agent(agent.Candidates)


def assert_are_the_items(found, ids, error=SAME):
    assert [each.id for each in found] == ids and len(ids) == len(ITEMS)
    assert not [each for each in found if each.gone or each.doubt or each.earlier]
    for item in ITEMS:
        assert min(math.dist(each.position, transform(error, item.centre)) for each in found) < 0.05


async def test_candidates_go_with_their_map_and_so_do_frames_that_are_under_way(memory, footage, candidates):
    await footage.show(map_revision=0)
    ids = [each.id for each in await memory.find(Candidate)]
    written = await footage.adjust("level", Move(new_from_old=DRIFT))
    await footage.show(map_revision=0)
    await footage.show(DRIFT, map_revision=written.revision)
    assert_are_the_items(found := await memory.find(Candidate), ids, DRIFT)
    assert {each.last_seen for each in found} == {moment(footage.now().timestamp() - 5)}


@pytest.mark.parametrize("cause", ["loop", "restart", "merge"])
async def test_candidates_that_were_counted_twice_become_one_and_none_has_gone(memory, footage, candidates, cause):
    await footage.show()
    first, since = await memory.find(Candidate), footage.now()
    await footage.show(DRIFT, world="hall" if cause == "merge" else "room")
    before = await memory.find(Candidate)
    assert len(before) == 4 and any(each.gone or each.doubt for each in before) == (cause != "merge")

    if cause == "merge":
        await footage.adjust(cause, Move(new_from_old=invert(DRIFT)), world="hall", into="room")
    else:
        early, late = (SAME, invert(DRIFT)) if cause == "loop" else (DRIFT, SAME)
        await footage.adjust(cause, Move(new_from_old=early), Move(seen=since, new_from_old=late))
    error, ids = DRIFT if cause == "restart" else SAME, [each.id for each in first]
    assert_are_the_items(after := await memory.find(Candidate), ids, error)
    assert [each.time for each in after] == [each.time for each in first]
    assert min(each.last_seen for each in after) > since
    await footage.show(error)
    assert_are_the_items(await memory.find(Candidate), ids, error)


@pytest.fixture
async def mosaicing(run_agent, monkeypatch):
    settings = MosaicSettings(oversampling=0.4, write_every_s=4, planes_per_view=1)
    monkeypatch.setattr("activemem_agents.mosaicing.agent.MosaicSettings", lambda: settings)
    await run_agent(Mosaicing)


async def colours_on(memory, plane, error=SAME):
    """Of the desk, at some places that are in view."""
    (mosaic,) = await memory.find(Mosaic, f"@plane='{plane.id}'")
    points = transform(error, [(x, y, 0) for x in np.linspace(0.1, 0.5, 20) for y in np.linspace(-0.05, 0.02, 8)])
    on_plane = transform(invert(np.reshape(plane.world_from_plane, (4, 4))), points)
    assert abs(on_plane[:, 2]).max() < 0.02
    columns, rows = mapped(np.reshape(mosaic.pixel_from_plane, (3, 3)), on_plane[:, :2]).round().astype(int).T
    return (await memory.read_image(mosaic.image))[rows, columns].astype(float)


@pytest.mark.parametrize("scale", [1, 1.5])
async def test_a_plane_and_its_mosaic_go_with_their_map(memory, footage, mosaicing, scale):
    await footage.show(count=3)
    (plane,) = await memory.find(Plane)
    colours, error = await colours_on(memory, plane), DRIFT @ np.diag([scale, scale, scale, 1])
    await footage.adjust("scale", Move(new_from_old=error))
    if scale == 1:  # the depth would contradict another scale
        await footage.show(error, count=3)
    (moved,) = await memory.find(Plane)
    assert moved.id == plane.id and moved.area_m2 == pytest.approx(scale**2 * plane.area_m2, rel=0.05)
    assert abs(await colours_on(memory, moved, error) - colours).mean() < 3


async def test_a_plane_that_drift_has_doubled_is_one_again_when_the_loop_closes(memory, footage, mosaicing):
    await footage.show(count=3)
    (plane,), since = await memory.find(Plane), footage.now()
    colours = await colours_on(memory, plane)
    await footage.show(DRIFT, count=3)
    (_, double) = await memory.find(Plane)
    await footage.adjust("loop", Move(new_from_old=SAME), Move(seen=since, new_from_old=invert(DRIFT)))
    (joined,) = await memory.find(Plane)
    assert joined.id == plane.id and not await memory.find(Mosaic, f"@plane='{double.id}'")
    assert abs(await colours_on(memory, joined) - colours).mean() < 3


async def test_candidates_on_a_plane_that_goes_lie_on_the_one_that_stays(memory, footage, candidates):
    desk = Plane(camera="c", world="room", world_from_plane=SAME)
    double = await memory.insert(desk)
    await footage.show()
    assert {each.plane for each in await memory.find(Candidate)} == {double.id}
    kept = await memory.insert(desk)
    await memory.remove(double.id)
    await memory.settled(harness.PATIENCE_S)
    assert {each.plane for each in await memory.find(Candidate)} == {kept.id}


async def test_what_was_laid_on_a_plane_after_a_restart_of_odometry_is_undone(memory, footage, mosaicing):
    await footage.show(count=3)
    (plane,), since = await memory.find(Plane), footage.now()
    colours = await colours_on(memory, plane)
    await footage.show(SKID, count=3)
    (spoilt,) = await memory.find(Plane)
    assert spoilt.area_m2 > 1.1 * plane.area_m2
    await footage.adjust("restart", Move(new_from_old=SKID), Move(seen=since, new_from_old=SAME))
    (mended,) = await memory.find(Plane)
    assert mended.area_m2 == pytest.approx(plane.area_m2, rel=0.03)
    assert abs(await colours_on(memory, mended, SKID) - colours).mean() < 3
