"""Acts out a story on the rendered desk, in lockstep with the agents, and waits for a line within each act."""

import asyncio
import sys
from datetime import timedelta

from activemem import Memory, View
from activemem.pictures import encode_image
from activemem_vision.sim import INTRINSICS, Desk, Item, looking_at

MUG, MOVED_MUG, PUZZLE = Item("mug", 0.22, 0.1), Item("mug", 0.6, 0.05), Item("puzzle", 0.42, 0.15)
ACTS = [[MUG, PUZZLE], [MOVED_MUG, PUZZLE], [MOVED_MUG], [MOVED_MUG, PUZZLE]]
FRAMES = 8


async def main():
    desk, pose = Desk(seed=1), looking_at(0.42, 0.1, distance_m=0.75)
    async with Memory.connect(patience_s=400, wait_s=120) as memory:
        first = desk.render(ACTS[0], pose)
        for label in ("mug", "puzzle"):
            await memory.insert(View(label=label, box=first.boxes[label], image=encode_image(first.image)))
        await memory.settled()
        start, count = memory.now(), 0
        print(start.timestamp(), flush=True)
        for items in ACTS:
            seen = desk.render(items, pose)
            for frame in range(FRAMES):
                if frame == 1:
                    print("acting", flush=True)
                    await asyncio.to_thread(sys.stdin.readline)
                time = start + timedelta(seconds=count)
                await memory.publish_frame(
                    seen.image, depth=seen.depth, intrinsics=INTRINSICS, world_from_camera=pose, time=time
                )
                await memory.insert(f"<beat n='{count}'/>", layer="episodic")
                await memory.settled()
                count += 1
        await memory.insert("<beat n='last'/>", layer="episodic")


if __name__ == "__main__":
    asyncio.run(main())
