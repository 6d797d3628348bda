"""Finds what has been put down before a camera that stands, which is a thing however plain it looks to the network."""

from collections import deque
from collections.abc import Iterable

import cv2
import numpy as np

from activemem_vision.arrays import Array
from activemem_vision.geometry import Box, crop
from activemem_vision.media.pixels import shrunk
from activemem_vision.recognition.proposal_table import RatedProposal

_LONGEST_PX = 160
_EVERY_S, _KEPT = 10, 4
"""So a thing is new for at least 30 s, by when whoever brought it has stepped away."""
_OTHER_COLOUR = 6
"""A distance in CIELAB. Where half of the frame has changed by more, the camera has moved or the light is another."""
_OVER_NOISE = 3
_LEAST_INSIDE, _MOST_AROUND = 0.55, 0.2


class Arrivals:
    """Of one camera, of which it holds a few thumbnails."""

    def __init__(self) -> None:
        self._earlier: deque[tuple[float, Array]] = deque(maxlen=_KEPT)

    def among(self, proposals: Iterable[RatedProposal], image: Array, time_s: float) -> set[RatedProposal]:
        """Those whose box has changed lately, while its surroundings have not."""
        now = cv2.cvtColor(shrunk(image, _LONGEST_PX)[0].astype(np.float32) / 255, cv2.COLOR_BGR2Lab)
        scale = now.shape[1] / image.shape[1]
        local = []
        for change in (np.linalg.norm(now - then, axis=-1) for _, then in self._earlier if then.shape == now.shape):
            if (noise := float(np.median(change))) < _OTHER_COLOUR:
                local.append(change > max(_OTHER_COLOUR, _OVER_NOISE * noise))
        if not self._earlier or abs(time_s - self._earlier[-1][0]) >= _EVERY_S:
            self._earlier.append((time_s, now))
        return {each for each in proposals if any(_fills(changed, each.box, scale) for changed in local)}


def _fills(changed: Array, box: Box, scale: float) -> bool:
    x, y, width, height = (side * scale for side in box)
    core = crop(changed, (x, y, width, height), -0.15)
    if np.count_nonzero(core) <= _LEAST_INSIDE * core.size:
        return False
    inner, outer = (crop(changed, (x, y, width, height), margin) for margin in (0.1, 0.35))
    return bool(np.count_nonzero(outer) - np.count_nonzero(inner) < _MOST_AROUND * (outer.size - inner.size))
