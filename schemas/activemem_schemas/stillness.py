"""Decides once, where the pixels are, whether a camera's frame shows anything new. Agents then need not look."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from activemem_schemas.arrays import Array
from activemem_schemas.kinds.cameras import Frame

CELL_PX, _BLOCK_CELLS = 8, 4
_WHITE, _DARKEST = 235, 0.5
_NOISE_SPREAD = 7
"""The largest of a picture's many Gaussian errors, as a multiple of their mean size."""
_YCBCR_FROM_BGR = np.array([[0.114, 0.5, -0.081], [0.587, -0.331, -0.419], [0.299, -0.169, 0.5]], np.float32)
"""Codecs keep colour coarsely, so it flickers more than brightness does."""


@dataclass(frozen=True)
class StillnessSettings:
    """Levels are those of a well-lit picture, and count for more in a dark one."""

    cell_levels: float = 10
    """The change of any 8x8 pixels, in brightness or colour, that is news. More misses small things."""
    block_levels: float = 6
    """The same for 32x32 pixels, in which noise cancels. More misses white paper on a white table."""
    most_noise_levels: float = 16
    """How far a noisy sensor can raise `cell_levels`. More takes a slight turn of the camera for noise."""
    shake_px: float = 0.6
    """How far an edge may tremble. More lets boxes lag behind a thing that creeps."""
    light_share: float = 0.05
    """The change of the whole picture's brightness that is only flicker."""
    shift_m: float = 0.01
    turn_rad: float = 0.01
    """The changes of a given pose that are only its noise."""
    settling_s: float = 1.0
    """No frame is redundant for this long after a change, so that trackers come to rest."""
    interval_s: float = 0.49
    """Between the frames that are not redundant. More saves CPU, and slows an agent's start."""


class Stillness:
    """Of one camera. Each frame is compared with the first of its run, so slow changes add up until they count."""

    def __init__(self, settings: StillnessSettings | None = None) -> None:
        self._settings = settings or StillnessSettings()
        self._first: tuple[Frame, _Reference] | None = None
        self._passed_s: dict[bool, float] = {}
        """Frames with depth are counted apart, as it may come with only some."""

    def marked(self, frame: Frame, cells: Array) -> Frame:
        """The frame with its `same_as` and `redundant`. `cells` are those of its image."""
        settings, has_depth = self._settings, frame.depth is not None
        if not (self._first and self._follows(frame, self._first[0]) and self._first[1].explains(cells)):
            self._first, self._passed_s = (frame, _Reference(cells, settings)), {has_depth: frame.time_s}
            return frame
        first = self._first[0]
        due = abs(frame.time_s - self._passed_s.get(has_depth, -math.inf)) >= settings.interval_s
        if due:
            self._passed_s[has_depth] = frame.time_s
        needed = due or frame.last or frame.time_s - first.time_s < settings.settling_s
        return frame.changed(same_as=first.image.sha256, redundant=not needed)

    def _follows(self, frame: Frame, first: Frame) -> bool:
        """Whether it is later in the same footage, and from the same place."""
        if first.last or frame.time_s < first.time_s or frame.intrinsics != first.intrinsics:
            return False
        if (frame.width, frame.height) != (first.width, first.height):
            return False
        now, then = frame.placement, first.placement
        if now is None or then is None:
            return now is then
        step = np.abs(np.subtract(now.world_from_camera, then.world_from_camera)).reshape(4, 4)
        near = step[:3, 3].max() <= self._settings.shift_m and step[:3, :3].max() <= self._settings.turn_rad
        return bool(near) and now.world == then.world


def cells_of(image: Array) -> Array:
    """The mean colours of an 8-bit picture's squares, as BGR."""
    cells = _means(np.atleast_3d(image)[..., :3], CELL_PX, np.uint16)
    return np.broadcast_to(cells, (*cells.shape[:2], 3))


def _means(values: Array, side: int, total: type[np.generic]) -> Array:
    """The last row and column of squares overlap their neighbours, so that none is small, and noisier."""
    area = 1
    for _ in range(2):
        step = min(side, len(values))
        whole = len(values) // step * step
        sums = values[:whole].reshape(-1, step, *values.shape[1:]).sum(axis=1, dtype=total)
        if whole < len(values):
            sums = np.concatenate([sums, values[None, -step:].sum(axis=1, dtype=total)])
        values, area = np.ascontiguousarray(sums.swapaxes(0, 1)), area * step
    return values / np.float32(area)


class _Reference:
    def __init__(self, cells: Array, settings: StillnessSettings) -> None:
        self._cells, self._settings = cells, settings

    @cached_property
    def _light(self) -> float:
        return min(max(float(np.quantile(self._cells[::2, ::2], 0.99)) / _WHITE, _DARKEST), 1)

    @cached_property
    def _shake(self) -> Array:
        around = np.pad(self._cells @ _YCBCR_FROM_BGR, ((1, 1), (1, 1), (0, 0)), mode="edge")
        steps = np.maximum(abs(around[2:, 1:-1] - around[:-2, 1:-1]), abs(around[1:-1, 2:] - around[1:-1, :-2]))
        return np.asarray(steps * np.float32(self._settings.shake_px / CELL_PX))

    def explains(self, cells: Array) -> bool:
        settings = self._settings
        if cells.shape != self._cells.shape:
            return False
        now, then = (each.mean(axis=0).mean(axis=0) + 1 for each in (cells, self._cells))
        if abs(now - then).max() > settings.light_share * max(then.max(), _WHITE * self._light / 2):
            return False
        change = (cells - self._cells * (now / then)) @ _YCBCR_FROM_BGR
        noise = min(_NOISE_SPREAD * float(abs(change[..., 0]).mean()), settings.most_noise_levels)
        if (abs(change) - self._shake).max() > max(settings.cell_levels * self._light, noise):
            return False
        blocks = abs(_means(change, _BLOCK_CELLS, np.float32))
        return bool(blocks.max() <= max(settings.block_levels * self._light, noise / 2))
