"""Times the questions of space among many taught and untaught things, beside a plain XQuery for the same radius.

Run it as `python -m benchmarks.space [--candidates N]`.
"""

import argparse
import asyncio
import statistics
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from activemem import Anchor, Camera, Candidate, Intrinsics, Memory, Refused
from activemem.pictures import encode_image
from activemem_vision.geometry import look_at
from benchmarks.hosted import memory_server
from benchmarks.questions import timings_ms

OBJECTS, HALL_M, BOX = 500, (30, 30, 2), (10, 10, 50, 50)
START = datetime(2024, 1, 1, tzinfo=UTC)
PLAIN = """
count($memory/candidate[@world = 'w'][
  let $p := tokenize(@position) ! xs:double(.)
  return math:pow($p[1] - 15, 2) + math:pow($p[2] - 15, 2) + math:pow($p[3] - 1, 2) le 1])
"""


async def fill(memory, candidates):
    lens = Intrinsics(fx=500, fy=500, cx=319.5, cy=239.5, distortion=(-0.2, 0.05))
    await memory.insert(Camera(name="a", width=640, height=480, intrinsics=lens))
    crop = {"crop": encode_image(np.zeros((32, 32, 3), np.uint8)), "crop_box": BOX, "crop_time": START}
    looks = {"width": 640, "height": 480, "networks": "none", "descriptors": "A" * 700} | crop
    positions = np.random.default_rng(0).uniform(0, HALL_M, (OBJECTS + candidates, 3))
    for first in range(0, len(positions), 500):
        async with memory.transaction() as transaction:
            for number, position in enumerate(positions[first : first + 500], first):
                seen = START + timedelta(seconds=number)
                site = {"camera": "a", "box": BOX, "world": "w", "position": position, "time": seen, "last_seen": seen}
                if number < OBJECTS:
                    transaction.insert(Anchor(label=f"box {number}", state="present", reliability=1, **site))
                else:
                    transaction.insert(Candidate(**site, **looks))
    while (await memory.status()).index.lag:
        await asyncio.sleep(0.5)


async def measure(profile, candidates):
    middle, then = (15, 15, 1), START + timedelta(seconds=candidates / 2)
    pose = look_at(middle, (30, 15, 1))
    async with Memory.connect(profile=profile, patience_s=600) as memory:
        await fill(memory, candidates)
        count = (await memory.near(middle, 1, untaught=True)).count
        print(f"{OBJECTS} objects, {candidates:,} candidates, {count} within 1 m of the middle")
        print("Each in ms:")
        questions = {
            "within 3 m of an object, taught": lambda: memory.near("box 7", 3, untaught=False),
            "within 1 m of a point, all": lambda: memory.near(middle, 1, untaught=True),
            "  by plain XQuery": lambda: memory.query(PLAIN),
            "  at a past time": lambda: memory.near(middle, 1, untaught=True, at=then),
            "the nearest box": lambda: memory.nearest("box", middle),
            "the nearest of all": lambda: memory.nearest(to=middle, untaught=True),
            "in view, all": lambda: memory.visible("a", world_from_camera=pose, untaught=True),
        }
        for name, ask in questions.items():
            try:
                await ask()
                print(f"{name:42}{statistics.median(await timings_ms(ask)):8.0f}")
            except Refused as refused:
                if refused.problem.code != "limit":
                    raise
                print(f"{name:42}{refused}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=100_000)
    candidates = parser.parse_args().candidates
    with tempfile.TemporaryDirectory() as folder, memory_server(Path(folder)) as (profile, _):
        asyncio.run(measure(profile, candidates))


if __name__ == "__main__":
    main()
