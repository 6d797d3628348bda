"""Linear prediction of a rigid motion."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from activemem_vision.geometry import Array, stepped


@dataclass(frozen=True)
class Motion:
    """A pose at a time, and its velocity: a rotation vector and then a shift, each per second."""

    time_s: float
    pose: Array
    velocity: Array = field(default_factory=lambda: np.zeros(6))

    def at(self, time_s: float) -> Array:
        return stepped(self.pose, self.velocity * (time_s - self.time_s))

    def then(self, time_s: float, pose: Array, gain: float = 1) -> "Motion":
        turn = cv2.Rodrigues(pose[:3, :3] @ self.pose[:3, :3].T)[0].ravel()
        measured = np.concatenate([turn, pose[:3, 3] - self.pose[:3, 3]]) / (time_s - self.time_s)
        return Motion(time_s, pose, self.velocity + gain * (measured - self.velocity))
