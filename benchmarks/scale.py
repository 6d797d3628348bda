"""How one memory behaves as it grows: inserts, questions, RAM, forgetting, and the restart after a kill.

python -m benchmarks.scale [--sizes 100000,1000000] [--folder DIR]
"""

import argparse
import asyncio
import math
import random
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import cv2
import numpy as np

from activemem import Anchor, Episode, Memory, Refused, Sighting
from activemem.pictures import encode_image
from activemem_schemas.kinds.anchors import Site
from activemem_schemas.names import format_time
from benchmarks.hosted import memory_server

OBJECTS, REPEATS, BATCH, PICTURES = 200, 60, 600, 1000
START, STEP = datetime(2024, 1, 1, tzinfo=UTC), timedelta(seconds=10)
BOX = (10, 10, 50, 50)
SITE = Site(camera="desk", box=BOX, seen=START, world="room", position=(0.123, 0.456, 0.789))
TEMPLATES = [
    *[Sighting(label="@label", camera="desk", box=BOX, score=0.8, time=START).to_xml()] * 2,
    Episode(type="moved", label="@label", anchor="@anchor", origin=SITE, destination=SITE, time=START).to_xml(),
]


def document(number):
    """Each object in turn moves, which leaves two sightings and an episode."""
    thing = number // 3 % OBJECTS
    xml = TEMPLATES[number % 3].replace(format_time(START), format_time(START + number * STEP))
    return xml.replace("@label", f"object {thing}").replace("@anchor", f"anchor-{thing}")


async def fill(memory, first, last):
    """Returns documents per second, until XQuery has them all, and the most changes that it was behind."""
    started_s, worst_lag = time.perf_counter(), 0
    for start in range(first, last, BATCH):
        async with memory.transaction() as transaction:
            for number in range(start, min(start + BATCH, last)):
                transaction.insert(document(number))
        worst_lag = max(worst_lag, (await memory.status()).index.lag)
    await memory.query("1")
    place = SITE.model_dump(exclude={"seen"}) | {"last_seen": START + last * STEP, "time": START + last * STEP}
    rate_hz = (last - first) / (time.perf_counter() - started_s)
    for thing in range(OBJECTS):
        await memory.put(Anchor(id=f"anchor-{thing}", label=f"object {thing}", state="present", reliability=1, **place))
    return rate_hz, worst_lag


async def median_ms(call, repeats=REPEATS):
    """Of the second half, by when the JVM has compiled what it needs."""
    taken = []
    for _ in range(2 * repeats):
        started_s = time.perf_counter()
        await call()
        taken.append(1000 * (time.perf_counter() - started_s))
    return statistics.median(taken[repeats:])


async def forget(memory, label, what):
    started_s, waits_s = time.perf_counter(), []
    erasing = asyncio.create_task(memory.request("DELETE", f"/v1/objects/{label}", timeout=None))
    while not erasing.done():
        asked_s = time.perf_counter()
        await memory.insert("<note/>", layer="episodic")
        waits_s.append(time.perf_counter() - asked_s)
        await asyncio.sleep(0.01)
    await erasing
    return {f"forgetting {what}, s": time.perf_counter() - started_s, f"  longest write ({what}), s": max(waits_s)}


async def forget_crowd(memory, count):
    """One more object, which alone has this many documents."""
    for start in range(0, count, BATCH):
        async with memory.transaction() as transaction:
            for _ in range(min(BATCH, count - start)):
                transaction.insert(TEMPLATES[0].replace("@label", "crowd"))
    await memory.query("1")
    return await forget(memory, "crowd", "a tenth more")


async def forget_pictured(memory):
    """One more object, which a fixed camera shows in the pictures of another."""
    scene = cv2.resize(np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8), (640, 480))
    seen = {"camera": "shelf", "framing": "fixed", "score": 1}
    await memory.insert(Sighting(label="pictured", box=(200, 200, 80, 80), **seen))
    for number in range(PICTURES):
        picture = cv2.putText(scene.copy(), str(number), (400, 400), 0, 1, (0, 0, 0))
        await memory.insert(Sighting(label="bystander", box=BOX, image=encode_image(picture), **seen))
    return await forget(memory, "pictured", f"{PICTURES:,} pictures")


async def grow(profile, server, first, last):
    chance = random.Random(0)

    def label():
        return f"object {chance.randrange(OBJECTS)}"

    def moment():
        return START + chance.randrange(last) * STEP

    async with Memory.connect(profile=profile, patience_s=600) as memory:
        rate_hz, worst_lag = await fill(memory, first, last)
        figures = {"loading, documents/s": rate_hz, "  worst lag of XQuery, changes": worst_lag}
        calls = {
            "where, ms": lambda: memory.where(label()),
            "where at a past time, ms": lambda: memory.where(label(), at=moment()),
            "the last 50 episodes, ms": lambda: memory.episodes(order="newest", limit=50),
            "an object's last 20 episodes, ms": lambda: memory.episodes(label(), order="newest", limit=20),
        }
        figures |= {name: await median_ms(call) for name, call in calls.items()}
        scan = "count($memory/episode[@label = $label])"
        try:
            scan_ms = await median_ms(lambda: memory.query(scan, label=label()), 2)
        except Refused as refused:
            if refused.problem.code != "limit":
                raise
            scan_ms = math.inf
        figures["XQuery over all documents, ms"] = scan_ms
        figures["one insert, ms"] = await median_ms(lambda: memory.insert(document(last)), 300)
        family = [server, *server.children(recursive=True)]
        figures["RAM of server and BaseX, MB"] = sum(each.memory_info().rss for each in family) / 1e6
        figures |= await forget(memory, label(), "one object")
        figures |= await forget_crowd(memory, last // 10)
        figures |= await forget_pictured(memory)
    return figures


async def recover(profile, started_s):
    async with Memory.connect(profile=profile, patience_s=600, wait_s=600) as memory:
        await memory.insert(document(0))
        writes_s = time.perf_counter() - started_s
        await memory.query("1")
        return {"after a kill: first write, s": writes_s, "  first XQuery, s": time.perf_counter() - started_s}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", default="100000,1000000", help="numbers of documents, with commas between")
    parser.add_argument("--folder", type=Path, help="where to put the memory, which takes about 1.5 GB at 1M")
    options = parser.parse_args()
    sizes, columns = sorted(map(int, options.sizes.split(","))), []
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        for first, last in zip([0, *sizes], sizes, strict=False):
            with memory_server(Path(folder)) as (profile, server):
                figures = asyncio.run(grow(profile, server, first, last))
                server.kill()
            started_s = time.perf_counter()
            with memory_server(Path(folder)) as (profile, _):
                figures |= asyncio.run(recover(profile, started_s))
            on_disk = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
            columns.append(figures | {"on disk, MB": on_disk / 1e6})
    print(f"{'documents':40}" + "".join(f"{size:12,}" for size in sizes))
    for name in columns[0]:
        print(f"{name:40}" + "".join(f"{each[name]:12,.{2 if each[name] < 10 else 0}f}" for each in columns))


if __name__ == "__main__":
    main()
