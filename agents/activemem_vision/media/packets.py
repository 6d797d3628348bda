"""Learns a video's sizes from its packets, since OpenCV stretches all its pictures to the first one's."""

import io
import re
import struct
from collections import deque
from collections.abc import Iterator
from itertools import islice

import cv2

from activemem_vision.geometry import Array, Size
from activemem_vision.media.pixels import resized

_PARAMETERS = re.compile(
    rb"""\0\0\x01(?:[\x27\x47\x67]|\x42\x01|\xb3|\x20).+?\0\0\x01  # H.264, H.265, MPEG-2, MPEG-4
    | ^.I\x83B.{5} | (?<=^...)\x9d\x01\*.{4}                     # VP9, VP8
    | ^(?:\x12\0)?\x0a.{12}                                      # AV1
    | \xff\xc0\0\x11\x08.{4}                                     # JPEG
    """,
    re.DOTALL | re.VERBOSE,
)
"""What holds the picture's size in a key frame."""
_HEAD_BYTES = 4096
_FIELDS = re.compile(rb"\xff\xd8\xff\xe0..AVI1[\1\2]", re.DOTALL)
"""A JPEG that is half of an interlaced picture."""
_DELIMITERS = {b"h264": b"\0\0\0\1\x09\xf0", b"hevc": b"\0\0\0\1\x46\x01\x50"}
"""They end a picture. Without one, the decoder would wait for the next."""
_SAME_SHAPE = 1.01
_KEYS_AHEAD = 8
"""So many key frames in a row may be lost or trimmed off."""
_LONGEST_WAIT = 300
"""Packets before a stream's first key frame. Some streams mark none."""
MOST_DAMAGED = 1000
"""Packets in a row of a file. OpenCV fails on each as it does at the file's end."""


def count_packets(raw: cv2.VideoCapture) -> int:
    """All functions here that take `raw` read a capture in raw mode."""
    return sum(1 for _ in _steps(raw))


class Shapes:
    """Reads a file's key frames ahead of its decoder, to give the decoded pictures their own shape back."""

    def __init__(self, raw: cv2.VideoCapture) -> None:
        sizes = _Sizes(raw)
        self._keys = (
            (raw.get(cv2.CAP_PROP_POS_MSEC), sizes.of(_data_of(raw)))
            for _ in _steps(raw)
            if raw.get(cv2.CAP_PROP_LRF_HAS_KEY_FRAME)
        )
        self._ahead: deque[tuple[float, Size]] = deque()
        self._size: Size | None = None
        self._lead_ms: list[float] = []
        """Of packets' stamps over pictures', once it is known. It is not 0 in AVI, or in a trimmed MP4."""

    def restored(self, image: Array, decoder: cv2.VideoCapture) -> Array:
        """Of the picture that the decoder has just given."""
        if self._size is None:
            _, self._size = next(self._keys, (0, (0, 0)))
        elif decoder.get(cv2.CAP_PROP_FRAME_TYPE) == ord("I"):
            for _ in range(self._keys_until(decoder.get(cv2.CAP_PROP_POS_MSEC))):
                _, self._size = self._ahead.popleft()
        width, height = self._size[::-1] if decoder.get(cv2.CAP_PROP_ORIENTATION_META) % 180 else self._size
        if not height or 1 / _SAME_SHAPE < (width / height) / (image.shape[1] / image.shape[0]) < _SAME_SHAPE:
            return image
        return resized(image, (width, height), cv2.INTER_LINEAR)

    def _keys_until(self, stamp_ms: float) -> int:
        """0 if that picture is no key frame. They are matched in order, as stamps repeat in joined recordings."""
        self._ahead.extend(islice(self._keys, _KEYS_AHEAD - len(self._ahead)))
        leads_ms = [key_ms - stamp_ms for key_ms, _ in self._ahead]
        self._lead_ms = self._lead_ms or leads_ms[:1]
        known_ms = (0, *self._lead_ms)
        return next((n for n, lead in enumerate(leads_ms, 1) if any(abs(lead - each) < 1 for each in known_ms)), 0)


def is_self_contained(capture: cv2.VideoCapture) -> bool:
    """Whether its packets can be decoded without their container, as H.264 and H.265 in RTSP and MPEG-TS can."""
    return (
        _codec_of(capture) in _DELIMITERS
        and _parameters_apart(capture)[:1] in (b"", b"\0")
        and not capture.get(cv2.CAP_PROP_ORIENTATION_META)
    )


def sized_packets(raw: cv2.VideoCapture) -> Iterator[tuple[Size, bytes]]:
    """Of a self-contained stream, from its first key frame on, each with its picture's size."""
    sizes, apart, end = _Sizes(raw), _parameters_apart(raw), _DELIMITERS[_codec_of(raw)]
    size, passed = None, 0
    while raw.grab():
        data = _data_of(raw) + end
        if raw.get(cv2.CAP_PROP_LRF_HAS_KEY_FRAME) or passed == _LONGEST_WAIT:
            if size is None and not _PARAMETERS.search(data, 0, _HEAD_BYTES):
                data = apart + data
            size, passed = sizes.of(data), 0
        if size:
            yield size, data
        else:
            passed += 1


class _Sizes:
    """Of one video's key frames, in their order. A frame is decoded only if its parameters are new."""

    def __init__(self, raw: cv2.VideoCapture) -> None:
        self._codec, self._parameters, self._size = _codec_of(raw), b"", (0, 0)

    def of(self, key_frame: bytes) -> Size:
        """0 by 0 until it is known."""
        found = _PARAMETERS.search(key_frame, 0, _HEAD_BYTES)
        if not found or found[0] == self._parameters or _FIELDS.match(key_frame):
            return self._size
        if self._codec not in _DELIMITERS:  # the others need a container, of which IVF is the least
            key_frame = struct.pack("<4s2xH4s4xII8xI8x", b"DKIF", 32, self._codec, 30, 1, len(key_frame)) + key_frame
        with io.BytesIO(key_frame) as file:  # OpenCV aborts the process if it is the last to hold this
            capture = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
            size = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
            capture.release()
        if min(size) > 0:
            self._parameters, self._size = found[0], size
        return self._size


def _steps(raw: cv2.VideoCapture) -> Iterator[None]:
    while any(raw.grab() for _ in range(MOST_DAMAGED)):
        yield


def _data_of(raw: cv2.VideoCapture, index: int = 0) -> bytes:
    found, data = raw.retrieve(flag=index)
    return data.tobytes() if found and data is not None else b""


def _parameters_apart(capture: cv2.VideoCapture) -> bytes:
    return _data_of(capture, int(capture.get(cv2.CAP_PROP_CODEC_EXTRADATA_INDEX)))


def _codec_of(capture: cv2.VideoCapture) -> bytes:
    return (int(capture.get(cv2.CAP_PROP_FOURCC)) % 2**32).to_bytes(4, "little")
