"""Reads a video file from start to end. Frames are never sought, as seeking is inexact in many containers."""

import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

import cv2

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array
from activemem_vision.media.containers import check_one_video
from activemem_vision.media.paths import check_exists

USUAL_FPS = 30.0
_COMPLETE_SHARE = 0.9
"""Containers only estimate their length, so a video counts as damaged when it ends well before that."""


def silence_decoders(*, always: bool = False) -> None:
    """Turn FFmpeg's and OpenCV's own messages off: unless the user asked for them, or `always`, as they quote a URL."""
    if always or "OPENCV_FFMPEG_LOGLEVEL" not in os.environ:
        os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
    if always or "OPENCV_LOG_LEVEL" not in os.environ:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


class VideoFrame(NamedTuple):
    number: int
    """From 0."""
    time_s: float
    """From the first frame, and always rising."""
    image: Array
    """BGR, turned upright."""


class Video:
    """`with Video(path) as video: for number, time_s, image in video: ...`, once.

    A file that cannot be read raises `InputError` at once; one that is cut short, after its last good frame.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        check_exists(self.path)
        if self.path.is_dir():
            raise InputError(f"{self.path} is a folder; name a video file")
        if not os.access(self.path, os.R_OK):
            raise InputError(f"{self.path} cannot be read: permission denied")
        check_one_video(self.path)
        silence_decoders()
        # FFmpeg would take the start of a relative name such as 12:30.mp4 for a protocol.
        self._capture = cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)
        found, self._first = self._capture.read()
        # FFmpeg would also play a text file, as terminal art, and text can begin as a picture does.
        if not found or self._capture.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"ansi"):
            self.close()
            raise InputError(f"{self.path} is not a video that can be read: it is damaged, or another kind of file")
        self.height, self.width = (int(side) for side in self._first.shape[:2])
        fps = self._capture.get(cv2.CAP_PROP_FPS)
        self.fps = fps if math.isfinite(fps) and 0 < fps < 1000 else USUAL_FPS
        self.frame_count = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        """As the container states or estimates it; 0 if unknown."""

    def __iter__(self) -> Iterator[VideoFrame]:
        start_ms = self._capture.get(cv2.CAP_PROP_POS_MSEC)
        frame = VideoFrame(0, 0.0, self._first)
        while True:
            yield frame
            found, image = self._capture.read()
            if not found:
                break
            stamped_s = (self._capture.get(cv2.CAP_PROP_POS_MSEC) - start_ms) / 1000
            time_s = stamped_s if stamped_s > frame.time_s else frame.time_s + 1 / self.fps
            frame = VideoFrame(frame.number + 1, time_s, image)
        if max(frame.number, frame.time_s * self.fps) + 2 < _COMPLETE_SHARE * self.frame_count:
            raise InputError(
                f"{self.path} is damaged or cut short: only {frame.number + 1} of its {self.frame_count} frames "
                "can be read"
            )

    def starting_at(self, number: int) -> Iterator[VideoFrame]:
        """The frames from that one on. Raises `InputError` at once if there is no such frame."""
        if number < 0:
            raise InputError(f"frames count from 0, so there is no frame {number}")
        frames = iter(self)
        for frame in frames:
            if frame.number == number:
                return itertools.chain([frame], frames)
        raise InputError(f"{self.path} has {frame.number + 1} frames, counted from 0; frame {number} is past its end")

    def close(self) -> None:
        self._capture.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
