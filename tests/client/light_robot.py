"""What a robot does with the client alone. It runs on Python 3.10, and prints what it found as JSON."""

import asyncio
import importlib
import json
import pkgutil
import sys

import numpy as np

import activemem
import activemem_schemas
from activemem import ActiveMemError, Agent, Blob, BlockingMemory, Document, Frame, Memory, on, run_agent


class Brightness(Document, layer="feature"):
    level: int
    histogram: Blob


class Meter(Agent):
    name = "meter"

    @on("/frame", latest=True)
    async def measure(self, event):
        image = await self.frames.image(event.read(Frame))
        await self.memory.insert(Brightness(level=round(image.mean()), histogram=Blob.of(np.bincount(image.ravel()))))


def publish():
    with BlockingMemory.connect() as memory, memory.subscribe("/brightness") as events:
        memory.register(Brightness)
        image, depth = np.full((48, 64, 3), 90, np.uint8), np.full((48, 64), 1.5)
        frame = memory.publish_frame(image, depth=depth, intrinsics=np.diag([60, 60, 1]), world_from_camera=np.eye(4))
        memory.teach("wall", np.tile(image, (2, 2, 1)), wait=False)
        [wall] = memory.objects()
        try:
            memory.play("recording.mp4")
        except ActiveMemError as error:
            refusal = str(error)
        measured = events.next().read(Brightness)
        return {
            "taught": [wall.label, *memory.read_image(wall.picture).shape],
            "asked": memory.ask("where was the wall 10 minutes ago?").question.label,
            "play": refusal.split(",")[0],
            "level": measured.level,
            "counted": int(memory.read_array(measured.histogram).sum()),
            "depth_m": float(memory.read_depth(frame.depth.sha256).mean()),
        }


async def main():
    for package in (activemem, activemem_schemas):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    agent = asyncio.create_task(run_agent(Meter))
    async with Memory.connect() as memory:
        while not any(each.name == "meter" and each.state == "running" for each in (await memory.status()).agents):
            await asyncio.wait([agent], timeout=0.05)
            assert not agent.done(), agent.result()
        found = await asyncio.to_thread(publish)
        agent.cancel()
        await asyncio.wait([agent])
        found["left"] = all(each.name != "meter" for each in (await memory.status()).agents)
    print(json.dumps(found | {"python": sys.version_info[:2], "numpy": np.__version__.split(".")[:2]}))


if __name__ == "__main__":
    asyncio.run(main())
