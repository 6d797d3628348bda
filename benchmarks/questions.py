"""Times the questions about objects in a large memory, beside the same look-up as a plain XQuery over all of it.

Run it as `python -m benchmarks.questions [--documents N]`.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from activemem import Anchor, Episode, Memory, Plane, Refused, Sighting
from activemem_schemas.kinds.anchors import Site
from activemem_schemas.names import format_time
from benchmarks.hosted import cpu_s, memory_server

OBJECTS, PLANES, REPEATS = 200, 10, 40
START, STEP = datetime(2024, 1, 1, tzinfo=UTC), timedelta(minutes=1)
PLAIN = """
(for $episode in $memory/episode[@label = $label][string(@m:time) le $moment]
 order by string($episode/@m:time) return $episode)[last()]
"""


async def fill(memory, episodes):
    """Each object moves in turn. An episode has two sightings, as anchoring writes them."""
    chance, sites, box = random.Random(0), {}, (10, 10, 50, 50)
    transaction = memory.transaction()
    for number in range(PLANES):
        transaction.insert(Plane(id=f"plane-{number}", name=f"desk {number}", camera="a"))
    for number in range(episodes):
        thing, plane, when = number % OBJECTS, chance.randrange(PLANES), START + number * STEP
        position = 3 * plane + 1.6 * chance.random(), 0.8 * chance.random(), 0
        site = Site(camera="a", box=box, seen=when, world="w", position=position, plane=f"plane-{plane}")
        common = {"label": f"object {thing}", "time": when}
        sources = tuple(transaction.insert(Sighting(camera="a", box=box, score=0.8, **common)) for _ in range(2))
        kind, ends = "moved" if thing in sites else "appeared", {"origin": sites.get(thing), "destination": site}
        transaction.insert(Episode(type=kind, anchor=f"anchor-{thing}", derived_from=sources, **ends, **common))
        sites[thing] = site
        if number >= episodes - OBJECTS:
            place = site.model_dump(exclude={"seen"}) | {"last_seen": when}
            transaction.insert(Anchor(id=f"anchor-{thing}", state="present", reliability=1, **place, **common))
        if len(transaction.operations) > 450:
            await transaction.commit()
            transaction = memory.transaction()
    await transaction.commit()
    while (await memory.status()).index.lag:
        await asyncio.sleep(0.5)


async def measure(profile, server, documents):
    chance, episodes = random.Random(1), documents // 3

    def label():
        return f"object {chance.randrange(OBJECTS)}"

    def moment():
        return START + chance.randrange(episodes) * STEP

    async with Memory.connect(profile=profile, patience_s=600) as memory:
        await fill(memory, episodes)
        questions = {
            "where, now": lambda: memory.where(label()),
            "where, at a past time": lambda: memory.where(label(), at=moment()),
            "  its last episode by plain XQuery": lambda: memory.query(
                PLAIN, label=label(), moment=format_time(moment())
            ),
            "an object's last 20 episodes": lambda: memory.episodes(label(), order="newest", limit=20),
            "the last 20 episodes": lambda: memory.episodes(order="newest", limit=20),
            "the episodes of one hour": lambda: memory.episodes(since=(t := moment()), until=t + timedelta(hours=1)),
            "the last 20 on a place": lambda: memory.episodes(place="desk 3", order="newest", limit=20),
            "a type that never occurs": lambda: memory.episodes(type="returned", limit=20),
            "what is on a place": lambda: memory.anchors(place="desk 3"),
            "what changed in the last 10 minutes": lambda: memory.changes(START + (episodes - 10) * STEP),
            "all objects at a past time": lambda: memory.anchors(at=moment()),
        }
        print(f"{(await memory.status()).documents:,} documents, {OBJECTS} objects")
        print(f"{'ms':38}{'median':>8}{'p95':>8}{'server CPU':>12}")
        for name, ask in questions.items():
            try:
                await timings_ms(ask)  # the JVM compiles as it goes
                before_s = cpu_s(server)
                taken = await timings_ms(ask)
            except Refused as refused:
                if refused.problem.code != "limit":
                    raise
                print(f"{name:38}{refused}")
                continue
            cpu_ms = 1000 * (cpu_s(server) - before_s) / len(taken)
            print(f"{name:38}{statistics.median(taken):8.0f}{sorted(taken)[int(0.95 * len(taken))]:8.0f}{cpu_ms:12.0f}")


async def timings_ms(ask):
    taken = []
    while len(taken) < REPEATS and sum(taken) < 4000:
        started = time.perf_counter()
        await ask()
        taken.append(1000 * (time.perf_counter() - started))
    return taken


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=100_000)
    documents = max(parser.parse_args().documents, 3 * OBJECTS)
    with tempfile.TemporaryDirectory() as folder, memory_server(Path(folder)) as (profile, server):
        asyncio.run(measure(profile, server, documents))


if __name__ == "__main__":
    main()
