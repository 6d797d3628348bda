"""A device is shown, tracked and mounted, and then supplies a camera's pose, all through the memory."""

import asyncio
import json
from contextlib import asynccontextmanager

import numpy as np

from activemem import Agent, Frame, Pose, on
from activemem_agents.outside_in.agent import OutsideIn
from activemem_schemas.kinds.devices import Device, Mount
from activemem_vision.geometry import matrix_of, rigid
from benchmarks.marker_scene import PAIR, MarkerScene
from tests import harness

SCENE = MarkerScene(4, (8,), arms=False)
WORLD_FROM_RIG, DEVICE_FROM_CAMERA = rigid((0.4, -2, 1), (1, 2, 3)), rigid((1, 0.2, 0), (0.05, 0, -0.1))
START_S = 1_700_000_000


@asynccontextmanager
async def command(server, *arguments):
    """Enters once the command listens, and leaves once it has ended well."""
    process = await asyncio.create_subprocess_exec(
        *harness.COMMAND, "device", *arguments, "--wait", "180", env=server.env, stderr=asyncio.subprocess.PIPE
    )
    try:
        assert b"the device" in await process.stderr.readline()
        yield
        assert (await process.communicate())[1] == b""
        assert process.returncode == 0
    finally:
        if process.returncode is None:
            process.kill()


async def show(memory, time_s):
    left, right = SCENE.render(time_s)
    stereo = {"right": right, "baseline_m": PAIR.baseline_m, "intrinsics": PAIR.intrinsics}
    await memory.publish_frame(left, camera="rig", time=START_S + time_s, **stereo)
    await memory.settled()


def head_pose(time_s):
    return WORLD_FROM_RIG @ SCENE.paths["device 1"].pose(time_s) @ DEVICE_FROM_CAMERA


async def look(memory, time_s, **options):
    image = np.zeros((8, 8), np.uint8)
    return await memory.publish_frame(
        image, camera="head", time=START_S + time_s, intrinsics=PAIR.intrinsics, **options
    )


async def test_a_shown_device_supplies_the_pose_of_its_camera(server, memory, run_agent, cli):
    await run_agent(OutsideIn)
    async with command(server, "define", "Head Set", "--frames", "20"):
        for time_s in np.arange(20) / 4:
            await show(memory, time_s)
    async with command(server, "mount", "head set", "head", "--frames", "20"):
        for time_s in 10 + np.arange(20) / 4:
            await show(memory, time_s)
            await look(memory, time_s, world_from_camera=head_pose(time_s), world="desk")
    listed = await asyncio.to_thread(cli, "device", "list", "--json")
    assert json.loads(listed.stdout) == {"devices": [{"name": "head set", "markers": 8, "camera": "head"}]}

    await memory.settled()
    async with memory.subscribe("/pose") as events, asyncio.timeout(120):
        for time_s in 22 + np.arange(4) / 60:
            await show(memory, time_s)
        frame = await look(memory, time_s)
        pose = (await events.next()).read(Pose)
        assert (pose.frame, pose.placement.world) == (frame.id, "desk")
        assert np.allclose(matrix_of(pose.placement), head_pose(time_s), atol=0.02)


async def test_other_agents_wait_for_the_devices_answer_when_the_board_is_lost(memory, run_agent):
    may_answer, posed = asyncio.Event(), asyncio.Queue()
    may_answer.set()

    class Slow(OutsideIn):
        name = OutsideIn.name

        @on("/frame[@camera='head']", latest=True)
        async def supply_pose(self, event):
            await may_answer.wait()
            await super().supply_pose(event)

    class User(Agent):
        name = "user"

        @on("/pose[not(contains(@m:source, 'outside-in'))]")
        async def use(self, event):
            frame = await self.memory.get(event.read(Pose).frame, Frame)
            asking = asyncio.create_task(self.frames.posed(frame))
            await asyncio.sleep(0.2)  # only to give a wrong answer its chance
            may_answer.set()
            posed.put_nowait(await asking)

    matrices = {"device_from_camera": DEVICE_FROM_CAMERA, "world_from_rig": WORLD_FROM_RIG}
    mount = Mount(camera="head", rig="rig", world="desk", **matrices)
    await memory.insert(Device(name="hat", markers=SCENE.models["device 1"], mount=mount))
    await run_agent(Slow)
    await run_agent(User)
    for time_s in 22 + np.arange(4) / 60:
        await show(memory, time_s)
    for when_s, is_placed in [(time_s, True), (time_s + 5, False)]:
        may_answer.clear()
        frame = await look(memory, when_s)
        await memory.insert(Pose(camera="head", frame=frame.id, time=frame.time, state="lost"))
        assert bool((await posed.get()).placement) == is_placed
        await memory.settled()


def test_bad_input_gets_one_clear_line(cli):
    assert "no calibrated stereo frames" in cli("device", "define", "pen", "--wait", "0.1", check=False).stderr
    assert "there is no device 'pen'" in cli("device", "remove", "pen", check=False).stderr
