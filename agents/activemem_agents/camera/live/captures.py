"""Opens a webcam or a stream with OpenCV. What must be closed goes on the `stack`."""

import io
import logging
import os
import re
import sys
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import cv2

from activemem_agents.camera.address import Address
from activemem_agents.camera.live.certificates import ffmpeg_options
from activemem_schemas.errors import InputError
from activemem_schemas.names import printable
from activemem_vision.geometry import Size
from activemem_vision.media.packets import is_self_contained, sized_packets
from activemem_vision.media.video import VideoFrame, check_has_ffmpeg, falls_short, fps_of, frames_of

_log = logging.getLogger("activemem.camera")
TIMEOUT_S = 10
_TIMEOUTS = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, TIMEOUT_S * 1000, cv2.CAP_PROP_READ_TIMEOUT_MSEC, TIMEOUT_S * 1000]
_SECONDS_TO_ALLOW = 30
_OPTIONS = "OPENCV_FFMPEG_CAPTURE_OPTIONS"
_AT_ONCE = {"fpsprobesize": "0", "max_ts_probe": "0"}
"""Without these, FFmpeg waits for 50 frames, to learn their rate."""
_setting_options = threading.Lock()


class Connection(NamedTuple):
    frames: Iterator[VideoFrame]
    """They end, or raise `InputError`, when the source is lost."""
    fps: float
    frame_count: int = 0
    """0 for what is live."""


def open_webcam(address: Address, stack: ExitStack, size: Size | None, *, is_first: bool) -> Connection:
    # With these transforms, Windows' Media Foundation takes up to minutes to open some webcams.
    os.environ.setdefault("OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS", "0")
    target = address.target if isinstance(address.target, int) else printable(address.target)
    capture = cv2.VideoCapture(target)
    if is_first and sys.platform == "darwin" and not capture.isOpened():
        # OpenCV has macOS ask the user, and fails without waiting for the answer.
        _log.warning("Waiting for %s. If macOS asks, allow this program to use the camera.", address.shown)
        for _ in range(_SECONDS_TO_ALLOW):
            time.sleep(1)
            if capture.open(target):
                break
    if size:
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
    return _connection_of(capture, address, stack)


def open_by_ffmpeg(address: Address, stack: ExitStack) -> Connection:
    check_has_ffmpeg()
    # FFmpeg would hand the pictures and the password to the proxy that the environment names for the internet.
    hosts = [*os.environ.get("no_proxy", "").split(","), address.host.strip("[]") or "*"]
    os.environ["no_proxy"] = ",".join(dict.fromkeys(filter(None, hosts)))
    with _opening_with(ffmpeg_options(address)):
        capture = cv2.VideoCapture(str(address.target), cv2.CAP_FFMPEG, _TIMEOUTS)
    if (count := int(capture.get(cv2.CAP_PROP_FRAME_COUNT))) <= 0:
        return _live(capture, address, stack)
    connection = _connection_of(capture, address, stack)
    return Connection(_whole(connection, count, address), connection.fps, count)


def open_chunks(chunks: Iterator[bytes], address: Address, stack: ExitStack) -> Connection:
    """A stream's bytes, as they come."""
    check_has_ffmpeg()
    return _live(_capture_of(chunks, stack), address, stack)


@contextmanager
def _opening_with(options: dict[str, str]) -> Iterator[None]:
    """OpenCV takes FFmpeg's options from the environment alone."""
    ours = [f"{name};{re.sub(r'([^a-zA-Z0-9])', _escaped, value)}" for name, value in options.items()]
    with _setting_options:
        users = os.environ.get(_OPTIONS, "")
        os.environ[_OPTIONS] = "|".join(filter(None, [users, *ours]))
        try:
            yield
        finally:
            os.environ[_OPTIONS] = users


def _escaped(character: re.Match[str]) -> str:
    return "\\" + character[0]


def _live(capture: cv2.VideoCapture, address: Address, stack: ExitStack) -> Connection:
    """A decoder stretches all to its first picture's size, so the packets of each size go to a new one."""
    if not (is_self_contained(capture) and capture.set(cv2.CAP_PROP_FORMAT, -1)):
        return _connection_of(capture, address, stack)

    def frames() -> Generator[VideoFrame]:
        for _, packets in groupby(sized_packets(capture), itemgetter(0)):
            chunks = map(itemgetter(1), packets)
            with ExitStack() as run:
                with _opening_with(_AT_ONCE):
                    decoder = _capture_of(chunks, run)
                run.callback(decoder.release)
                if (first := decoder.read()[1]) is not None:
                    yield from frames_of(decoder, first)
            if next(chunks, None):  # the decoder failed before they ended
                return

    stack.callback(capture.release)
    return Connection(stack.enter_context(closing(frames())), _rate_of(capture))


def _connection_of(capture: cv2.VideoCapture, address: Address, stack: ExitStack) -> Connection:
    stack.callback(capture.release)
    found, first = capture.read()
    if not found:
        raise address.gives_no_picture()
    return Connection(frames_of(capture, first), _rate_of(capture))


def _rate_of(capture: cv2.VideoCapture) -> float:
    return min(max(fps_of(capture), 1), 240)


def _whole(connection: Connection, frame_count: int, address: Address) -> Iterator[VideoFrame]:
    for frame in connection.frames:
        yield frame
    if falls_short(frame, connection.fps, frame_count):
        raise InputError(f"{address.shown} broke off after {frame.number + 1} of its {frame_count} frames")


def _capture_of(chunks: Iterator[bytes], stack: ExitStack) -> cv2.VideoCapture:
    body = stack.enter_context(_Body(chunks))  # OpenCV aborts the process if it is the last to hold this
    return cv2.VideoCapture(body, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload, no-any-return]


class _Body(io.BufferedIOBase):
    """For OpenCV to read. It must not raise."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, b""

    def read(self, size: int | None = -1) -> bytes:
        with suppress(InputError):
            self._rest = self._rest or next(self._chunks, b"")
        data, self._rest = self._rest[:size], self._rest[size:]
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        return -1
