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
_VERSION_1 = b"\x01\0\0\0" + b"1"
"""In the place of a header's frame, 12 bytes in. Such an image ends with 4 bytes more than ROS's."""


class RealSense:
    def __init__(self, reader: Reader, types: Typestore) -> None:
        self._types = types
        units = [each for each in reader.connections if _UNITS.fullmatch(each.topic) and each.msgcount]
        self._unit_m: float = struct.unpack("<f", next(reader.messages(units))[2])[0] if units else 0.001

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
            header = SimpleNamespace(frame_id=frame)
            link = SimpleNamespace(header=header, child_frame_id=f"{stream[1]}/reference_{stream[3]}", transform=body)
            return SimpleNamespace(transforms=[link])
        body.header.frame_id = frame
        if is_image and stream[2].startswith("Depth") and abs(self._unit_m - 0.001) > 1e-9:
            metres = (body.data.view("<u2") * self._unit_m).astype("<f4")
            return replace(body, encoding="32FC1", step=2 * body.step, data=metres.view(np.uint8))
        return body
