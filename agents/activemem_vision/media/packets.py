"""Learns from a video's packets, without decoding them, what OpenCV does not tell."""

import io
import re
import struct
from typing import NamedTuple

import cv2

from activemem_vision.geometry import Size

_PARAMETERS = re.compile(
    rb"\0\0\x01(?:[\x27\x47\x67]|\x42\x01|\xb3).+?\0\0\x01|^.I\x83B.{5}|(?<=^...)\x9d\x01\*.{4}", re.S
)
"""What holds the picture's size in a key frame of H.264, H.265, MPEG-2, VP9 or VP8."""
_HEAD_BYTES = 4096
_MOST_DAMAGED = 1000
"""Packets in a row. OpenCV fails on each as it does at the file's end."""


class Packets(NamedTuple):
    frame_count: int
    sizes: list[Size]
    """Those that its pictures have before OpenCV scales them, as far as they could be found."""


def survey(packets: cv2.VideoCapture) -> Packets:
    """From a capture in raw mode."""
    count, sizes = 0, {}
    while any(packets.grab() for _ in range(_MOST_DAMAGED)):
        count += 1
        if packets.get(cv2.CAP_PROP_LRF_HAS_KEY_FRAME):
            data = packets.retrieve()[1].tobytes()
            if (found := _PARAMETERS.search(data, 0, _HEAD_BYTES)) and found[0] not in sizes:
                sizes[found[0]] = _size_of(data)
    return Packets(count, [size for size in dict.fromkeys(sizes.values()) if min(size) > 0])


def _size_of(key_frame: bytes) -> Size:
    if not key_frame.startswith(b"\0\0"):  # VP8 and VP9 cannot be read without a container, of which IVF is the least
        codec = b"VP90" if key_frame[1:4] == b"I\x83B" else b"VP80"
        key_frame = struct.pack("<4s2xH4s4xII8xI8x", b"DKIF", 32, codec, 30, 1, len(key_frame)) + key_frame
    with io.BytesIO(key_frame) as file:  # OpenCV aborts the process if it is the last to hold this
        capture = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
        size = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        capture.release()
    return size
