"""Makes the bags of RealSense's own SDK look like those of ROS.

They name no frames, hold each stream's place in a topic of its own, and state the unit of depth as an option.
"""

import re
import struct
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from rosbags.rosbag1 import Reader
from rosbags.typesys.store import Typestore

_STREAM = re.compile(r"/(device_\d+)/sensor_\d+/([A-Z]\w*_\d+)/(?:tf/(\d+)|image/data|imu/data|info/camera_info)")
_UNITS = re.compile(r"/device_\d+/sensor_\d+/option/Depth.Units/value")
_FILE_VERSION = re.compile("/file_version")
_CONJUGATE_FROM = 4
"""Since May 2019, three months into this version, the SDK's `rot2quat` takes its matrices by rows, not columns."""
_VERSION_1 = b"\x01\0\0\0" + b"1"
"""In the place of a header's frame, 12 bytes in. Such an image ends with 4 bytes more than ROS's."""


class RealSense:
    def __init__(self, reader: Reader, types: Typestore) -> None:
        self._types = types
        self._unit_m = _number(reader, _UNITS, "<f") or 0.001
        self._is_conjugate = _number(reader, _FILE_VERSION, "<I") >= _CONJUGATE_FROM

    @staticmethod
    def wrote(topic: str) -> bool:
        return bool(_STREAM.fullmatch(topic))

    @staticmethod
    def is_transform(topic: str) -> bool:
        return bool((stream := _STREAM.fullmatch(topic)) and stream[3])

    def parse(self, topic: str, kind: str, data: bytes) -> Any:
        stream = _STREAM.fullmatch(topic)
        assert stream
        frame, is_image = f"{stream[1]}/{stream[2]}_optical", topic.endswith("/image/data")
        is_longer = is_image and data.startswith(_VERSION_1, 12)
        body: Any = self._types.deserialize_ros1(memoryview(data)[: -4 if is_longer else None], kind)
        if stream[3]:  # it takes points from a reference to the stream
            body.rotation.w *= -1 if self._is_conjugate else 1
            header = SimpleNamespace(frame_id=frame)
            link = SimpleNamespace(header=header, child_frame_id=f"{stream[1]}/reference_{stream[3]}", transform=body)
            return SimpleNamespace(transforms=[link])
        body.header.frame_id = frame
        if is_image and stream[2].startswith("Depth") and abs(self._unit_m - 0.001) > 1e-9:
            metres = (body.data.view("<u2") * self._unit_m).astype("<f4")
            return replace(body, encoding="32FC1", step=2 * body.step, data=metres.view(np.uint8))
        return body


def _number(reader: Reader, topic: re.Pattern[str], form: str) -> float:
    """The first on such a topic, or 0."""
    found = [each for each in reader.connections if topic.fullmatch(each.topic) and each.msgcount]
    return float(struct.unpack(form, next(reader.messages(found))[2])[0]) if found else 0
