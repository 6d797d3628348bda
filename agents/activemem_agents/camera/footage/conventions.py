"""What a table of poses may mean, and which meaning the pictures bear out."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from activemem_agents.camera.reader import AXES
from activemem_vision.features.registration import correspond, describe
from activemem_vision.geometry import Array, angle_deg, from_tum, invert, normalised, quaternions_of
from activemem_vision.geometry.calibration import Calibration

_FRAMES_SEARCHED = 300
"""A video is decoded up to the last frame that is compared."""
_MOST_VIEWS = 4
_TURNS_DEG = (1.0, 3.0)
"""Between two views, at least and if possible. Conventions differ by about as much as the camera turns."""
_FEWEST_MATCHES = 30
_FITS_DEG = 0.45
"""Measured poses and an advised lens leave a third of this, and all of it where the camera is jerked."""
_CLEARLY = 3.0
"""So many times better must another convention fit."""


@dataclass(frozen=True)
class Convention:
    """How poses differ from TUM's."""

    w_first: bool = False
    """Their quaternions were read as if it came last."""
    inverted: bool = False
    axes: str = "optical"

    def world_from_camera(self, pose: Array) -> Array:
        if self.w_first:
            pose = from_tum(np.r_[pose[:3, 3], np.roll(quaternions_of(pose[:3, :3]), -1)])
        return np.asarray((invert(pose) if self.inverted else pose) @ AXES[self.axes])

    def options_since(self, used: "Convention") -> str:
        direction = "world-to-camera" if self.inverted else "camera-to-world"
        changes = {
            "--quaternion wxyz": self.w_first,
            f"--pose-direction {direction}": self.inverted != used.inverted,
            f"--camera-axes {self.axes}": self.axes != used.axes,
        }
        return " ".join(option for option, is_needed in changes.items() if is_needed)


def views_among(poses: Iterable[Array | None]) -> dict[int, Array]:
    """A few early frames between which the camera turns, by number. That angle is the same in every convention."""
    known = {n: pose for n, pose in enumerate(itertools.islice(poses, _FRAMES_SEARCHED)) if pose is not None}
    views = dict(itertools.islice(known.items(), 1))
    widest_deg = max((angle_deg(first, pose) for first in views.values() for pose in known.values()), default=0)
    turn_deg = np.clip(widest_deg / _MOST_VIEWS, *_TURNS_DEG)
    for number, pose in known.items():
        if len(views) < _MOST_VIEWS and angle_deg(views[max(views)], pose) > turn_deg:
            views[number] = pose
    return views if len(views) > 1 else {}


def better_conventions(
    used: Convention, views: Iterable[tuple[Array, Array]], calibration: Calibration, *, order_is_assumed: bool
) -> list[Convention]:
    """Those that fit the views, each a pose and its picture, if the one used clearly does not. The best comes first."""
    if not (pairs := list(_matched(views, calibration))):
        return []

    def error_deg(convention: Convention) -> float:
        read = convention.world_from_camera
        return float(np.mean([_epipolar_deg(invert(read(b)) @ read(a), *rays) for a, b, rays in pairs]))

    every = itertools.product({False, order_is_assumed}, (False, True), AXES)
    errors = {each: error_deg(each) for each in itertools.starmap(Convention, every)}
    unexplained_deg = float(np.mean([_epipolar_deg(np.eye(4), *rays) for _, _, rays in pairs]))
    most_deg = min(_FITS_DEG, min(errors[used], unexplained_deg) / _CLEARLY, 1.5 * min(errors.values()))
    return sorted((each for each in errors if errors[each] <= most_deg), key=errors.__getitem__)


def _matched(views: Iterable[tuple[Array, Array]], calibration: Calibration) -> Iterator[tuple[Array, Array, Array]]:
    """The poses of each two views in a row, and the rays in both to the points that they share."""
    shape = calibration.size[::-1]
    described = ((pose, describe(image, longest_px=480, most=400)) for pose, image in views if image.shape[:2] == shape)
    for (first, before), (second, after) in itertools.pairwise(described):
        if len((pixels := correspond(before, after))[0]) >= _FEWEST_MATCHES:
            yield first, second, normalised(calibration.left.rays(np.array(pixels)))


def _epipolar_deg(second_from_first: Array, first: Array, second: Array) -> float:
    """By how much a typical ray misses its partner's plane, or the partner itself if the camera has only turned."""
    turned, shift = first @ second_from_first[:3, :3].T, second_from_first[:3, 3]
    if np.linalg.norm(shift) < 1e-6:
        return float(np.degrees(np.median(np.linalg.norm(turned - second, axis=1))))
    return float(np.degrees(np.median(abs((normalised(np.cross(shift, turned)) * second).sum(axis=1)))))
