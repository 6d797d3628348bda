"""Webcams and network streams, which do not wait for their reader."""

import logging
import os
import re
import threading
import time
from collections.abc import Iterator

import cv2

from activemem_agents.camera.address import EXPOSED, Address
from activemem_schemas.errors import InputError
from activemem_vision.media.video import USUAL_FPS, VideoFrame, silence_decoders

_log = logging.getLogger("activemem.camera")
_TIMEOUT_MS = 10_000
_LONGEST_PAUSE_S = 8.0
_NOT_A_VIDEO = re.compile(r"[^?#]*//[^?#]*/[^?#]*\.(mcap|bag|db3|tar|zip|pdf)($|[?#])", re.IGNORECASE)
"""A URL's contents cannot be looked at first, as a camera may serve one viewer only."""


def _bypass_proxy(host: str) -> None:
    """FFmpeg would hand the pictures and the password to the proxy that the environment names for the internet."""
    os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), host.strip("[]") or "*"]))


class LiveFeed:
    """Reads on a thread and keeps only the newest picture. Once it has worked, it reconnects for ever."""

    def __init__(self, address: Address, size: tuple[int, int] | None = None) -> None:
        """A webcam is asked for `size`, which it may not have."""
        self._address, self._size = address, size
        if ending := _NOT_A_VIDEO.match(str(address.target)):
            raise InputError(f"{address.shown} is a .{ending[1]} file, not a video")
        silence_decoders(always=address.is_url)
        if address.is_url:
            _bypass_proxy(address.host)
        self._capture = self._connect()
        found, image = self._capture.read()
        if not found:
            self._capture.release()
            advice = "the address and password" if address.is_url else "that it is connected, allowed and not in use"
            raise InputError(f"{address.shown} gives no picture: check {advice}")
        if address.exposed:
            _log.warning(EXPOSED)
        self.height, self.width = (int(side) for side in image.shape[:2])
        self._size = (self.width, self.height)
        fps = self._capture.get(cv2.CAP_PROP_FPS)
        self.fps = fps if 1 <= fps <= 240 else USUAL_FPS
        self.frame_count = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0) if address.is_url else 0
        """Above 0 for a URL that names a file, which is played once and loses no frame."""
        self._newest = VideoFrame(0, time.monotonic(), image)
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)
        if not self.frame_count:
            self._reader.start()

    def _connect(self) -> cv2.VideoCapture:
        if self._address.is_url:
            timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, _TIMEOUT_MS]
            return cv2.VideoCapture(str(self._address.target), cv2.CAP_FFMPEG, timeouts)
        capture = cv2.VideoCapture(self._address.target)
        if self._size:
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, self._size[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self._size[1])
        return capture

    def _read(self) -> None:
        pause_s = 0.0
        while not self._closing.is_set():
            found, image = self._capture.read()
            if found:
                if pause_s:
                    _log.warning("%s is back", self._address.shown)
                pause_s = 0
                with self._changed:
                    self._newest = VideoFrame(self._newest.number + 1, time.monotonic(), image)
                    self._changed.notify_all()
                continue
            if not pause_s:
                _log.warning("lost %s; trying again until it is back", self._address.shown)
            self._capture.release()
            pause_s = min(2 * pause_s or 0.25, _LONGEST_PAUSE_S)
            if not self._closing.wait(pause_s):
                self._capture = self._connect()
        self._capture.release()

    def __iter__(self) -> Iterator[VideoFrame]:
        """A live frame's time is `time.monotonic()` when it arrived."""
        if self.frame_count:
            yield from self._whole_file()
            return
        given = -1
        while True:
            with self._changed:
                while self._newest.number == given:
                    self._changed.wait(1)  # without a time-out, Windows would not let Ctrl-C through
                frame = self._newest
            given = frame.number
            yield frame

    def _whole_file(self) -> Iterator[VideoFrame]:
        number, found, image = 0, True, self._newest.image
        while found:
            yield VideoFrame(number, number / self.fps, image)
            number += 1
            found, image = self._capture.read()
        if number + 2 < 0.9 * self.frame_count:
            raise InputError(f"{self._address.shown} broke off after {number} of its {self.frame_count} frames")

    def close(self) -> None:
        self._closing.set()
        if self.frame_count:
            self._capture.release()
        else:
            self._reader.join()  # OpenCV aborts the process if Python ends while a thread is inside it
