"""A room of taught and untaught things with known positions, and an agent that searches it."""

import asyncio
from datetime import UTC, datetime, timedelta

import numpy as np

from activemem import Agent, Anchor, Camera, Candidate, Episode, Event, Intrinsics, on, run_agent
from activemem.pictures import encode_image
from activemem_schemas.kinds.anchors import Site
from activemem_schemas.kinds.candidates import Stay
from activemem_schemas.kinds.search import Match, SearchAnswer

START = datetime(2025, 3, 1, 9, tzinfo=UTC)
BOX = 400, 200, 200, 100
FRAME = encode_image(np.full((900, 1600, 3), (255, 0, 0), np.uint8))
LENS = Intrinsics(fx=500, fy=500, cx=319.5, cy=239.5)


def minute(count):
    return START + timedelta(minutes=count)


def anchor(label, position, world="w", since=0, **fields):
    seen = {"time": minute(since), "last_seen": minute(50), "camera": "a", "box": BOX, "image": FRAME}
    fields = {"id": label.replace(" ", "-"), "state": "present"} | seen | fields
    return Anchor(label=label, position=position, world=position and world, reliability=0.9, **fields)


def candidate(id, position, world="w", **fields):
    crop = {"crop": encode_image(np.zeros((32, 32, 3), np.uint8)), "crop_box": BOX, "crop_time": START}
    frame = {"camera": "a", "box": BOX, "width": 1600, "height": 900, "networks": "none", "descriptors": "none"}
    fields = {"time": minute(0), "last_seen": minute(50)} | crop | frame | fields
    return Candidate(id=id, position=position, world=position and world, **fields)


def documents():
    """Along x: the white mug at 0, the journal at 0.3, and the flower mug at 1, which was at 0.25 until minute 10."""

    def site(x, seen):
        return Site(camera="a", box=BOX, world="w", position=(x, 0, 2), seen=minute(seen))

    moved = {"label": "flower mug", "anchor": "flower-mug", "after": FRAME}
    away = {"returned": minute(30), "earlier": [Stay(since=minute(0), last_seen=minute(9), gone=minute(10))]}
    return (
        anchor("white mug", (0, 0, 2)),
        anchor("journal", (0.3, 0, 2)),
        anchor("flower mug", (1, 0, 2), since=10),
        Episode(type="appeared", time=minute(0), destination=site(0.25, 0), **moved),
        Episode(type="moved", time=minute(10), origin=site(0.25, 9), destination=site(1, 10), **moved),
        Episode(type="appeared", time=minute(5), label="white mug", anchor="white-mug", destination=site(0, 5)),
        anchor("pen", (0.1, 0, 2), state="removed", since=51),
        anchor("hat", None),
        candidate("near-keys", (0, 0.1, 2), **away),
        candidate("far-keys", (0.9, 0.2, 2), time=minute(20)),
        candidate("taken-keys", (0, 0.2, 2), last_seen=minute(24), gone=minute(25)),
        candidate("flat", None),
        Camera(name="Head-1", width=640, height=480, intrinsics=LENS, world="w"),
    )


class KeyFinder(Agent):
    """Provides search with no network: it knows which candidates are keys."""

    name = "key-finder"
    provides = (SearchAnswer,)

    @on("/search-request", actions=["insert"])
    async def answer(self, event: Event) -> None:
        keys = {"taken-keys": 0.9, "far-keys": 0.8, "near-keys": 0.7, "keys-again": 0.6}
        scores = keys if event.document.words == "keys" else {}
        until = event.document.until
        found = [
            Match(candidate=each.id, score=scores[each.id])
            for each in await self.memory.find(Candidate, until=until)
            if each.id in scores
        ]
        await self.memory.insert(SearchAnswer(request=event.id, found=sorted(found, key=lambda each: -each.score)))


async def find_keys(server, done):
    """Runs the agent until another thread is done."""
    agent = asyncio.create_task(run_agent(KeyFinder, profile=server.profile))
    await asyncio.to_thread(done.wait)
    agent.cancel()
