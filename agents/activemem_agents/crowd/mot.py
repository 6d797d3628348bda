"""Detections and tracks in MOTChallenge's text format, whose frames and pixels count from 1."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from scipy.stats import rankdata

from activemem_agents.crowd.cascade import Cascade, CascadeSettings
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array

_LAST_FRAME = 10_000_000


def read_detections(path: Path) -> dict[int, Array]:
    """Rows of `x, y, w, h, score` for each frame that has any, with frames and pixels counted from 0."""
    rows = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip() or (number == 1 and line.lower().startswith("frame")):
            continue
        try:
            frame, _, x, y, width, height, score = map(float, re.split(r"\s*[,;\s]\s*", line.strip())[:7])
        except ValueError:
            raise InputError(f"{path}, line {number}: expected frame,id,x,y,w,h,score, not {line[:60]!r}") from None
        if not (math.isfinite(x + y + width + height + score) and width > 0 and height > 0):
            raise InputError(f"{path}, line {number}: a box needs finite numbers, and a width and a height above 0")
        if not (frame.is_integer() and 1 <= frame <= _LAST_FRAME):
            raise InputError(f"{path}, line {number}: frames are whole numbers from 1 to {_LAST_FRAME}, not {frame:g}")
        rows.append((frame - 1, x - 1, y - 1, width, height, score))
    if not rows:
        raise InputError(f"{path} holds no detections")
    table = np.array(rows)
    table[:, 5] = _probabilities(table[:, 5])
    frames = defaultdict(list)
    for row in table:
        frames[int(row[0])].append(row[1:])
    return {frame: np.array(found) for frame, found in frames.items()}


def _probabilities(scores: Array) -> Array:
    """Some detectors give margins rather than probabilities, and some no score: then only the order is used."""
    if scores.min() >= 0 and 0 < scores.max() <= 1:
        return scores
    return np.asarray(0.5 + 0.5 * rankdata(scores, "max") / len(scores))


def frames_without_video(detections: dict[int, Array], fps: float) -> Iterator[tuple[int, float, None]]:
    """Long stretches without a detection are left out, as no track outlives them."""
    reach = math.ceil(fps * CascadeSettings.kept_s) + CascadeSettings.inferred_frames + 2
    numbers = sorted(detections)
    for first, following in itertools.pairwise([*numbers, numbers[-1] + 1]):
        for number in range(first, min(first + reach, following)):
            yield number, number / fps, None


def track_lines(
    detections: dict[int, Array], frames: Iterable[tuple[int, float, Array | None]], settings: CascadeSettings
) -> Iterator[str]:
    """The tracks through `frames`, each of which is a number from 0, a time and perhaps an image."""
    cascade = Cascade(settings)
    for number, time_s, image in frames:
        for track, estimate in cascade.update(detections.get(number, np.empty((0, 5))), time_s, image).items():
            x, y, width, height = estimate.box
            place = f"{x + 1:.2f},{y + 1:.2f},{width:.2f},{height:.2f}"
            yield f"{number + 1},{track},{place},{estimate.confidence:.3f},-1,-1,-1\n"
