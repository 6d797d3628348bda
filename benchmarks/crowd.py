"""Tracking by detection with and without each filter, scored by py-motmetrics: `python -m benchmarks.crowd [DATA]`."""

import io
import sys
from pathlib import Path

import cv2
import motmetrics
import numpy as np

from activemem_agents.crowd.cascade import FILTERS, CascadeSettings
from activemem_agents.crowd.mot import read_detections, track_lines
from activemem_vision.geometry import overlap
from activemem_vision.media.video import Video

METRICS = ["mota", "idf1", "num_false_positives", "num_misses", "num_switches"]


def score(truth: np.ndarray, lines: str) -> list[float]:
    found = np.loadtxt(io.StringIO(lines), delimiter=",")
    events = motmetrics.MOTAccumulator()
    for frame in np.union1d(truth[:, 0], found[:, 0]):
        real, said = truth[truth[:, 0] == frame], found[found[:, 0] == frame]
        shared = np.reshape([overlap(a[2:6], b[2:6]) for a in real for b in said], (len(real), len(said)))
        events.update(real[:, 1], said[:, 1], np.where(shared >= 0.5, 1 - shared, np.nan), frameid=int(frame))
    return list(motmetrics.metrics.create().compute(events, metrics=METRICS).iloc[0])


def with_mistakes(detections: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """A worse detector. It takes two fixed things for people, boxes one torso, and errs once at random."""
    random, real = np.random.default_rng(0), np.concatenate(list(detections.values()))
    fixed = real[random.choice(len(real), 2)]
    spoilt = {}
    for frame, found in detections.items():
        torso = found[found[:, 0].argmax()] * (1, 1, 0.5, 0.4, 1)
        mistakes = np.vstack([fixed, torso, random.choice(real)])
        mistakes[:, 4] = random.uniform(0.6, 1, len(mistakes))
        spoilt[frame] = np.vstack([found, mistakes])
    return spoilt


def report(folder: Path, video: Path | None, fps: float, *, mistakes: bool = False) -> None:
    detections = read_detections(folder / "det.txt")
    detections = with_mistakes(detections) if mistakes else detections
    truth = np.loadtxt(folder / "gt.txt", delimiter=",")
    truth = truth[truth[:, 6] > 0]
    everything = frozenset(FILTERS)
    choices = {"no filter": frozenset(), "all filters": everything}
    choices |= {f"without {name}": everything - {name} for name in FILTERS}
    print(f"{folder.name + ' spoilt' * mistakes:20}   MOTA   IDF1  false missed switches")
    for name, filters in choices.items():
        images = (frame.image for frame in Video(video)) if video and "background" in filters else None
        frames = ((n, n / fps, next(images) if images else None) for n in range(max(detections) + 1))
        mota, idf1, *counts = score(truth, "".join(track_lines(detections, frames, CascadeSettings(filters))))
        print(f"{name:20} {100 * mota:6.1f} {100 * idf1:6.1f}", *(f"{count:6.0f}" for count in counts), flush=True)


def main() -> None:
    cv2.setNumThreads(1)
    data = Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data") / "mot"
    report(data / "PETS09-S2L1", data / "PETS09-S2L1" / "vtest.avi", fps=7)
    report(data / "PETS09-S2L1", data / "PETS09-S2L1" / "vtest.avi", fps=7, mistakes=True)
    report(data / "TUD-Campus", None, fps=25)


if __name__ == "__main__":
    main()
