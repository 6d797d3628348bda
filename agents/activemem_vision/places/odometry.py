"""The steps of a camera's own poses at which its odometry may have restarted."""

import math
from collections import deque
from dataclasses import dataclass
from statistics import median

import numpy as np
from scipy.spatial.transform import Rotation

from activemem_vision.geometry import Array, invert, rigid, transform

LEAST_STEP_M = 0.03
_PROBES = np.array([(0, 0, 0), (1, 0, 1.5), (-1, 0, 1.5)])
"""Points in a camera's frame, by which a turn counts in metres too."""
_UNUSUAL = 4
"""A leap is this many times as surprising as the camera's usual step."""
_RECENT, _KEPT = 16, 256


def apart_m(first: Array, second: Array) -> float:
    """Of two camera poses."""
    return float(np.linalg.norm(transform(first, _PROBES) - transform(second, _PROBES), axis=1).mean())


@dataclass(frozen=True, eq=False)
class Step:
    time_s: float
    pose: Array
    expected: tuple[Array, ...]
    """Where the camera would be had it stood, and had it gone on. Empty if it has no past."""
    is_gap: bool = False
    is_leap: bool = False
    is_rewound: bool = False
    """Later things are known already, so times do not tell what came before it."""

    @property
    def is_break(self) -> bool:
        return self.is_gap or self.is_leap

    def surprise_m(self, new_from_old: Array | None = None) -> float:
        """What is left unexplained if the frame has moved so at this step."""
        motion = np.eye(4) if new_from_old is None else new_from_old
        return min((apart_m(motion @ each, self.pose) for each in self.expected), default=math.inf)

    def shows(self, new_from_old: Array) -> bool:
        """Whether the pose has changed by about that motion."""
        return self.surprise_m() > LEAST_STEP_M and self.surprise_m(new_from_old) < self.surprise_m() / 3

    def may_hide(self, new_from_old: Array) -> bool:
        """A restart does not leave the pose as it was, and a leap is no more surprising for knowing of it."""
        if self.is_leap:
            return self.surprise_m(new_from_old) < self.surprise_m()
        return self.surprise_m() > (LEAST_STEP_M if self.is_gap else apart_m(new_from_old @ self.pose, self.pose) / 3)

    @property
    def motions(self) -> list[Array]:
        """Of the frame, if the camera itself has only stood or gone on."""
        return [self.pose @ invert(each) for each in self.expected]


class PoseSteps:
    """`open` has the steps that nothing has vouched for yet. A camera that stands or glides has none."""

    def __init__(self, gap_s: float) -> None:
        self.open: list[Step] = []
        self._gap_s = gap_s
        self._last: deque[tuple[float, Array]] = deque(maxlen=2)
        self._surprises_m: deque[float] = deque([0], maxlen=_RECENT)

    def is_gap(self, time_s: float) -> bool:
        return not self._last or abs(time_s - self._last[-1][0]) > self._gap_s

    def begin(self, pose: Array | None) -> None:
        """With where the camera was last known to be."""
        self._last.extend([] if pose is None else [(-math.inf, pose)])

    def add(self, time_s: float, pose: Array, newest_s: float) -> None:
        """`newest_s` is the latest time of which anything is known."""
        expected = tuple(each for _, each in self._last)[-1:]
        if self.is_gap(time_s):
            self.open = [each for each in self.open if each.time_s < time_s]
            self.open.append(Step(time_s, pose, expected, is_gap=True, is_rewound=time_s <= newest_s))
            self._last.clear()
        elif time_s <= self._last[-1][0]:
            return
        else:
            expected += (self._gone_on(time_s),)
            surprise_m = Step(time_s, pose, expected).surprise_m()
            if surprise_m > LEAST_STEP_M:
                usual = surprise_m < _UNUSUAL * median(self._surprises_m)
                self.open.append(Step(time_s, pose, expected, is_leap=not usual))
            self._surprises_m.append(surprise_m)
        self._last.append((time_s, pose))
        if len(self.open) > _KEPT:
            self.open.remove(min(self.open, key=lambda each: each.is_gap))

    def move(self, new_from_old: Array) -> None:
        """Later poses will come moved so."""
        self.open = []
        self._last = deque(((time_s, new_from_old @ pose) for time_s, pose in self._last), maxlen=2)

    def forget_speed(self) -> None:
        self._last = deque(list(self._last)[-1:], maxlen=2)

    def _gone_on(self, time_s: float) -> Array:
        (first_s, first), (last_s, last) = self._last[0], self._last[-1]
        share = min((time_s - last_s) / (last_s - first_s), 2) if last_s > first_s else 0
        turn = Rotation.from_matrix(last[:3, :3] @ first[:3, :3].T).as_rotvec()
        rotation = rigid(share * turn, 0)[:3, :3] @ last[:3, :3]
        return rigid(rotation, last[:3, 3] + share * (last[:3, 3] - first[:3, 3]))
