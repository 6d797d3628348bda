"""Time from frame to anchor, and each process's CPU and memory, with 1, 2 and 4 cameras and all default agents.

Each camera watches a rendered desk of its own, at 640x480 with depth and pose. Taught objects are put down one after
another; the time runs from the first frame that shows one to the arrival of its `appeared` episode.
"""

import argparse
import asyncio
import secrets
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from activemem import Frame, Memory, Placement, View, new_id
from activemem.pictures import encode_depth, encode_image
from activemem_cli import builtin_agents
from activemem_cli.system import System, free_port
from activemem_vision.sim import INTRINSICS, SIZE, Desk, Item, looking_at

ITEMS = [Item("mug", 0.22, 0.1), Item("puzzle", 0.42, 0.15), Item("can", 0.6, 0.05)]
POSE = looking_at(0.42, 0.1, distance_m=0.75)
STEP_S = 8.0


async def watch(memory: Memory, cameras: int, rate_hz: float) -> tuple[list[float], float]:
    """The delay of each episode, and the frame rate that each camera reached."""
    desk = Desk(seed=1)
    steps = [desk.render(ITEMS[: n + 1], POSE) for n in range(len(ITEMS))]
    encoded = [(encode_image(step.image), encode_depth(step.depth)) for step in steps]
    shown_at: dict[str, float] = {}
    delays: list[float] = []

    async def play(camera: str) -> int:
        count, began = 0, time.monotonic()
        while (step := int((time.monotonic() - began) / STEP_S)) < len(steps):
            shown_at.setdefault(ITEMS[step].key, time.monotonic())
            image, depth = encoded[step]
            placement = Placement(world=camera, world_from_camera=POSE)
            await memory.insert(
                Frame(
                    id=new_id(),
                    time=memory.now(),
                    camera=camera,
                    width=SIZE[0],
                    height=SIZE[1],
                    image=image,
                    depth=depth,
                    intrinsics=INTRINSICS,
                    placement=placement,
                )
            )
            count += 1
            await asyncio.sleep(began + count / rate_hz - time.monotonic())
        return count

    async def listen() -> None:
        async for event in memory.subscribe("/episode[@type='appeared']", actions=["insert"]):
            if event.document.label in shown_at:  # a false one has no delay, and shows in the count as missing
                delays.append(time.monotonic() - shown_at[event.document.label])

    listener = asyncio.create_task(listen())
    counts = await asyncio.gather(*(play(f"camera-{n}") for n in range(cameras)))
    await memory.settled()
    listener.cancel()
    return delays, statistics.mean(counts) / (STEP_S * len(steps))


def processes() -> dict[str, psutil.Process]:
    named = {}
    for process in psutil.Process().children(recursive=True):
        words = process.cmdline()
        if "agent" in words:
            named[words[-1]] = process
        elif "serve" in words or process.name() == "java":
            named["server" if "serve" in words else "BaseX"] = process
    return named


async def measure(system: System, cameras: int, rate_hz: float) -> dict[str, str]:
    async with Memory.connect(profile=system.profile) as memory:
        for item in ITEMS:
            for image, box in Desk(seed=1).teaching_views(item.key, 3):
                await memory.insert(View(label=item.key, box=box, image=encode_image(image)))
        await memory.settled()
        named = processes()
        for process in named.values():
            process.cpu_percent()
        delays, reached_hz = await watch(memory, cameras, rate_hz)
    return {
        "frames/s of each camera": f"{reached_hz:.1f}",
        "episodes": f"{len(delays)} of {cameras * len(ITEMS)}",
        "frame to anchor, median (longest)": f"{statistics.median(delays):.1f} s ({max(delays):.1f})"
        if delays
        else "-",
    } | {
        name: f"{each.cpu_percent():.0f}%, {each.memory_info().rss / 1e6:.0f} MB"
        for name, each in sorted(named.items())
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--rate", type=float, default=15, help="frames/s of each camera")
    options = parser.parse_args()
    columns = []
    for cameras in options.cameras:
        with (
            tempfile.TemporaryDirectory() as folder,
            System(Path(folder), port=free_port(), token=secrets.token_hex(), agents=builtin_agents.choose()) as system,
        ):
            columns.append(asyncio.run(measure(system, cameras, options.rate)))
    print("| cameras |", " | ".join(map(str, options.cameras)), "|")
    for row in columns[0]:
        print(f"| {row} |", " | ".join(column[row] for column in columns), "|")


if __name__ == "__main__":
    main()
