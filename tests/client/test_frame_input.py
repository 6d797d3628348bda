import asyncio
from collections import Counter

import numpy as np
import pytest

from activemem import Agent, Frame, Intrinsics, Placement, Pose, View, on, pictures
from activemem._link import Link
from activemem._picture_cache import PictureCache
from tests.harness import until

LENS = Intrinsics(fx=50, fy=50, cx=32, cy=24)
HERE = Placement(world="lab", world_from_camera=np.eye(4))


def noise(seed, shape=(48, 64, 3)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


@pytest.fixture
def calls(monkeypatch):
    """How often this process has decoded, downloaded and uploaded."""
    counted, decode, request = Counter(), pictures.decode_image, Link.request

    def counting_decode(data):
        counted["decode"] += 1
        return decode(data)

    def counting_request(link, method, path, **options):
        counted[method] += path.startswith("/v1/blobs")
        return request(link, method, path, **options)

    monkeypatch.setattr(pictures, "decode_image", counting_decode)
    monkeypatch.setattr(Link, "request", counting_request)
    return counted


@pytest.fixture
async def frames(run_agent):
    class Looking(Agent):
        pass

    await run_agent(agent := Looking())
    return agent.frames


async def test_the_agents_of_a_process_fetch_and_decode_a_frame_once(memory, run_agent, calls):
    seen = []

    async def look(self, event):
        seen.append((await self.frames.load(event.read(Frame))).image)

    look = on("/frame[@camera='shared']")(look)
    for name in ("One", "Two", "Three"):
        await run_agent(type(name, (Agent,), {"look": look}))
    await memory.publish_frame(noise(1), camera="shared")
    await until(lambda: len(seen) == 3)
    assert (calls["GET"], calls["decode"]) == (1, 1)
    with pytest.raises(ValueError, match="read-only"):
        seen[0][0, 0] = 0


async def test_agents_in_other_threads_share_the_pictures_too(server, memory, frames, calls):
    frame = await memory.get((await memory.publish_frame(noise(2), camera="shared")).id, Frame)
    here = await frames.image(frame)

    async def elsewhere():
        async with server.connect() as other:
            return await PictureCache.of(other).array(other, frame.image, pictures.decode_image)

    assert await asyncio.to_thread(asyncio.run, elsewhere()) is here
    assert (calls["GET"], calls["decode"]) == (1, 1)


async def test_old_pictures_make_room_for_new_ones(frames, calls):
    blobs = [pictures.encode_image(np.full((2000, 2000, 3), level, np.uint8)) for level in range(0, 200, 50)]
    for blob in (*blobs, blobs[-1]):
        await frames.image(blob)
    assert calls["decode"] == 4
    await frames.image(blobs[0])
    assert calls["decode"] == 5


async def test_a_kept_picture_is_named_rather_than_uploaded_and_leaves_the_cache_with_its_object(memory, frames, calls):
    frame = await frames.get((await memory.publish_frame(noise(2), camera="kept")).id)
    calls.clear()
    view = await memory.get((await memory.insert(View(label="cup", image=await frames.keep(frame.image)))).id)
    assert not calls["POST"] and (await frames.image(view.image)).shape == (48, 64, 3)

    await memory.insert(secret := View(label="secret", image=pictures.encode_image(noise(3))))
    named = type(secret.image)(sha256=secret.image.sha256)
    kept = await frames.keep(named)
    assert await frames.image(named) is not None
    await memory.request("DELETE", "/v1/objects/secret")

    async def is_gone():
        return await frames.image(named) is None

    await until(is_gone, 20)  # sooner than it would grow old
    await memory.insert(View(label="cup", image=kept))  # the server has let it go, so the copy is sent
    assert await frames.image(named) is not None


async def test_anyone_who_provides_poses_is_waited_for_but_only_for_their_cameras(memory, run_agent, frames):
    may_answer = asyncio.Event()

    class Odometry(Agent):
        provides = [Pose]

        @on("/frame[intrinsics]")
        async def locate(self, event):
            await may_answer.wait()
            frame = event.read(Frame)
            await self.memory.insert(
                Pose(camera=frame.camera, frame=frame.id, time=frame.time, state="tracked", placement=HERE)
            )

    await run_agent(Odometry, cameras=["head"])
    head, wrist = [await memory.publish_frame(noise(4), camera=name, intrinsics=LENS) for name in ("head", "wrist")]
    waiting = asyncio.create_task(frames.load(head))
    assert (await frames.load(wrist)).world_from_camera is None and not waiting.done()
    may_answer.set()
    assert np.array_equal((await waiting).world_from_camera, np.eye(4))
