"""Keeps a live source's newest picture, and opens the source again when it is lost."""

import itertools
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from activemem_agents.camera.address import EXPOSED, Address
from activemem_agents.camera.live.captures import Connection, open_by_ffmpeg, open_webcam
from activemem_agents.camera.live.web import open_on_web
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Size
from activemem_vision.media.video import VideoFrame, silence_decoders

_log = logging.getLogger("activemem.camera")
_LONGEST_PAUSE_S = 8.0


class LiveFeed:
    """Reads on a thread and keeps only the newest picture. Once it has worked, it reconnects for ever."""

    def __init__(self, address: Address, size: Size | None = None) -> None:
        """A webcam is asked for `size`, which it may not have."""
        self._address, self._size = address, size
        silence_decoders(always=address.is_url)
        with ExitStack() as stack:
            connection = self._connect(stack, is_first=True)
            first = next(connection.frames, None)
            if first is None:
                raise address.gives_no_picture()
            self._stack = stack.pop_all()
        if address.exposed:
            _log.warning(EXPOSED)
        self.height, self.width = (int(side) for side in first.image.shape[:2])
        self._size = (self.width, self.height)
        self.fps, self.frame_count = connection.fps, connection.frame_count
        """The count is above 0 for a URL that names a file, which is played once and loses no frame."""
        self._frames: Iterator[VideoFrame] = connection.frames
        self._newest = first if self.frame_count else first._replace(time_s=time.monotonic())
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)
        if not self.frame_count:
            self._reader.start()

    def _connect(self, stack: ExitStack, *, is_first: bool = False) -> Connection:
        if not self._address.is_url:
            return open_webcam(self._address, stack, self._size, is_first=is_first)
        is_web = str(self._address.target).lower().startswith(("http:", "https:"))
        return (open_on_web if is_web else open_by_ffmpeg)(self._address, stack)

    def _read(self) -> None:
        pause_s = 0.0
        while not self._closing.wait(pause_s):
            with self._stack, suppress(InputError):
                for frame in self._connect(self._stack).frames if pause_s else self._frames:
                    if self._closing.is_set():
                        return
                    if pause_s:
                        _log.warning("%s is back", self._address.shown)
                    pause_s = 0
                    with self._changed:
                        self._newest = VideoFrame(self._newest.number + 1, time.monotonic(), frame.image)
                        self._changed.notify_all()
            if not pause_s:
                _log.warning("lost %s; trying again until it is back", self._address.shown)
            pause_s = min(2 * pause_s or 0.25, _LONGEST_PAUSE_S)

    def __iter__(self) -> Iterator[VideoFrame]:
        """A live frame's time is `time.monotonic()` when it arrived."""
        if self.frame_count:
            yield from itertools.chain([self._newest], self._frames)
            return
        given = -1
        while True:
            with self._changed:
                while self._newest.number == given:
                    self._changed.wait(1)  # without a time-out, Windows would not let Ctrl-C through
                frame = self._newest
            given = frame.number
            yield frame

    def close(self) -> None:
        self._closing.set()
        if not self.frame_count:
            self._reader.join()  # OpenCV aborts the process if Python ends while a thread is inside it
        self._stack.close()
