"""Times a loop closure that moves many candidates: in the server, and in the candidates agent's RAM.

Run it as `python -m benchmarks.adjusting [--candidates N] [--moves N]`.
"""

import argparse
import asyncio
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import numpy as np

from activemem import Adjustment, Candidate, Memory, Move, Placement
from activemem.pictures import encode_image
from activemem_agents.candidates.inventory import Inventory
from activemem_agents.candidates.settings import CandidateSettings
from activemem_agents.candidates.things import Thing
from activemem_schemas.descriptors import Descriptors
from activemem_schemas.warps import Warp
from activemem_vision.arrays import unit
from activemem_vision.geometry import rigid
from benchmarks.hosted import memory_server
from benchmarks.space import BOX, HALL_M, START


def candidates(count, random):
    crop = {"crop": encode_image(np.zeros((32, 32, 3), np.uint8)), "crop_box": BOX, "box": BOX}
    picture = {"camera": "a", "width": 640, "height": 480, "networks": "none", "meaning": "A" * 1000} | crop
    for number in range(count):
        position, seen = random.uniform(0, HALL_M), START + timedelta(seconds=number)
        placement = Placement(world="w", world_from_camera=rigid(random.normal(size=3), position + 1))
        descriptors = Descriptors(unit(random.normal(size=512).astype(np.float32)), 0, 1, 0).pack()
        place = {"world": "w", "position": position, "size_m": 0.1, "uncertainty_m": 0.01, "placement": placement}
        times = {"time": seen, "last_seen": seen, "crop_time": seen}
        yield Candidate(id=f"c{number:07}", descriptors=descriptors, **picture, **place, **times)


def loop(moves, span_s, random):
    made = [
        Move(
            seen=START + timedelta(seconds=span_s * number / moves),
            centre=random.uniform(0, HALL_M),
            reach_m=2,
            new_from_old=rigid((0, 0, 0.01 * number / moves), (0.1 * number / moves, 0.01, 0)),
        )
        for number in range(moves)
    ]
    return Adjustment(world="w", cause="loop", moves=made)


async def measure(profile, server, count, moves):
    random, inventory = np.random.default_rng(0), Inventory(CandidateSettings(), "none")
    async with Memory.connect(profile=profile, patience_s=600) as memory:
        transaction = memory.transaction()
        for number, candidate in enumerate(candidates(count, random), 1):
            inventory.add(Thing.of(candidate))
            transaction.insert(candidate)
            if number % 500 == 0 or number == count:
                await transaction.commit()
                transaction = memory.transaction()
        while (await memory.status()).index.lag:
            await asyncio.sleep(0.5)
        adjustment, cpu_s, began_s = loop(moves, count, random), sum(server.cpu_times()[:2]), time.monotonic()
        await memory.adjust(adjustment)
        cpu_s, took_s = sum(server.cpu_times()[:2]) - cpu_s, time.monotonic() - began_s
    print(f"{count:,} candidates, {moves} moves")
    print(f"server: {cpu_s:.2f} s of CPU, without BaseX; answered after {took_s:.2f} s")
    cpu_s = time.process_time()
    inventory.adjust(Warp.of(adjustment))
    print(f"candidates agent: {time.process_time() - cpu_s:.2f} s of CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=100_000)
    parser.add_argument("--moves", type=int, default=300)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, memory_server(Path(folder)) as (profile, server):
        asyncio.run(measure(profile, server, arguments.candidates, arguments.moves))


if __name__ == "__main__":
    main()
