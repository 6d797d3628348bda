"""Turns a bag's messages into one stream for each sensor, all on the clock of the pictures."""

import heapq
import logging
import math
from collections import deque
from collections.abc import Collection, Generator, Hashable, Iterator
from concurrent.futures import Future
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple

from activemem_agents.camera.bags.storage import Bag, Message, Topic
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array

_log = logging.getLogger("activemem.camera")

MOST_HELD_BYTES = 128 << 20
_SMALL_MESSAGE_BYTES = 4096
"""About what a message without pixels takes, as Python objects."""
_LONGEST_STEP_BACK_S, _LONGEST_LEAP_S = 2.0, 60.0
"""A stamp that moves further than this against the recorder's clock is not on the same clock as the one before."""
_MOST_CLOCKS = 16


def stamp_s(body: Any) -> float:
    return float(body.header.stamp.sec + body.header.stamp.nanosec / 1e9)


class Streams:
    """Reads the bag once for all, holding the messages that one stream passes for the others.

    A stream that runs too far ahead goes on with a reading of its own. So memory is bounded however far apart in the
    bag the messages of one moment are, and only such a bag is decompressed more than once.
    """

    def __init__(self, bag: Bag, topics: Collection[Topic]) -> None:
        self._bag, self._shared = bag, bag.messages(topics)
        self._queues: dict[str, deque[Message]] = {}
        self._held_bytes = 0
        self._streams = [self._shared]
        self.error: InputError | None = None
        """The damage at which a stream ended early."""

    def of(self, topics: Collection[Topic]) -> Iterator[Message]:
        """Make every stream before reading any."""
        queue: deque[Message] = deque()
        self._queues |= {topic.name: queue for topic in topics}
        self._streams.append(self._stream(topics, queue))
        return self._streams[-1]

    def _stream(self, topics: Collection[Topic], queue: deque[Message]) -> Generator[Message]:
        try:
            for given in range(sum(topic.count for topic in topics)):
                while not queue and self._held_bytes < MOST_HELD_BYTES:
                    if not (message := next(self._shared, None)):
                        return
                    if message.topic in self._queues:
                        self._queues[message.topic].append(message)
                        self._held_bytes += _size(message)
                if not queue:
                    for topic in topics:
                        del self._queues[topic.name]
                    with closing(self._bag.messages(topics)) as own:
                        yield from islice(own, given, None)
                    return
                self._held_bytes -= _size(queue[0])
                yield queue.popleft()
        except InputError as error:
            self.error = error

    def close(self) -> None:
        for stream in self._streams:
            stream.close()


def _size(message: Message) -> int:
    return len(getattr(message.body, "data", ())) + _SMALL_MESSAGE_BYTES


class Clock:
    """Gives a message its time: its header's stamp, or else what follows from when it was recorded.

    Stamps may be missing, on a device's own clock, or jump as when a simulation restarts. Each such clock gets one
    offset, which all topics share, so messages that were stamped alike keep equal times.
    """

    def __init__(self, start_s: float, received_s: float, *, warn: bool = True) -> None:
        """One of the first pictures' time, and when it was recorded."""
        self._start = start_s, received_s
        self._latest: dict[Hashable, tuple[float, float]] = {}
        self._offsets_s: deque[float] = deque(maxlen=_MOST_CLOCKS)
        self._warned: set[str] | None = set() if warn else None

    def time_s(self, message: Message, stamp_s: float, given_s: float = 0, series: Hashable = None) -> float:
        """`given_s` is the user's offset, which may be meant for other topics. `series` tells apart a topic's links."""
        key = message.topic, series
        last_s, received_s = self._latest.get(key, self._start)
        time_s = expected_s = last_s + message.received_s - received_s
        # A stamp of 0 is missing, but for the first of a simulation.
        if stamp_s or (key not in self._latest and abs(expected_s) < _LONGEST_STEP_BACK_S):
            earliest_s = min(last_s, expected_s) - (_LONGEST_STEP_BACK_S if key in self._latest else _LONGEST_LEAP_S)
            latest_s = max(last_s, expected_s) + _LONGEST_LEAP_S
            for added_s in (given_s, 0):
                times_s = [stamp_s + added_s + offset_s for offset_s in (0, *self._offsets_s)]
                if fitting := [each for each in times_s if earliest_s <= each <= latest_s]:
                    time_s = min(fitting, key=lambda each: abs(each - expected_s))
                    break
            else:
                self._offsets_s.append(expected_s - stamp_s - given_s)
                self._warn(message.topic, stamp_s + given_s - expected_s, key in self._latest)
        self._latest[key] = time_s, message.received_s
        return time_s

    def _warn(self, topic: str, by_s: float, is_jump: bool) -> None:
        if self._warned is not None and topic not in self._warned:
            self._warned.add(topic)
            cause = f"jump by {by_s:+.1f} s" if is_jump else f"are {by_s:+.1f} s from the pictures' (see --time-offset)"
            _log.warning("the stamps of %s %s, so they are aligned by when they were recorded", topic, cause)


class Timed(NamedTuple):
    time_s: float
    message: Message
    pixels: Future[Array] | None = None
    """Those of an image, which is decoded while the ones before it are used."""

    def decoded(self) -> Array:
        assert self.pixels
        return self.pixels.result()


def in_order(messages: Iterator[Timed], window: int) -> Iterator[Timed]:
    """Sorts within a window of so many messages. What comes later still stays out of order."""
    heap: list[tuple[float, int, Timed]] = []
    for number, timed in enumerate(messages):
        heapq.heappush(heap, (timed.time_s, number, timed))
        if len(heap) > window:
            yield heapq.heappop(heap)[2]
    yield from (timed for _, _, timed in sorted(heap))


class Follower:
    """Moves along one stream as the pictures' times advance."""

    def __init__(self, stream: Iterator[Timed]) -> None:
        self._stream = stream
        self._passed: Timed | None = None
        self._ahead: Timed | None = None

    def until(self, time_s: float) -> Iterator[Timed]:
        """Those not given before."""
        while ahead := self._ahead or next(self._stream, None):
            if ahead.time_s > time_s:
                self._ahead = ahead
                return
            self._passed, self._ahead = ahead, None
            yield ahead

    def nearest(self, time_s: float, within_s: float) -> Timed | None:
        deque(self.until(time_s), maxlen=0)

        def distance_s(each: Timed | None) -> float:
            return abs(each.time_s - time_s) if each else math.inf

        best = min(self._passed, self._ahead, key=distance_s)
        return best if distance_s(best) <= within_s else None
