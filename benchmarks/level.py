"""How well "up" is found without an inertial sensor, on recordings that have a calibration and true poses.

It is asked of each depth picture, and twice a second of the map that one lens has made so far.
"""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from activemem_agents.camera.source import Source
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, angle_between_deg, normalised
from activemem_vision.mapping.level import up_from_depth, up_from_landmarks
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.tracker import Tracker
from benchmarks.pose import samples_of


def questions(source: Source, most_frames: int | None) -> Iterator[tuple[str, Callable[[], Array | None], Array]]:
    """What it is asked of, the call, and the turn that takes the answer into the true poses' frame."""
    tracker, asked_s = Tracker([], MappingSettings()), 0.0
    for sample in islice(samples_of(source), most_frames):
        fix = tracker.update(replace(sample, depth_m=None))
        if sample.world_from_camera is None:
            continue
        turn = sample.world_from_camera[:3, :3]
        if sample.depth_m is not None:
            yield "depth", partial(up_from_depth, sample.depth_m, sample.intrinsics), turn
        if fix and sample.time_s - asked_s >= 0.5:
            asked_s, cameras = sample.time_s, [each.world_from_camera for each in fix.map.keyframes.values()]
            ask = partial(up_from_landmarks, fix.map.positions, cameras)
            yield "one lens", ask, turn @ fix.world_from_camera[:3, :3].T


def score(recording: Path, true_up: Array, most_frames: int | None) -> None:
    rows = defaultdict(list)
    with Source(recording) as source:
        for kind, ask, turn in questions(source, most_frames):
            began, up = time.process_time(), ask()
            spent_ms = 1000 * (time.process_time() - began)
            rows[kind].append((np.nan if up is None else angle_between_deg(normalised(turn @ up), true_up), spent_ms))
    for kind, each in rows.items():
        errors, spent = np.array(each).T
        answers = errors[np.isfinite(errors)]
        first, median, worst = (answers[0], np.median(answers), answers.max()) if len(answers) else [np.nan] * 3
        print(
            f"{source.name:<28}{kind:<9}{len(answers):>4}/{len(errors):<4}{first:>10.1f}{median:>12.1f}{worst:>11.1f}"
            f"{spent.mean():>8.1f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="+", type=Path)
    parser.add_argument("--up", nargs=3, type=float, default=(0, 0, 1), help="in the true poses' frame; z by default")
    parser.add_argument("--frames", type=int, help="read only so many of each recording")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    threadpool_limits(1)
    print(f"{'recording':<28}from      answered first deg  median deg  worst deg  CPU ms")
    try:
        for recording in arguments.recordings:
            score(recording, normalised(arguments.up), arguments.frames)
    except InputError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
