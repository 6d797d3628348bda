"""Keeps a wrong clock from doing harm: nothing that has been seen lies in the future."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from activemem import Document
from activemem_schemas.element import Element
from activemem_schemas.kinds.cameras import LONGEST_LEAD

log = logging.getLogger(__name__)

SLACK = timedelta(seconds=5)
"""Times that differ by less are out of order by chance."""
_RUNNING = timedelta(minutes=1)
_TICK = timedelta(milliseconds=1)


@dataclass(frozen=True)
class _ClockReading:
    time: datetime
    arrived: datetime
    error: timedelta


class Clocks:
    """What each camera's clock last said, and by how much it is taken to be ahead."""

    def __init__(self) -> None:
        self._latest: dict[str, _ClockReading] = {}

    def corrected(self, camera: str, time: datetime, arrived: datetime) -> datetime:
        """After a leap into the future, the camera's time goes on from where it was."""
        last = self._latest.get(camera)
        if last and abs(time - last.time) <= LONGEST_LEAD and time - arrived > SLACK:
            error = last.error
        elif (error := time - arrived) > LONGEST_LEAD:
            log.warning("the clock of the camera %s is %d days ahead, so its times are set back", camera, error.days)
            if last and arrived - last.arrived < _RUNNING:
                error -= last.time - last.error - last.arrived
        else:
            error = timedelta()
        self._latest[camera] = _ClockReading(time, arrived, error)
        return time - error

    def set_back(self, camera: str) -> None:
        """Another camera has shown that this one is ahead."""
        if (last := self._latest.get(camera)) and last.time > last.arrived:
            self._latest[camera] = _ClockReading(last.time, last.arrived, last.time - last.arrived)


def redated(documents: Sequence[Document], now: datetime) -> list[Document]:
    """Each time after `now` becomes the time at which it was first stored, as far as that keeps their order."""
    if _has_stepped_back([each.stored for each in documents if each.stored], now):
        return list(documents)
    named = sorted((time, min(each.stored or now, now)) for each in documents for time in _times_in(each))
    earliest = max((time for time, _ in named if time <= now), default=None)
    new: dict[datetime, datetime] = {}
    for time, stored in named:
        if time > now and time not in new:
            earliest = new[time] = max(stored, earliest + _TICK) if earliest else stored
    return [_with_times(each, new) for each in documents]


def _has_stepped_back(stored: Sequence[datetime], now: datetime) -> bool:
    """The server's own clock has said later times. Of its two accounts, the one that has run for longer is believed."""
    later = [time for time in stored if time > now]
    return bool(later) and max(later) - min(later) > now - min(*stored, now)


def _times_in(value: object) -> Iterator[datetime]:
    if isinstance(value, datetime):
        yield value
    elif isinstance(value, Element):
        yield from _times_in([field for name, field in value if name != "stored"])
    elif isinstance(value, list):
        for each in value:
            yield from _times_in(each)


def _with_times(value: Any, new: Mapping[datetime, datetime]) -> Any:
    if isinstance(value, datetime):
        return new.get(value, value)
    if isinstance(value, Element):
        return value.changed(**{name: _with_times(field, new) for name, field in value})
    return [_with_times(each, new) for each in value] if isinstance(value, list) else value
