"""Plays real clips through the real agents, and scores their episodes beside "last detection wins".

python -m benchmarks.footage [DATA_DIR] [--back] [--only=CLIP]

Each folder of DATA_DIR/stories has a `color.mp4` and a `story.json`. With --back, each clip then runs backwards.
"""

import asyncio
import json
import secrets
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np

from activemem import Blob, Hypothesis, Memory, View
from activemem_cli.system import System, free_port
from activemem_vision.geometry import overlap
from benchmarks.baselines import LastDetectionWins
from benchmarks.objects import data_folder, first_views, frames

AGENTS = ("learning", "recognition", "tracking", "anchoring")
LEAD_S, REST_S = 2, 5
"""The first and last pictures are held, as the clips start and stop abruptly."""
EARLY_S, LATE_S = 1.5, 3
UNDONE = {"moved": "moved", "removed": "returned", "returned": "removed", "appeared": "removed"}


@dataclass(frozen=True)
class Clip:
    taught: dict
    film: list
    fps: float
    episodes: list
    """The type, the label, and the times between which it happens. Both are 0 for what is there from the start."""
    end: dict

    @classmethod
    def read(cls, folder, back=False, every=1):
        story, images = json.loads((folder / "story.json").read_text()), list(frames(folder / "color.mp4"))
        fps, end = story["fps"], story["end"]
        episodes = [(e["type"], e["label"], e["from_s"], e["to_s"]) for e in story["episodes"]]
        film = images[:1] * round(LEAD_S * fps) + images + images[-1:] * round(REST_S * fps)
        if back:
            turn_s = 2 * len(images) / fps + REST_S
            episodes += [(UNDONE[kind], label, turn_s - b, turn_s - a) for kind, label, a, b in episodes if b]
            film += images[::-1] + images[:1] * round(REST_S * fps)
            end = {each["label"]: [v["box"] for v in each["views"] if not v["frame"]] for each in story["objects"]}
        return cls(first_views(folder / "color.mp4", story["objects"]), film[::every], fps / every, episodes, end)

    def score(self, said, boxes):
        """`said` has types, labels and times in the film; `boxes` those of what is present, by label."""
        missed, tally = list(self.episodes), Counter(true=sum(b > 0 for *_, b in self.episodes), asked=len(self.end))
        for kind, label, time_s in said:
            fits = (e for e in missed if e[:2] == (kind, label))
            if hit := next((e for e in fits if not e[3] or e[2] - EARLY_S <= time_s - LEAD_S <= e[3] + LATE_S), None):
                missed.remove(hit)
            tally.update(said=int(not hit or hit[3] > 0), right=int(bool(hit and hit[3] > 0)))
        for label, ends in self.end.items():
            true, found = np.reshape(ends or [], (-1, 4)), boxes[label]
            tally["found"] += len(true) == len(found) and all(max(overlap(t, f) for f in found) >= 0.3 for t in true)
        return tally


async def play(memory, clip):
    """In lockstep. Returns the scores of the memory and of the baseline, which is given the same detections."""
    for label, (view,) in clip.taught.items():
        await memory.insert(View(label=label, image=Blob.of(view.data), box=view.box))
    await memory.settled(900)
    start, baseline, found = memory.now() - timedelta(hours=1), LastDetectionWins(), []
    async with memory.subscribe("/hypothesis[not(@track)] | /observation | /end", actions=["insert"]) as events:
        for number, image in enumerate(clip.film):
            await memory.publish_frame(image, time=start + timedelta(seconds=number / clip.fps))
            await memory.settled()
        await memory.insert("<end/>", layer="episodic")
        async for event in events:
            if event.kind == "end":
                break
            if event.kind == Hypothesis.KIND:
                found.append(event.document)
            else:
                baseline.see(found, (event.document.time - start).total_seconds())
                found = []
    said = [(each.type, each.label, (each.time - start).total_seconds()) for each in await memory.episodes()]
    anchors = [each for each in await memory.anchors() if each.state == "present"]
    ours = clip.score(said, {label: [each.box for each in anchors if each.label == label] for label in clip.end})
    return ours, clip.score(baseline.episodes, {k: [place[1] for place in baseline.where(k)] for k in clip.end})


async def measure(profile, clip):
    async with Memory.connect(profile=profile) as memory:
        await memory.settled(900)
        return await play(memory, clip)


def spell(tally):
    f1 = 2 * tally["right"] / max(tally["said"] + tally["true"], 1)
    counts = f"{tally['right']} right of {tally['said']} said, {tally['true']} true"
    return f"F1 {f1:.2f} ({counts}), where {tally['found']}/{tally['asked']}"


def main():
    only = next((each.removeprefix("--only=") for each in sys.argv if each.startswith("--only=")), "*")
    totals = Counter(), Counter()
    for story in sorted(data_folder().glob(f"stories/{only}/story.json")):
        with (
            tempfile.TemporaryDirectory() as folder,
            System(Path(folder), port=free_port(), token=secrets.token_hex(16), agents=AGENTS) as system,
        ):
            scores = asyncio.run(measure(system.profile, Clip.read(story.parent, "--back" in sys.argv)))
        print(f"{story.parent.name}: {spell(scores[0])}", flush=True)
        for total, score in zip(totals, scores, strict=True):
            total.update(score)
    print(f"activemem: {spell(totals[0])}\nlast detection wins: {spell(totals[1])}")


if __name__ == "__main__":
    main()
