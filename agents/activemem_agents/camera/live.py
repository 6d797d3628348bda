"""Webcams and network streams, which do not wait for their reader."""

import hashlib
import logging
import re
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2

from activemem_agents.vision.video import USUAL_FPS, VideoFrame, silence_decoders
from activemem_schemas.errors import InputError

_log = logging.getLogger("activemem.camera")
_TIMEOUT_MS = 10_000
_LONGEST_PAUSE_S = 8.0
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_HOST = re.compile(r"[^/]+//(?:[^/?#]*@)?([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d+)?([/?#][^@]*)?")
"""Does not match where an `@` follows the host, as the supposed host may then be part of a password."""


@dataclass(frozen=True)
class Address:
    """Passwords turn up in a URL's user part, path and query, so `name` and `shown` hold no more than its host."""

    target: int | str = field(repr=False)
    name: str
    shown: str
    is_url: bool = False

    @classmethod
    def parse(cls, text: str) -> "Address | None":
        """None for what can only be a file or a folder."""
        text = text.strip()
        if re.fullmatch(r"[0-9]{1,3}|/dev/video\d+|/dev/v4l/.+", text):
            # Several laptops each have a webcam 0.
            name = f"{socket.gethostname().partition('.')[0]}-{text.rpartition('/')[2].removeprefix('video')}"
            return cls(int(text) if text.isdigit() else text, name, f"webcam {text}")
        if not _URL.match(text):
            return None
        parts = _HOST.fullmatch(text)
        host, port, rest = parts.groups("") if parts else ("", "", text.rpartition("@")[2])
        tag = hashlib.sha256((port + rest).encode(errors="replace")).hexdigest()[:4]
        return cls(text, f"{host or 'stream'}-{tag}", f"the stream at {host}{port}" if host else "the stream", True)


class LiveFeed:
    """Reads on a thread and keeps only the newest picture. Once it has worked, it reconnects for ever."""

    def __init__(self, address: Address, size: tuple[int, int] | None = None) -> None:
        """A webcam is asked for `size`, which it may not have."""
        self._address, self._size = address, size
        silence_decoders()
        self._capture = self._connect()
        found, image = self._capture.read()
        if not found:
            self._capture.release()
            advice = "the address and password" if address.is_url else "that it is connected, allowed and not in use"
            raise InputError(f"{address.shown} gives no picture: check {advice}")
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
