"""Opens a webcam or a stream with OpenCV. What must be closed goes on the `stack`."""

import logging
import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

import cv2

from activemem_agents.camera.address import Address
from activemem_agents.camera.live.certificates import ffmpeg_options
from activemem_schemas.errors import InputError
from activemem_schemas.names import printable
from activemem_vision.geometry import Size
from activemem_vision.media.video import VideoFrame, falls_short, fps_of, frames_of

_log = logging.getLogger("activemem.camera")
TIMEOUT_S = 10
_TIMEOUTS = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, TIMEOUT_S * 1000, cv2.CAP_PROP_READ_TIMEOUT_MSEC, TIMEOUT_S * 1000]
_SECONDS_TO_ALLOW = 30
_OPTIONS = "OPENCV_FFMPEG_CAPTURE_OPTIONS"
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
    return connection_of(capture, address, stack)


def open_by_ffmpeg(address: Address, stack: ExitStack) -> Connection:
    # FFmpeg would hand the pictures and the password to the proxy that the environment names for the internet.
    hosts = [*os.environ.get("no_proxy", "").split(","), address.host.strip("[]") or "*"]
    os.environ["no_proxy"] = ",".join(dict.fromkeys(filter(None, hosts)))
    options = [
        f"{name};{re.sub(r'([^a-zA-Z0-9])', _escaped, value)}" for name, value in ffmpeg_options(address).items()
    ]
    with _setting_options:  # OpenCV takes them from nowhere else
        users = os.environ.get(_OPTIONS, "")
        os.environ[_OPTIONS] = "|".join(filter(None, [users, *options]))
        try:
            capture = cv2.VideoCapture(str(address.target), cv2.CAP_FFMPEG, _TIMEOUTS)
        finally:
            os.environ[_OPTIONS] = users
    connection = connection_of(capture, address, stack)
    if (count := int(capture.get(cv2.CAP_PROP_FRAME_COUNT))) <= 0:
        return connection
    return Connection(_whole(connection, count, address), connection.fps, count)


def _escaped(character: re.Match[str]) -> str:
    return "\\" + character[0]


def connection_of(capture: cv2.VideoCapture, address: Address, stack: ExitStack) -> Connection:
    stack.callback(capture.release)
    found, first = capture.read()
    if not found:
        raise address.gives_no_picture()
    return Connection(frames_of(capture, first), min(max(fps_of(capture), 1), 240))


def _whole(connection: Connection, frame_count: int, address: Address) -> Iterator[VideoFrame]:
    for frame in connection.frames:
        yield frame
    if falls_short(frame, connection.fps, frame_count):
        raise InputError(f"{address.shown} broke off after {frame.number + 1} of its {frame_count} frames")
