"""Reads the poses and the depth that a recording holds beside its video."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, from_tum

COLOUR, RIGHT, CALIBRATION = "color.mp4", "right.mp4", "camera.yaml"
TRAJECTORY, DEPTH = "trajectory.txt", "depth.txt"
_LONGEST_GAP_S = 0.5
"""Poses further apart than this say nothing of the frames between them."""


def spare_of(video: Path) -> Path:
    """The copy that is kept while a video is recorded. An MP4 cannot be read until it is complete, and an AVI can."""
    return video.with_suffix(".unfinished.avi")


def readable(video: Path) -> Path:
    """The video, or its spare if the recorder was killed."""
    return spare_of(video) if spare_of(video).exists() else video


def _rows(path: Path, most_fields: int = 0) -> Iterator[tuple[str, list[str]]]:
    """Each line's place and fields, without comments, empty lines and a header."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as that") from None
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not re.match(r"#|(t|time|timestamp)\b", line, re.IGNORECASE):
            yield f"{path}, line {number}", re.split(r"\s*[,;]\s*|\s+", line, maxsplit=max(most_fields - 1, 0))


def _numbers(place: str, fields: list[str], count: int, form: str) -> Array:
    try:
        if len(values := np.array(fields, float)) == count and np.isfinite(values).all():
            return values
    except ValueError:
        pass
    raise InputError(f"{place}: expected `{form}`, with finite numbers and a point for decimals")


def _check_times(path: Path, times_s: Array, duration_s: float) -> None:
    if not len(times_s):
        raise InputError(f"{path} lists nothing; fill it or remove it")
    if duration_s and times_s.min() > duration_s + _LONGEST_GAP_S:
        raise InputError(
            f"{path} begins at {times_s.min():.1f} s, after the video's end at {duration_s:.1f} s: "
            "its times must count from the video's start"
        )


class Trajectory:
    """Camera-to-world poses in the TUM format."""

    def __init__(self, path: Path, duration_s: float) -> None:
        rows = []
        for place, fields in _rows(path):
            rows.append(_numbers(place, fields, 8, "t tx ty tz qx qy qz qw"))
            if abs(np.linalg.norm(rows[-1][4:]) - 1) > 0.05:
                raise InputError(f"{place}: qx qy qz qw is not a unit quaternion")
        self._rows = np.array(sorted(rows, key=lambda row: row[0])).reshape(-1, 8)
        _check_times(path, self._rows[:, 0], duration_s)

    def world_name(self, video: Path) -> str:
        """One for each recording, wherever its folder is copied."""
        with video.open("rb") as file:
            return "recording-" + hashlib.sha256(self._rows.tobytes() + file.read(1 << 20)).hexdigest()[:10]

    def at(self, time_s: float, frame_s: float) -> Array | None:
        """Interpolated between close poses; otherwise one within half a frame, if there is one."""
        after = int(np.searchsorted(self._rows[:, 0], time_s))
        first, second = self._rows[max(after - 1, 0)], self._rows[min(after, len(self._rows) - 1)]
        if 0 < second[0] - first[0] <= _LONGEST_GAP_S:
            share = (time_s - first[0]) / (second[0] - first[0])
            same_side = np.r_[second[:4], second[4:] * np.copysign(1, first[4:] @ second[4:])]
            row = first + share * (same_side - first)
        else:
            row = min(first, second, key=lambda each: abs(each[0] - time_s))
            if abs(row[0] - time_s) > frame_s / 2:
                return None
        return from_tum(row[1:])


class DepthImages:
    def __init__(self, path: Path, duration_s: float) -> None:
        times, self._files = [], []
        for place, fields in _rows(path, 2):
            times.append(_numbers(place, fields[:-1], 1, "t file")[0])
            self._files.append(path.parent / fields[1].strip('"').replace("\\", "/"))
            if not self._files[-1].is_file():
                raise InputError(f"{place}: {self._files[-1]} does not exist")
        self._times_s = np.array(times)
        _check_times(path, self._times_s, duration_s)

    def at(self, time_s: float, frame_s: float, size: tuple[int, int]) -> Array | None:
        """Millimetres at `size`, if a depth image lies within half a frame."""
        nearest = int(np.argmin(abs(self._times_s - time_s)))
        if abs(self._times_s[nearest] - time_s) > frame_s / 2:
            return None
        file = self._files[nearest]
        data = np.fromfile(file, np.uint8)
        depth = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if data.size else None
        if depth is None or depth.dtype != np.uint16 or depth.ndim != 2:
            raise InputError(f"{file} is not a 16-bit grey PNG of millimetres")
        height, width = depth.shape
        if abs(height * size[0] / width - size[1]) > size[0] / width:
            raise InputError(f"{file} is {width}x{height}, so it cannot be aligned with a {size[0]}x{size[1]} video")
        return cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
