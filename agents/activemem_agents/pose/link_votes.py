"""What several views say, together, of where one world lies in another."""

from collections import deque
from dataclasses import dataclass
from typing import Literal

import numpy as np

from activemem_agents.pose.settings import LinkSettings
from activemem_vision.geometry import Array, align, transform

_KEPT = 30
_PYRAMID = np.array([(0, 0, 0), (-0.5, -0.4, 1), (0.5, -0.4, 1), (0.5, 0.4, 1), (-0.5, 0.4, 1)])


@dataclass(frozen=True)
class Vote:
    """One picture's pose in two worlds."""

    world_from_camera: Array
    other_from_camera: Array
    distance_m: float
    """To what it saw."""
    basis: Literal["view", "board"] = "view"

    @property
    def points(self) -> tuple[Array, Array]:
        """The camera and the rough corners of its view, in the other world and in its own."""
        pyramid = _PYRAMID * self.distance_m
        return transform(self.other_from_camera, pyramid), transform(self.world_from_camera, pyramid)

    def gap_m(self, world_from_other: Array) -> float:
        """Measured where it looked: at a far origin, a slight turn would count for metres."""
        theirs, ours = self.points
        return float(np.sqrt(np.mean(np.sum((transform(world_from_other, theirs) - ours) ** 2, axis=1))))


@dataclass(frozen=True)
class Agreement:
    world_from_other: Array
    error_m: float
    """The scatter of single views. Their mean is no surer, as most of it comes from the poses' drift and the lens."""
    votes: list[Vote]

    def differs_from(self, world_from_other: Array, least_m: float) -> bool:
        gap_m = np.sqrt(np.mean([each.gap_m(world_from_other) ** 2 for each in self.votes]))
        return bool(gap_m > np.hypot(self.error_m, max(self.error_m, least_m)))


class Votes:
    def __init__(self, settings: LinkSettings) -> None:
        self._settings = settings
        self._votes: deque[Vote] = deque(maxlen=_KEPT)

    def add(self, vote: Vote) -> Agreement | None:
        """If the latest few all agree: the mean of those, and of the earlier ones that agree with them."""
        settings = self._settings
        self._votes.append(vote)
        latest = list(self._votes)[-settings.least_views :]
        mean = _mean(latest)
        if len(latest) < settings.least_views or any(each.gap_m(mean) > settings.agreeing_m for each in latest):
            return None
        agreeing = [each for each in self._votes if each.gap_m(mean) <= settings.agreeing_m]
        mean = _mean(agreeing)
        return Agreement(mean, float(np.sqrt(np.mean([each.gap_m(mean) ** 2 for each in agreeing]))), agreeing)


def _mean(votes: list[Vote]) -> Array:
    theirs, ours = zip(*(each.points for each in votes), strict=True)
    return align(np.vstack(theirs), np.vstack(ours))
