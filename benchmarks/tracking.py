"""The tracker beside OpenCV's CSRT, and what its supporters and its prior add where the object is hidden.

python -m benchmarks.tracking [DATA] [--part overall|occlusion|several] [--without-csrt]
"""

import argparse
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from activemem_agents.tracking.tracks import CameraTracks, TrackingSettings
from activemem_vision.geometry import Box, overlap
from activemem_vision.media.video import Video
from activemem_vision.tracker import Pyramid, TrackerSettings, follow

Method = Callable[[Iterable[np.ndarray], Box], Iterator[Box]]

OCCLUDED = {"Coke": [(36, 41), (184, 189), (252, 268)], "Lemming": [(317, 365)], "Tiger1": [(95, 105)]}
"""First and last frames in which much of the object is hidden. Model-labelled, by looking at the frames."""


def ours(images: Iterable[np.ndarray], box: Box, **settings: bool) -> Iterator[Box]:
    return (estimate.box for estimate in follow(images, box, TrackerSettings(**settings)))


def csrt(images: Iterable[np.ndarray], box: Box) -> Iterator[Box]:
    tracker, images = cv2.TrackerCSRT.create(), iter(images)
    tracker.init(next(images), tuple(round(value) for value in box))
    yield box
    for image in images:
        found, new = tracker.update(image)
        box = new if found else box
        yield box


def truth_of(folder: Path) -> tuple[np.ndarray, int]:
    """Boxes from 0, and the frame that the OTB protocol starts at."""
    truth = np.loadtxt(folder / "groundtruth_rect.txt", delimiter=",")
    truth[:, :2] -= folder.name != "book"
    return truth, 5 if folder.name == "Tiger1" else int(np.argmax(truth[:, 2] > 0))


def images_of(folder: Path, start: int, end: int | None = None) -> Iterator[np.ndarray]:
    return (frame.image for frame in itertools.islice(Video(next(folder.glob("video.*"))), start, end))


def overlaps(method: Method, images: Iterable[np.ndarray], truth: np.ndarray) -> np.ndarray:
    return np.array([overlap(box, real) for box, real in zip(method(images, tuple(truth[0])), truth, strict=False)])


def success_auc(shares: np.ndarray) -> float:
    return float((shares[:, None] > np.linspace(0, 1, 21)).mean())


def overall(data: Path, peers: dict[str, Method]) -> None:
    for name, method in ({"ours": ours} | peers).items():
        scores, frames, spent_s = {}, 0, 0.0
        for folder in sorted(path for path in (data / "tracking").iterdir() if path.is_dir()):
            (truth, start), started = truth_of(folder), time.process_time()
            scores[folder.name] = success_auc(overlaps(method, images_of(folder, start), truth[start:]))
            if next(images_of(folder, 0)).shape[1] == 640:
                frames, spent_s = frames + len(truth) - start, spent_s + time.process_time() - started
        print(f"{name}: mean AUC {np.mean(list(scores.values())):.3f}, {frames / spent_s:.0f} frames/CPU-s at 640x480")
        print("  " + ", ".join(f"{sequence} {score:.2f}" for sequence, score in scores.items()), flush=True)


def covered(images: Iterable[np.ndarray], truth: np.ndarray, first: int, last: int) -> Iterator[np.ndarray]:
    """A piece of the first frame's corner fades in over the object, stays where it is in the image, and goes."""
    cover = None
    left, top = truth[first : last + 1, :2].min(axis=0).clip(0).astype(int)
    right, bottom = (truth[first : last + 1, :2] + truth[first : last + 1, 2:]).max(axis=0).astype(int)
    for number, image in enumerate(images):
        part = image[top:bottom, left:right]
        cover = cv2.resize(image[:100, :100], part.shape[1::-1]) if cover is None else cover
        if first <= number <= last:
            share = min((number - first + 1) / 30, 1)
            part[:] = cv2.addWeighted(part, 1 - share, cover, share, 0)
        yield image


def occlusion(data: Path, peers: dict[str, Method]) -> None:
    methods = {
        "ours": ours,
        "no supporters": partial(ours, use_supporters=False),
        "no prior": partial(ours, use_prior=False),
    }
    print(f"{'AUC':14} real: hidden, 30 after   added: hidden, 30 after")
    for name, method in (methods | peers).items():
        columns: list[list[float]] = [[], [], [], []]
        for column, spans in (
            (0, OCCLUDED),
            (2, {name: [(60, 160)] for name in ("Vase", "David", "Sylvester", "FaceOcc2")}),
        ):
            for sequence, hidden in spans.items():
                folder = data / "tracking" / sequence
                truth, start = truth_of(folder)
                images = images_of(folder, start, start + hidden[-1][1] + 31)
                if column:
                    images = covered(images, truth[start:], *hidden[0])
                shares = overlaps(method, images, truth[start:])
                for first, last in hidden:
                    columns[column].extend(shares[first : last + 1])
                    columns[column + 1].extend(shares[last + 1 : last + 31])
        print(f"{name:14}", *(f"{success_auc(np.array(shares)):11.2f}" for shares in columns), flush=True)


def several(data: Path, _: dict[str, Method]) -> None:
    """Five boxes before a hand-held camera, with the agent's settings."""
    tracks, spent_s = CameraTracks(TrackingSettings()), 0.0
    for number, time_s, image in itertools.islice(Video(data / "recordings/kitchen/color.mp4"), 310, 460):
        started, picture = time.process_time(), Pyramid(image)
        for index in range(5 * (number == 310)):
            box = (200 + 90 * (index % 3), 40 + 150 * (index // 3), 70, 70)
            tracks.begin(str(index), "thing", picture, box, time_s, requested=True)
        tracks.advance(picture, time_s)
        spent_s += time.process_time() - started
    print(f"five tracks: {1000 * spent_s / 150:.1f} CPU-ms a frame")


def main() -> None:
    parts = {part.__name__: part for part in (overall, occlusion, several)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    parser.add_argument("--part", choices=parts)
    parser.add_argument("--without-csrt", action="store_true", help="CSRT takes most of the time")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    for name in [arguments.part] if arguments.part else parts:
        parts[name](arguments.data, {} if arguments.without_csrt else {"CSRT": csrt})


if __name__ == "__main__":
    main()
