import asyncio

import numpy as np

from activemem import Anchor, Pose
from activemem_vision.geometry import matrix_of
from activemem_vision.sim import INTRINSICS


async def pose_of(memory, image, camera, time_s, **more):
    async with memory.subscribe(f"/pose[@camera='{camera}']") as poses:
        frame = await memory.publish_frame(image, camera=camera, intrinsics=INTRINSICS, time=1e9 + time_s, **more)
        pose = (await poses.next(timeout_s=180)).read(Pose)
    await memory.settled()
    assert (pose.frame, pose.time) == (frame.id, frame.time)
    return pose


def is_at(pose, truth):
    return pose.state == "tracked" and np.linalg.norm((matrix_of(pose.placement) - truth)[:3, 3]) < 0.03


async def stop(agent):
    agent.cancel()
    await asyncio.gather(agent, return_exceptions=True)


def anchor(memory, label, **more):
    fields = {"state": "present", "reliability": 1, "last_seen": memory.now(), "camera": "one", "box": (0, 0, 9, 9)}
    return Anchor(id=label.replace(" ", "-"), label=label, **fields | more)
