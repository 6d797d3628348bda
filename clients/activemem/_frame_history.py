"""The last few seconds of one camera's frames, without their pixels, and what a tracker says about a frame."""

from collections import deque
from typing import Protocol

from activemem_schemas.kinds.cameras import Frame
from activemem_schemas.kinds.detections import Hypothesis

_KEPT = 300


class FrameHistory:
    def __init__(self) -> None:
        self._frames: deque[Frame] = deque(maxlen=_KEPT)

    @property
    def newest(self) -> Frame | None:
        return self._frames[-1] if self._frames else None

    def find(self, id: str) -> Frame | None:
        return next((each for each in reversed(self._frames) if each.id == id), None)

    def is_past(self, frame: Frame) -> bool:
        """Whether this frame, or one that was published after it, has been added."""
        newest = self.newest
        if newest is None or not (frame.stored and newest.stored):
            return False
        return frame.stored < newest.stored or (frame.stored == newest.stored and frame.time_s <= newest.time_s)

    def add(self, frame: Frame) -> bool:
        """Returns whether the video goes on, rather than starting again or changing its size."""
        last = self.newest
        goes_on = not last or (frame.time_s >= last.time_s and (frame.width, frame.height) == (last.width, last.height))
        if not goes_on:
            self._frames.clear()
        self._frames.append(frame)
        return goes_on

    def leads_from(self, frame: Frame) -> bool:
        """Whether an earlier frame is of the same video as the newest."""
        last = self.newest
        return bool(last and frame.time_s <= last.time_s and (frame.width, frame.height) == (last.width, last.height))

    def after(self, frame: Frame, most: int) -> list[Frame]:
        """Evenly spaced frames from just after that one, ending with the newest."""
        later = [each for each in self._frames if each.time_s > frame.time_s]
        return later[:: -max(-(-len(later) // most), 1)][::-1]


class _Estimate(Protocol):
    @property
    def box(self) -> tuple[float, float, float, float]: ...
    @property
    def confidence(self) -> float: ...
    @property
    def state(self) -> str: ...


def hypothesis_of(estimate: _Estimate, frame: Frame, label: str, track: str, *, carried: bool = True) -> Hypothesis:
    box, score = tuple(round(value, 2) for value in estimate.box), round(estimate.confidence, 3)
    return Hypothesis.of(frame, label=label, box=box, score=score, track=track, carried=carried, state=estimate.state)
