"""How long `up` takes to learn many objects that are taught at once, and how long one more lesson takes meanwhile.

Each view is a frame of its own from the tracking videos, at 640x480 and with clutter, so no two objects share any work.
Run it as `python -m benchmarks.many_objects [DATA] [--objects=200] [--views=3]`.
"""

import argparse
import asyncio
import secrets
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import psutil

from activemem import Memory, View
from activemem.pictures import encode_image
from activemem_cli import builtin_agents
from activemem_cli.system import System, free_port
from benchmarks.hosted import cpu_s
from benchmarks.objects import data_folder, frames


def boxed_frames(data: Path) -> Iterator[tuple[np.ndarray, tuple[float, ...]]]:
    for name in ("Coke", "Tiger1", "Lemming"):
        boxes = np.loadtxt(data / "tracking" / name / "groundtruth_rect.txt", delimiter=",").tolist()
        yield from zip(frames(data / "tracking" / name / "video.mp4"), map(tuple, boxes), strict=True)


async def measure(system: System, views: list[View]) -> None:
    *views, last = views
    async with Memory.connect(profile=system.profile) as memory:
        await memory.settled()
        began_s, used_s = time.monotonic(), sum(map(cpu_s, psutil.Process().children()))

        def report(stage: str) -> None:
            cpu = sum(map(cpu_s, psutil.Process().children())) - used_s
            print(f"| {stage} | {time.monotonic() - began_s:.1f} | {cpu:.1f} |", flush=True)

        print("| | after, s | CPU of all processes, s |\n|---|---|---|")
        for view in views:
            await memory.insert(view)
        report("stored")
        await memory.teach("one more", last.image.data, box=last.box)
        report("one more is taught, and can be recognised")
        while (await memory.readiness()).not_learned:
            await asyncio.sleep(2)
        report("all can be recognised")
        await memory.settled(timeout_s=3600)
        assert not (await memory.readiness()).unfinished
        report("all are consolidated")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--objects", type=int, default=200)
    parser.add_argument("--views", type=int, default=3, help="of each")
    options = parser.parse_args()
    taken = islice(boxed_frames(data_folder()), options.objects * options.views + 1)
    views = [
        View(label=f"thing {number // options.views}", image=encode_image(image), box=box)
        for number, (image, box) in enumerate(taken)
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        System(Path(folder), port=free_port(), token=secrets.token_hex(), agents=builtin_agents.choose()) as system,
    ):
        asyncio.run(measure(system, views))


if __name__ == "__main__":
    main()
