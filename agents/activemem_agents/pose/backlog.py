"""Chooses among the frames that have piled up for one camera."""

from collections import deque
from datetime import datetime

from activemem import Frame
from activemem_agents.pose.settings import BacklogSettings

_MOST_FRAMES = 1000


class Backlog:
    """Leaping to the newest frame would lose the track after each stall, so it catches up in steps."""

    def __init__(self, settings: BacklogSettings) -> None:
        self._settings = settings
        self._frames: deque[Frame] = deque(maxlen=_MOST_FRAMES)
        self._taken_s: float | None = None

    def __bool__(self) -> bool:
        return bool(self._frames)

    def add(self, frame: Frame) -> None:
        self._frames.append(frame)

    def take(self, now: datetime) -> Frame:
        """The next to work on. Those before it are dropped, but never the last of a recording."""
        settings, frames = self._settings, self._frames
        footage = [frames[0]]
        for frame in list(frames)[1:]:
            if footage[-1].last or frame.time_s < footage[-1].time_s:
                break
            footage.append(frame)
        lag_s = (now - (frames[0].stored or now)).total_seconds()
        step_s = settings.step_s * 2 ** min(max(lag_s, 0) / settings.doubling_s, 16)
        start_s = frames[0].time_s if self._taken_s is None else min(self._taken_s, frames[0].time_s)
        within = [frame for frame in footage if frame.time_s <= start_s + step_s] or footage[:1]
        chosen = next((frame for frame in reversed(within) if frame.depth), within[-1])
        while frames.popleft() is not chosen:
            pass
        self._taken_s = chosen.time_s
        return chosen
