"""What is remembered with nothing taught: of a still scene over a day, and of footage with people in it.

    python -m benchmarks.candidates [DATA_DIR] [--step=SECONDS]     a day, with a frame every 480 s
    python -m benchmarks.candidates [DATA_DIR] --people             writes crops.png, to be looked at

The day is one real frame under a light that changes its strength, colour and direction, with a night, and with sensor
noise. Both run the real agents in lockstep.
"""

import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from activemem import BlockingMemory, Candidate
from activemem_cli.system import System, free_port
from activemem_vision.media.pixels import shrunk
from benchmarks.objects import data_folder, frames

DAY_S, PERIODS = 86_400, 6
STILL, STILL_FRAME = "recordings/kitchen/color.mp4", 360
CLIPS = ("tracking/*/video.*", "mot/*/*.avi", "stories/*/color.mp4")
HELD = 8
"""Keyframes for which a clip's first and last pictures stay, as if the people in them kept still."""
TILE_PX, COLUMNS = 110, 14


@contextmanager
def running() -> Iterator[BlockingMemory]:
    with (
        tempfile.TemporaryDirectory() as folder,
        System(Path(folder), port=free_port(), token=secrets.token_hex(16), agents=("recognition", "candidates")) as up,
        BlockingMemory.connect(profile=up.profile) as memory,
    ):
        memory.settled(900)
        yield memory


def lit(image, hour, noise):
    """Daylight with clouds that wanders across the room, a warm lamp in the evening, and darkness from 23 to 6."""
    sun = max(np.sin(np.pi * (hour - 5) / 14), 0) * (1 + 0.15 * np.sin(7 * hour)) * (6 <= hour < 19)
    across = 1 + 0.3 * np.cos(np.pi * (hour - 6) / 13) * np.linspace(-1, 1, image.shape[1])[:, None]
    light = 0.02 + sun * across * np.array([1.05, 1, 0.95]) + (17 <= hour < 23) * np.array([0.4, 0.55, 0.7])
    return (image * light + noise.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)


def day(memory, image, step_s):
    noise, start_s, blobs = np.random.default_rng(0), memory.now().timestamp() - DAY_S, set()
    print("| until | candidates | writes | crops stored | KB of crops |\n|---|---|---|---|---|")
    for period in range(PERIODS):
        revision = memory.status().revision
        for time_s in np.arange(period * DAY_S / PERIODS, (period + 1) * DAY_S / PERIODS, step_s):
            memory.publish_frame(lit(image, (9 + time_s / 3600) % 24, noise), time=start_s + time_s)
            memory.settled()
            found = memory.find(Candidate)
            blobs |= {each.crop for each in found}
        writes, size = memory.status().revision - revision, sum(each.crop_bytes for each in found)
        hour = (9 + 24 * (period + 1) // PERIODS) % 24
        print(f"| {hour}:00 | {len(found)} | {writes} | {len(blobs)} | {size / 1000:.0f} |", flush=True)


def people(memory, videos):
    """Every crop that is ever stored, including those that a better one replaces."""
    crops = {}
    for video in videos:
        fps = cv2.VideoCapture(str(video)).get(cv2.CAP_PROP_FPS)
        film, before = list(islice(frames(video), 0, None, round(fps / 2))), len(crops)
        for number, image in enumerate(film[:1] * HELD + film + film[-1:] * HELD):
            memory.publish_frame(image, camera=video.parent.name, time=1.7e9 + number / 2)
            memory.settled()
            new = (each.crop for each in memory.find(Candidate) if each.crop not in crops)
            crops |= {crop: memory.read_image(crop) for crop in new}
        kept = len(memory.find(Candidate, f"@camera='{video.parent.name}'"))
        print(f"{video.parent.name}: {kept} candidates, {len(crops) - before} crops", flush=True)
    sheet = np.zeros((-(-len(crops) // COLUMNS) * TILE_PX, COLUMNS * TILE_PX, 3), np.uint8)
    for number, crop in enumerate(crops.values()):
        (row, column), tile = divmod(number, COLUMNS), shrunk(crop, TILE_PX - 4)[0]
        sheet[row * TILE_PX :, column * TILE_PX :][: len(tile), : tile.shape[1]] = tile
    cv2.imwrite("crops.png", sheet)


def main():
    step_s = next((float(each.removeprefix("--step=")) for each in sys.argv if each.startswith("--step=")), 480)
    with running() as memory:
        if "--people" in sys.argv:
            people(memory, [video for clips in CLIPS for video in sorted(data_folder().glob(clips))])
        else:
            day(memory, next(islice(frames(data_folder() / STILL), STILL_FRAME, None)), step_s)


if __name__ == "__main__":
    main()
