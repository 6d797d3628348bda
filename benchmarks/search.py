"""Search by words and by pictures, through a real server and the search agent.

`python -m benchmarks.search [DATA]` gives recall at 1 and false answers. `--time` instead times searches among
100,000 candidates, or `--time=N`; with `--live`, all agents run and a camera plays meanwhile.
"""

import asyncio
import secrets
import statistics
import sys
import tempfile
import time
import timeit
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from activemem import Candidate, Memory, Plane
from activemem.pictures import encode_image
from activemem_agents.candidates.selection import crop_box, select
from activemem_agents.candidates.settings import CandidateSettings
from activemem_agents.search.vectors import VectorIndex
from activemem_cli import builtin_agents
from activemem_cli.system import System, free_port
from activemem_schemas.descriptors import Descriptors, Meaning
from activemem_vision.arrays import unit
from activemem_vision.features.colours import brightened
from activemem_vision.features.networks import load_networks
from activemem_vision.features.networks.meanings import meaning_of
from activemem_vision.geometry import crop, overlap
from activemem_vision.media.pixels import shrunk
from activemem_vision.recognition.proposal_table import read_table, table_of
from benchmarks import objects

START = datetime.now(UTC) - timedelta(days=2)
WORDS = {
    "backpack": "red backpack",
    "backpack_dog": "dog backpack",
    "bear_plushie": "teddy bear",
    "berry_bowl": "bowl",
    "can": "beer can",
    "candle": "candle",
    "clock": "alarm clock",
    "colorful_sneaker": "sneaker",
    "duck_toy": "rubber duck",
    "fancy_boot": "boot",
    "grey_sloth_plushie": "stuffed sloth",
    "monster_toy": "red monster toy",
    "pink_sunglasses": "sunglasses",
    "poop_emoji": "poop emoji",
    "rc_car": "toy car",
    "robot_toy": "toy robot",
    "shiny_sneaker": "sneaker",
    "teapot": "teapot",
    "vase": "vase",
    "wolf_plushie": "wolf plushie",
    "004_sugar_box": "sugar box",
    "006_mustard_bottle": "mustard bottle",
    "035_power_drill": "power drill",
}
"""Model-labelled."""
ABSENT = (
    "giraffe, trumpet, violin, guitar, umbrella, skateboard, pizza, keys, wallet, passport, toothbrush, hammer, "
    "wristwatch, padlock, stapler, comb, credit card, fork, sock, glove, calculator, lipstick, necklace, light bulb"
)
"""From all the pictures."""


@dataclass(frozen=True)
class Photo:
    """Those with one `room` are searched together."""

    room: int
    image: np.ndarray
    truths: list


def dreambooth(data):
    """Photos, and examples. A room has one photo of each of the 20 objects, and their first photos are the examples."""
    folder, rows = data / "objects/dreambooth", []
    for name in ("teach.csv", "test.csv"):
        rows += [line.split(",") for line in (folder / name).read_text().splitlines()[1:]]
    photos = [
        Photo(number, cv2.imread(str(folder / path)), [objects.Truth(label, tuple(map(float, box)))])
        for path, label, *box, _ in sorted(rows)
        if (number := int(Path(path).stem)) < 4
    ]
    return [each for each in photos if each.room], [(each.image, *each.truths) for each in photos if not each.room]


def ycb(data):
    """A room is one cluttered table, and an example is one rendered view."""
    task = objects.ycb(data)
    examples = [(views[0].data, objects.Truth(label, views[0].box)) for label, views in task.taught.items()]
    return [Photo(room, *each) for room, each in enumerate(task.tested)], examples


def things_in(image, settings):
    """The proposals that could become candidates."""
    proposer = load_networks().proposer
    rated = read_table(table_of(proposer.propose(brightened(image)), proposer.categories))
    return select(rated, image.shape[1::-1], settings).things


