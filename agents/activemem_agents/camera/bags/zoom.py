"""Follows a `CameraInfo` that changes, as a camera zooms, focuses or crops."""

import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import cv2
import numpy as np

from activemem_agents.camera.bags.calibrations import calibration_by
from activemem_agents.camera.bags.storage import Message, Topic
from activemem_agents.camera.bags.streams import Clock, Follower, Timed, stamp_s
from activemem_agents.camera.bags.topics import ImageTopic
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, Size, camera_matrix, mapped
from activemem_vision.geometry.calibration import Calibration

_log = logging.getLogger("activemem.camera")

_NEGLIGIBLE_PX = 1.0


class Zoom:
    """Scales and shifts pictures so that the first calibration holds for all, as a recording has only one."""

    def __init__(
        self, first: Calibration, camera: ImageTopic, info: Topic, messages: Iterator[Message], clock: Clock
    ) -> None:
        self._first, self._camera, self._info = first, camera, info
        self._messages = Follower(_timed(messages, clock))
        self._latest: Any = None
        self._numbers: object = None
        self._first_from_latest: Array | None = None
        self._has_warned = False

    def advance(self, time_s: float, size: Size) -> None:
        """To a picture of that time and size."""
        for timed in self._messages.until(time_s):
            self._latest = timed.message.body
        if self._latest and (numbers := (size, _numbers(self._latest))) != self._numbers:
            self._numbers = numbers
            with suppress(InputError):
                if latest := calibration_by(self._latest, self._info, self._camera, size):
                    self._first_from_latest = self._change(latest)

    def _change(self, latest: Calibration) -> Array | None:
        """None for the same view, at whatever resolution."""
        inverse = np.linalg.inv(camera_matrix(latest.left.intrinsics))
        with suppress(InputError):
            corners = np.array([(0, 0), latest.size], float)
            alike = camera_matrix(self._first.for_size(latest.size).left.intrinsics)
            if abs(mapped(alike @ inverse, corners) - corners).max() < _NEGLIGIBLE_PX:
                return None
        if not self._has_warned:
            self._has_warned = True
            _log.warning("%s changes, so the pictures are scaled to fit its first calibration", self._info.name)
        return np.asarray(camera_matrix(self._first.left.intrinsics) @ inverse)[:2]

    def undone(self, image: Array, method: int = cv2.INTER_LINEAR) -> Array:
        """That picture, or its depth. What lies outside it is 0."""
        if self._first_from_latest is None:
            return image
        return cv2.warpAffine(image, self._first_from_latest, self._first.size, flags=method)


def _numbers(body: Any) -> list[object]:
    """What a calibration depends on, in a form that can be compared."""
    values = (value for name, value in vars(body).items() if name != "header")
    return [value.tobytes() if isinstance(value, np.ndarray) else value for value in values]


def _timed(messages: Iterator[Message], clock: Clock) -> Iterator[Timed]:
    """Some drivers repeat one message with its stamp, which then counts as missing."""
    before_s = math.nan
    for message in messages:
        yield Timed(clock.time_s(message, 0 if (now_s := stamp_s(message.body)) == before_s else now_s), message)
        before_s = now_s
