"""The tracker's recent boxes. They say that two detections are one object, but never that an object exists."""

from collections import deque

from activemem_vision.geometry import Box, overlap

_KEPT = 4096
_SAME_MOMENT_S = 0.25
_SAME_OBJECT = 0.4


class RecentTracks:
    def __init__(self) -> None:
        self._recent: deque[tuple[str, str, float, str, Box]] = deque(maxlen=_KEPT)

    def add(self, camera: str, label: str, time_s: float, track: str, box: Box) -> None:
        self._recent.append((camera, label, time_s, track, box))

    def at(self, camera: str, label: str, time_s: float, box: Box) -> str | None:
        """The track that was at this box at about this time."""
        found = [
            (overlap(box, tracked), track)
            for its_camera, its_label, its_time_s, track, tracked in self._recent
            if its_label == label and its_camera == camera and abs(its_time_s - time_s) <= _SAME_MOMENT_S
        ]
        share, track = max(found, key=lambda pair: pair[0], default=(0, None))
        return track if share >= _SAME_OBJECT else None