def candidates_in(image, **fields):
    """Those that the candidates agent would keep, if a camera stayed on this picture."""
    networks, settings, size = load_networks(), CandidateSettings(), image.shape[1::-1]
    for each in things_in(image, replace(settings, largest_crop=1)):  # these photos are close-ups
        if each.thing > settings.least_thing:
            around = crop_box(each.box, size)
            yield Candidate(
                **{"time": START, "last_seen": START, "crop_time": START, "camera": "camera"} | fields,
                box=each.box,
                width=size[0],
                height=size[1],
                crop_box=around,
                crop=encode_image(shrunk(crop(image, around), settings.crop_px)[0]),
                networks=networks.name,
                descriptors=each.descriptors.pack(),
                meaning=meaning_of(image, each.box),
            )


@contextmanager
def system(folder, agents=("search",)):
    with System(Path(folder), port=free_port(), token=secrets.token_hex(16), agents=agents) as running:
        yield running


def share(outcomes):
    return f"{sum(outcomes)} of {len(outcomes)} ({sum(outcomes) / len(outcomes):.0%})"


async def judge(memory, photos, examples):
    """For a thing that is in the room, it also asks what the answer would be without that thing's photos."""
    rooms = sorted({photo.room for photo in photos})
    for room in rooms:
        await memory.insert(Plane(id=f"room-{room}", camera="camera"))
    for number, photo in enumerate(photos):
        for candidate in candidates_in(photo.image, camera=str(number), plane=f"room-{photo.room}"):
            await memory.insert(candidate)
    await memory.settled()

    async def ask(query, labels, room, found, invented, **options):
        results = (await memory.search(query, place=f"room-{room}", **options)).results
        boxes = [[t.box for t in photos[int(each.camera)].truths if t.label in labels] for each in results]
        there = [any(t.label in labels for t in photo.truths) for photo in photos if photo.room == room]
        if any(there):
            found.append(bool(results) and any(overlap(box, results[0].box) > 0.4 for box in boxes[0]))
        if not all(there):
            invented.append(not all(boxes))

    found, invented, absent = [], [], []
    for words in dict.fromkeys(WORDS[truth.label] for _, truth in examples):
        for room in rooms:
            await ask(words, {label for label in WORDS if WORDS[label] == words}, room, found, invented)
    for words in ABSENT.split(", "):
        absent.append(words if (await memory.search(words)).results else "")  # in all rooms at once
    print(f"  words: right first {share(found)}; false, for a thing of the set {share(invented)}, for others", end=" ")
    print(share([*map(bool, absent)]), *filter(None, absent))
    found, invented = [], []
    for example, truth in examples:
        for room in rooms:
            await ask(example, {truth.label}, room, found, invented, box=truth.box)
    print(f"  pictures: right first {share(found)}; false {share(invented)}")


async def quality(data):
    for photos in (dreambooth, ycb):
        print(photos.__name__)
        with tempfile.TemporaryDirectory() as folder, system(folder) as running:
            async with Memory.connect(profile=running.profile) as memory:
                await judge(memory, *photos(data))


async def fill(memory, seeds, count):
    """With copies of real candidates, whose vectors are disturbed about as much as by another view."""
    chance, transaction = np.random.default_rng(0), memory.transaction()

    def disturbed(packed):
        noise = unit(chance.standard_normal(len(packed.embedding), np.float32))
        return replace(packed, embedding=unit(packed.embedding + 0.3 * noise)).pack()

    for number in range(10):
        transaction.insert(Plane(id=f"desk-{number}", camera="camera"))
    for number in range(count):
        seed, seen = seeds[number % len(seeds)], START + timedelta(seconds=number)
        vectors = disturbed(Descriptors.unpack(seed.descriptors)), disturbed(Meaning.unpack(seed.meaning))
        changes = {"time": seen, "last_seen": seen, "plane": f"desk-{chance.integers(10)}"}
        transaction.insert(seed.changed(descriptors=vectors[0], meaning=vectors[1], **changes))
        if len(transaction.operations) >= 400:
            await transaction.commit()
            transaction = memory.transaction()
    await transaction.commit()


