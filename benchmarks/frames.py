"""One 640x480 camera at 30 frames/s, to five `latest` subscribers of which one is slow.

    python -m benchmarks.frames [--seconds S]

Each subscriber fetches the JPEG of every frame that it is sent. The baseline is the slow one's place taken by an
ordinary subscription, which works through every frame and falls ever further behind.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from activemem import Memory, NotFound, Subscription
from benchmarks.hosted import cpu_s, memory_server

RATE_HZ = 30
SLOW_S = 0.5


@dataclass
class Watcher:
    name: str
    latest: bool
    work_s: float
    ages_ms: list[float] = field(default_factory=list)
    behind: list[int] = field(default_factory=list)

    async def watch(self, memory: Memory, frames: Subscription, captured: list[float]) -> None:
        """A frame's age runs from its capture, before encoding, until this subscriber has its picture."""
        async for event in frames:
            with suppress(NotFound):  # the baseline comes to frames that have expired
                await memory.read(event.document.image)
            time_s = event.document.time_s
            self.ages_ms.append(1000 * (time.time() - time_s))
            self.behind.append(sum(later > time_s + 1e-4 for later in captured))
            await asyncio.sleep(self.work_s)


def stored_files(data: Path) -> dict[Path, tuple[int, int]]:
    files = [*data.glob("journal.sqlite"), *data.glob("journal.sqlite-wal"), *data.glob("blobs/*/*")]
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in files}


async def measure(data: Path, seconds: float) -> None:
    scene = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8), (0, 0), 1)
    watchers = [Watcher(f"fast {n}", True, 0) for n in range(1, 5)]
    watchers += [Watcher("slow", True, SLOW_S), Watcher("slow, not latest", False, SLOW_S)]
    captured: list[float] = []
    async with AsyncExitStack() as stack:
        profile, server = stack.enter_context(memory_server(data))
        camera = await stack.enter_async_context(Memory.connect(profile=profile, wait_s=60))
        await camera.publish_frame(scene)  # the first frame also stores the camera's own document
        await camera.query("1")
        for watcher in watchers:
            memory = await stack.enter_async_context(Memory.connect(profile=profile))
            frames = await stack.enter_async_context(memory.subscribe("/frame", latest=watcher.latest))
            stack.callback(asyncio.create_task(watcher.watch(memory, frames, captured)).cancel)
        before, server_s, started = stored_files(data), cpu_s(server), time.monotonic()
        for n in range(round(seconds * RATE_HZ)):
            await asyncio.sleep(started + n / RATE_HZ - time.monotonic())
            captured.append(time.time())
            frame = await camera.publish_frame(np.roll(scene, n + 1, axis=1), time=captured[-1])
        elapsed_s = time.monotonic() - started
        await asyncio.sleep(0.1)
        print(
            f"{len(captured)} frames of {len(frame.image.data or b'') // 1000} kB at {len(captured) / elapsed_s:.1f}/s"
        )
        print(f"server CPU: {1000 * (cpu_s(server) - server_s) / len(captured):.1f} ms for each frame")
        print(f"journal and blob files that changed: {len(stored_files(data).items() - before.items())}\n")
    print(f"{'':18}{'frames':>7}{'age p50 ms':>12}{'age p99 ms':>12}{'most frames behind':>20}")
    for each in watchers:
        p50, p99 = statistics.median(each.ages_ms), np.percentile(each.ages_ms, 99)
        print(f"{each.name:18}{len(each.ages_ms):7}{p50:12.1f}{p99:12.1f}{max(each.behind):20}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=20)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder) / "memory", parser.parse_args().seconds))


if __name__ == "__main__":
    main()
