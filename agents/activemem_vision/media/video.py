"""Reads a video from start to end. Frames are never sought, as seeking is inexact in many containers.

Frames are upright, in sRGB, and of the first one's size unless their shape is another.
"""

import itertools
import logging
import os
import re
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np
from PIL import Image

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array
from activemem_vision.media.containers import check_one_video
from activemem_vision.media.packets import MOST_DAMAGED, Shapes, count_packets
from activemem_vision.media.paths import check_exists, name_for_ffmpeg

_log = logging.getLogger("activemem.camera")
USUAL_FPS = 30.0
_COMPLETE_SHARE = 0.9
"""Of the frames that a file lists. It counts as damaged when it gives fewer."""
_MOST_COUNTED_BYTES = 256 << 20
_BT2020_RGB_FROM_BT601_BGR = np.array([[-0.006, -0.03, 1.036], [0.078, 0.881, 0.041], [1.055, -0.036, -0.018]])
"""An OpenCV that does not tone-map also takes all video for BT.601."""


def silence_decoders(*, always: bool = False) -> None:
    """Turn FFmpeg's and OpenCV's own messages off: unless the user asked for them, or `always`, as they quote a URL."""
    if always or "OPENCV_FFMPEG_LOGLEVEL" not in os.environ:
        os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
    if always or "OPENCV_LOG_LEVEL" not in os.environ:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    # Or OpenCV would give up on the last frames after 4096 packets of sound.
    os.environ.setdefault("OPENCV_FFMPEG_READ_ATTEMPTS", str(1 << 30))


def check_has_ffmpeg() -> None:
    if not cv2.videoio_registry.hasBackend(cv2.CAP_FFMPEG):
        raise InputError("videos need an OpenCV that is built with FFmpeg. For an Intel Mac, that takes macOS 15")


@cache
def _opencv_tone_maps() -> bool:
    """It does with FFmpeg 8 and later, which the one for macOS 13 and 14 lacks."""
    return not re.search(r"swscale: +YES \([1-8]\.", cv2.getBuildInformation())


class VideoFrame(NamedTuple):
    number: int
    """From 0."""
    time_s: float
    """From the first frame, and always rising."""
    image: Array
    """BGR, turned upright."""


def fps_of(capture: cv2.VideoCapture) -> float:
    """The mean, where the rate varies."""
    fps = capture.get(cv2.CAP_PROP_FPS)
    return fps if 0 < fps < 1000 else USUAL_FPS


def frames_of(capture: cv2.VideoCapture, first: Array, most_skipped: int = 0) -> Iterator[VideoFrame]:
    """From a capture that has just given its `first` picture, with the video's own time stamps."""
    start_ms, frame_s = capture.get(cv2.CAP_PROP_POS_MSEC), 1 / fps_of(capture)
    frame = VideoFrame(0, 0.0, first)
    while True:
        yield frame
        image, skipped = _next_picture(capture, most_skipped)
        if image is None:
            return
        if skipped:
            _log.warning("The video is damaged %.1f s in; what cannot be decoded there is left out.", frame.time_s)
        stamped_s = (capture.get(cv2.CAP_PROP_POS_MSEC) - start_ms) / 1000
        if stamped_s <= frame.time_s:  # no stamps, or a clock that starts again where recordings were joined
            start_ms, stamped_s = start_ms - 1000 * (frame.time_s + frame_s - stamped_s), frame.time_s + frame_s
        frame = VideoFrame(frame.number + 1, stamped_s, image)


def _next_picture(capture: cv2.VideoCapture, most_skipped: int) -> tuple[Array | None, int]:
    for skipped in range(most_skipped + 1):
        found, image = capture.read()
        if found:
            return image, skipped
    return None, 0


def falls_short(last: VideoFrame, fps: float, frame_count: int) -> bool:
    """An AVI also counts the frames for which a picture stands still."""
    return max(last.number, last.time_s * fps) + 2 < _COMPLETE_SHARE * frame_count


class Video:
    """`with Video(path) as video: for number, time_s, image in video: ...`, once.

    A file that cannot be read raises `InputError` at once; one that is cut short, after its last good frame.
    """

    def __init__(self, path: str | Path, name: str = "") -> None:
        """Messages call it by its path, or by `name`."""
        self.path, self._name = Path(path), name or str(path)
        check_exists(self.path)
        if self.path.is_dir():
            raise InputError(f"{self.path} is a folder; name a video file")
        if not os.access(self.path, os.R_OK):
            raise InputError(f"{self.path} cannot be read: permission denied")
        self._container = check_one_video(self.path, self._name)
        check_has_ffmpeg()
        silence_decoders()
        self._capture, self._raw = self._open(), cv2.VideoCapture()
        first, _ = _next_picture(self._capture, MOST_DAMAGED)
        # FFmpeg would also play a text file, as terminal art, and text can begin as a picture does.
        if first is None or self._capture.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"ansi"):
            self.close()
            raise InputError(f"{self._name} is not a video that can be read: it is damaged, or another kind of file")
        self._first = first
        self.height, self.width = (int(side) for side in first.shape[:2])
        self.fps = fps_of(self._capture)
        self._stated = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        if self._container.readable_bytes:  # how many followed is not known
            self._stated = 0
        elif self._container.shown_s:
            self._stated = min(self._stated, round(self._container.shown_s * self.fps))

    def _open(self, *parameters: int) -> cv2.VideoCapture:
        with name_for_ffmpeg(self.path) as name:
            end = self._container.readable_bytes
            return cv2.VideoCapture(f"subfile,,start,0,end,{end},,:{name}" if end else name, cv2.CAP_FFMPEG, parameters)

    def _open_raw(self) -> cv2.VideoCapture:
        """It gives packets. A pipe can be read only once, so it gives none."""
        return self._open(cv2.CAP_PROP_FORMAT, -1) if self.path.is_file() else cv2.VideoCapture()

    @cached_property
    def frame_count(self) -> int:
        """Counted without decoding; of a large file, as its container states or estimates it. 0 if unknown."""
        if self._container.is_cut or not self.path.is_file() or self.path.stat().st_size > _MOST_COUNTED_BYTES:
            return self._stated
        counted = count_packets(self._open_raw())  # which includes what was trimmed off
        return min(counted, self._stated or counted) if self._container.counts_frames else counted

    def __iter__(self) -> Iterator[VideoFrame]:
        self._raw = self._open_raw()
        shapes, hdr = Shapes(self._raw), None if _opencv_tone_maps() else self._container.hdr
        for frame in frames_of(self._capture, self._first, MOST_DAMAGED):
            image = shapes.restored(frame.image, self._capture)
            if hdr:
                signal = Image.fromarray(cv2.transform(image, _BT2020_RGB_FROM_BT601_BGR))
                image = cv2.cvtColor(np.asarray(hdr.to_srgb(signal)), cv2.COLOR_RGB2BGR)
            yield frame._replace(image=image)
        lost_frames = self._container.is_cut and not 0 < self._stated <= frame.number + 1
        if lost_frames or (self._container.counts_frames and falls_short(frame, self.fps, self._stated)):
            count = f"{frame.number + 1} of its {self._stated}" if self._stated else f"its first {frame.number + 1}"
            raise InputError(f"{self._name} is damaged or cut short: only {count} frames can be read")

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
        self._raw.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