async def time_searches(memory, photo, count):
    words = [*dict.fromkeys(WORDS.values()), *ABSENT.split(", ")]
    scopes = {"words": {}, "on one place of ten": {"place": "desk-3"}}
    scopes["in the last hundredth of the time"] = {"since": START + timedelta(seconds=0.99 * count)}
    await memory.search("mug")  # it loads the networks
    for name, scope in scopes.items():
        times_ms = sorted([await timed(memory.search(each, **scope)) for each in words])
        median_ms, load = statistics.median(times_ms), psutil.getloadavg()[0]
        print(f"  {name}: median {median_ms:.0f} ms, 95% {times_ms[-3]:.0f} ms, at a load of {load:.1f}")
    times_ms = [await timed(memory.search(photo.image, box=photo.truths[0].box)) for _ in range(3)]
    print(f"  a picture: {min(times_ms):.0f} ms")


def time_scans(count):
    """The comparison alone, beside a plain one."""
    vectors, index = unit(np.random.default_rng(0).standard_normal((count, 768), np.float32)), VectorIndex()
    for key, vector in enumerate(vectors):
        index.add(key, vector)
    scans = {"the index": lambda: index.nearest(vectors[0], 2000)}
    scans["NumPy in float32"] = lambda: np.argpartition(-(vectors @ vectors[0]), min(2000, count - 1))
    with threadpool_limits(1):
        for name, scan in scans.items():
            print(f"  one scan by {name}: {1000 * statistics.median(timeit.repeat(scan, number=1, repeat=21)):.1f} ms")


async def timed(work):
    start_s = time.perf_counter()
    await work
    return 1000 * (time.perf_counter() - start_s)


async def speed(data, count):
    photos = [each for each in dreambooth(data)[0] if each.room == 1] + ycb(data)[0][::4]
    seeds = [candidate for photo in photos for candidate in candidates_in(photo.image)]
    with tempfile.TemporaryDirectory() as folder, system(folder, ()) as running:
        async with Memory.connect(profile=running.profile, patience_s=600) as memory:
            await fill(memory, seeds, count)
            while (await memory.status()).index.lag:
                await asyncio.sleep(0.5)
            start_s, agent = time.perf_counter(), psutil.Process(running.start("search", ["agent", "search"]).pid)
            while not any(each.state == "running" for each in (await memory.status()).agents):
                await asyncio.sleep(0.1)
            print(f"{count} candidates from {len(seeds)} real ones; the agent starts in", end=" ")
            print(f"{time.perf_counter() - start_s:.0f} s, with {agent.memory_info().rss / 1e6:.0f} MB")
            await time_searches(memory, photos[0], count)
            print(f"  with all its networks it has {agent.memory_info().rss / 1e6:.0f} MB")
            time_scans(count)
            if "--live" in sys.argv:
                (settings := Path(folder) / "settings.toml").write_text("[agents.candidates]\nkeep_mb = 5000")
                running.environment["ACTIVEMEM_CONFIG"] = str(settings)
                for name in builtin_agents.choose(without=["search"]):
                    running.start(name, ["agent", name])
                while sum(a.state == "running" for a in (await memory.status()).agents) < len(builtin_agents.choose()):
                    await asyncio.sleep(0.5)
                running.start("camera", ["camera", str(data / "recordings/kitchen")])
                async with memory.subscribe("/proposals") as seen:
                    await seen.next()
                print("while a camera is live")
                await time_searches(memory, photos[0], count)


if __name__ == "__main__":
    counts = [int(each.partition("=")[2] or 100_000) for each in sys.argv if each.startswith("--time")]
    asyncio.run(speed(objects.data_folder(), counts[0]) if counts else quality(objects.data_folder()))
