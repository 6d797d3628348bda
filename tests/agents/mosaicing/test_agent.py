import asyncio
import itertools
import json
import time

import cv2
import numpy as np

from activemem import Anchor, Mosaic, Plane
from activemem_agents.mosaicing.agent import Mosaicing
from activemem_vision.sim import INTRINSICS, Desk, looking_at
from tests.harness import until

START_S = 1_700_000_000


async def tables(memory):
    planes = await memory.find(Plane)
    return [p for p in planes if p.world_from_plane[10] > 0.98 and abs(p.world_from_plane[11]) < 0.02]


async def test_a_named_plane_outlasts_updates_and_a_restart(memory, run_agent, cli, tmp_path):
    desk, times = Desk(1), iter(range(START_S, START_S + 1000, 20))

    async def show(x, count):
        pose = looking_at(x, 0.1, tilt_deg=60)
        seen = desk.render([], pose)
        for _ in range(count):
            await memory.publish_frame(
                seen.image, depth=seen.depth, intrinsics=INTRINSICS, world_from_camera=pose, time=next(times)
            )
            await memory.settled()

    task = await run_agent(Mosaicing)
    while not await tables(memory):  # on a slow machine a frame may expire unseen
        await show(-0.2, 1)
    (table,) = await tables(memory)
    (mosaic,) = await memory.find(Mosaic, f"@plane='{table.id}'")
    await show(-0.2, 3)
    assert await tables(memory) == [table] and await memory.get(mosaic.id) == mosaic, "a still scene writes nothing"

    await asyncio.to_thread(cli, "place", "name", table.id[-6:], "Kitchen  Table")
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    await run_agent(Mosaicing)
    while await memory.get(mosaic.id) == mosaic:
        await show(0.3, 1)
    (grown,) = await tables(memory)
    assert (grown.id, grown.name) == (table.id, "kitchen table")
    assert grown.area_m2 > 1.2 * table.area_m2, "it has the part from before the restart, and the new one"

    listed = json.loads((await asyncio.to_thread(cli, "place", "list", "--json")).stdout)["places"]
    assert "kitchen table" in [place["name"] for place in listed]
    await asyncio.to_thread(cli, "place", "save", "kitchen table", "--out", tmp_path / "table.png")
    assert cv2.imread(str(tmp_path / "table.png")).shape[1] > mosaic.width

    await memory.remove(table.id)

    async def is_gone():
        return not await memory.find(Mosaic, f"@plane='{table.id}'")

    await until(is_gone)


async def test_a_forgotten_object_is_not_written_back_and_its_place_is_filled_in_again(memory, run_agent):
    desk, times, pose = Desk(1), iter(range(START_S, START_S + 10_000, 20)), looking_at(-0.2, 0.1, tilt_deg=60)

    async def show(pose):
        seen = desk.render([], pose)
        await memory.publish_frame(
            seen.image, depth=seen.depth, intrinsics=INTRINSICS, world_from_camera=pose, time=next(times)
        )
        await memory.settled()

    async def weight_at(position):
        mosaic = await memory.get(stored.id, Mosaic)
        x, y, _, _ = np.linalg.inv(np.reshape((await memory.get(table.id)).world_from_plane, (4, 4))) @ [*position, 1]
        column, row, _ = np.reshape(mosaic.pixel_from_plane, (3, 3)) @ [x, y, 1]
        return (await memory.read_image(mosaic.weights))[int(row / 4), int(column / 4), 0]

    await run_agent(Mosaicing)
    while not await tables(memory):
        await show(pose)
    (table,) = await tables(memory)
    (stored,) = await memory.find(Mosaic, f"@plane='{table.id}'")
    position = (-0.35, 0.1, 0)
    assert await weight_at(position)
    place = {"camera": table.camera, "box": (1, 1, 1, 1), "world": table.world, "position": position, "size_m": 0.05}
    await memory.insert(Anchor(label="letter", state="present", reliability=1, last_seen=table.time, **place))
    await memory.request("DELETE", "/v1/objects/letter")
    # The server blanks only those mosaics again whose time is before the erasure, so these leave it to the agent.
    times = itertools.count(int(time.time()) + 1, 20)
    blanked = await memory.get(stored.id)
    while await memory.get(stored.id) == blanked:
        await show(looking_at(0.5, 0.1, tilt_deg=60))
    assert not await weight_at(position)
    while not await weight_at(position):
        await show(pose)
