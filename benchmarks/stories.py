"""Plays seeded, rendered stories through the real agents, and scores them beside "last detection wins".

Run it as `python -m benchmarks.stories [--seed N] [--only PLOT_OR_RIG]`.
"""

import argparse
import asyncio
import math
import secrets
import tempfile
from collections import Counter
from datetime import timedelta
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from activemem import Hypothesis, Memory, View
from activemem.pictures import encode_image
from activemem_cli.system import System, free_port
from activemem_vision.geometry import centre, crop, invert, project, rays, transform
from activemem_vision.sim import INTRINSICS, OBJECTS, Desk
from benchmarks.baselines import NEAR_M, LastDetectionWins
from benchmarks.story_scripts import stories

AGENTS = ("learning", "recognition", "tracking", "anchoring")
ON_TIME_S = 3
OURS, BASELINE = "activemem", "last detection wins"


def position_in(depth, world_from_camera, box):
    if depth is None:
        return None
    return transform(world_from_camera, rays(INTRINSICS, centre(box)) * np.median(crop(depth, box, -0.25)))


def is_right(places, items, story):
    """There is a place for each item and no other. One with no position must have the item's centre in its box."""

    def shows(place, item):
        position, (x, y, width, height), time_s = place
        if position is not None:
            return math.dist(position, item.centre) < NEAR_M
        then = story.moments[round(time_s)].world_from_camera
        u, v = project(INTRINSICS, transform(invert(then), item.centre))
        return x <= u <= x + width and y <= v <= y + height

    return len(places) == len(items) and all(any(shows(place, item) for place in places) for item in items)


def count_episodes(said, truth):
    left = list(truth)
    for kind, label, time_s in said:
        if match := next((e for e in left if e[:2] == (kind, label) and abs(e[2] - time_s) <= ON_TIME_S), None):
            left.remove(match)
    return Counter(said=len(said), true=len(truth), both=len(truth) - len(left))


async def play(memory, desk, story, start):
    baseline, scores = LastDetectionWins(), {OURS: Counter(), BASELINE: Counter()}
    camera, labels = f"story-{story.seed}", sorted({label for _, label, _ in story.episodes})
    heard = []

    async def listen(events):
        async for event in events:
            heard.append(event.document)

    async with memory.subscribe("/hypothesis[not(@track)] | /observation") as events:
        listening = asyncio.create_task(listen(events))
        for moment in story.moments:
            seen = desk.render(moment.items, moment.world_from_camera)
            depth = seen.depth if story.rig == "depth" else None
            pose = {"intrinsics": INTRINSICS, "world_from_camera": moment.world_from_camera}
            time = start + timedelta(seconds=moment.time_s)
            options = {} if story.rig == "webcam" else pose
            frame = await memory.publish_frame(seen.image, camera=camera, depth=depth, time=time, **options)
            await memory.settled()
            if reports := [each for each in heard if each.frame == frame.id]:
                found = [each for each in reports if isinstance(each, Hypothesis)]
                baseline.see(found, moment.time_s, partial(position_in, depth, moment.world_from_camera))
            for label in labels if moment.ask else ():
                anchors = [each for each in (await memory.where(label)).anchors if each.state == "present"]
                pictured = [(await memory.provenance(each.id)).documents[1].time for each in anchors]
                ours = [
                    (each.position, each.picture.box, (when - start).total_seconds())
                    for each, when in zip(anchors, pictured, strict=True)
                ]
                items = [item for item in moment.items if item.shape == label]
                for name, places in ((OURS, ours), (BASELINE, baseline.where(label))):
                    scores[name].update(asked=1, right=int(is_right(places, items, story)))
        listening.cancel()

    said = [(each.type, each.label, (each.time - start).total_seconds()) for each in await memory.episodes(since=start)]
    scores[OURS].update(count_episodes(said, story.episodes))
    scores[BASELINE].update(count_episodes(baseline.episodes, story.episodes))
    ours = scores[OURS]
    print(
        f"{story.rig:7}{story.plot:10} where {ours['right']}/{ours['asked']}",
        *(f"{k} {n} {t:.0f}s," for k, n, t in said),
    )
    for anchor in await memory.anchors():
        await memory.remove(anchor.id)
    return scores


async def measure(profile, chosen):
    desk, totals = Desk(seed=1), {OURS: Counter(), BASELINE: Counter()}
    async with Memory.connect(profile=profile) as memory:
        await memory.settled(900)
        for label in OBJECTS:
            async with memory.transaction() as transaction:
                for image, box in desk.teaching_views(label):
                    transaction.insert(View(label=label, box=box, image=encode_image(image)))
        await memory.settled(900)
        first = memory.now() - timedelta(days=1)
        for number, story in enumerate(chosen):
            for name, score in (await play(memory, desk, story, first + timedelta(minutes=5 * number))).items():
                totals[name].update(score)
    print(f"\n{len(chosen)} stories, {totals[OURS]['true']} episodes, {totals[OURS]['asked']} questions")
    for name, total in totals.items():
        precision, recall = total["both"] / max(total["said"], 1), total["both"] / total["true"]
        print(f"{name:20} precision {precision:.2f}  recall {recall:.2f}  where {total['right'] / total['asked']:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100, help="the first story's")
    parser.add_argument("--only", help="a plot, such as twins, or a rig: depth, pose or webcam")
    options = parser.parse_args()
    chosen = [story for story in stories(options.seed) if options.only in (None, story.plot, story.rig)]
    if not chosen:
        parser.error(f"no plot or rig is called {options.only!r}")
    cv2.setNumThreads(1)
    with (
        tempfile.TemporaryDirectory() as folder,
        System(Path(folder), port=free_port(), token=secrets.token_hex(16), agents=AGENTS) as system,
    ):
        asyncio.run(measure(system.profile, chosen))


if __name__ == "__main__":
    main()
