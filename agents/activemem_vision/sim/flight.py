"""A camera with an inertial sensor on its way through a room, with the truth about it.

flight = Flight(swaying())
for time_s in np.arange(0, 5, 0.05):
    samples, shot = flight.samples(time_s - 0.05, time_s), flight.shot(time_s)
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from activemem_schemas.kinds.cameras import Intrinsics
from activemem_schemas.kinds.inertial import ImuNoise
from activemem_vision.geometry import Array, Size, rigid
from activemem_vision.sim.room import Room

Path = Callable[[Array], Array]
"""From times (n,) in seconds to `world_from_camera` (n, 4, 4). It must be smooth."""

CAMERA_FROM_IMU = rigid((0.02, -0.03, -1.56), (0.065, -0.02, -0.01))
EUROC_NOISE = ImuNoise(
    gyroscope_noise_density=1.7e-4,
    gyroscope_random_walk=1.9e-5,
    accelerometer_noise_density=2e-3,
    accelerometer_random_walk=3e-3,
)
_GRAVITY_M_S2, _RATE_HZ, _LONGEST_S = 9.81, 200, 600
_BODY_FROM_CAMERA = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def swaying(amount: float = 1, pace: float = 1, velocity_m_s: tuple[float, float, float] = (0, 0, 0)) -> Path:
    """As if held in a hand, facing a corner. With no `amount` it is at rest, or keeps its velocity."""

    def path(times_s: Array) -> Array:
        sway = amount * _sway(pace * times_s)
        return _poses(np.outer(times_s, velocity_m_s) + (-0.5, -2, 1.4) + sway[:, :3], sway[:, 3:] + (-0.2, 0.2, 0))

    return path


def walking(lap_s: float = 30, room_m: tuple[float, float, float] = (9, 7, 3), sway: float = 0.4) -> Path:
    """Round and round the block in a `Room` of that size, looking ahead. A lap of the usual room is 17 m."""

    def path(times_s: Array) -> Array:
        angle, swayed = 2 * np.pi * times_s / lap_s - np.pi / 2, sway * _sway(times_s)
        radii_m = np.array(room_m[:2]) / 2 - 1.5
        place = radii_m * np.tanh(1.3 * np.c_[np.cos(angle), np.sin(angle)]) / np.tanh(1.3)
        angles = np.c_[angle + np.pi / 2, np.full((len(angle), 2), (0.15, 0))]
        return _poses(np.c_[place, np.full(len(angle), 1.4)] + swayed[:, :3], angles + swayed[:, 3:])

    return path


def _sway(times_s: Array) -> Array:
    """Metres along x, y and z; radians of yaw, pitch and roll."""
    slow = (0.35, 0.35, 0.2, 0.35, 0.12, 0.1) * np.sin(np.outer(times_s, (1.3, 1.7, 2.1, 0.9, 1.5, 1.1)))
    return np.asarray(slow + 0.02 * np.sin(np.outer(times_s, (4.7, 5.3, 6.1, 5.9, 4.3, 6.7))))


def _poses(positions: Array, angles: Array) -> Array:
    poses = np.tile(np.eye(4), (len(positions), 1, 1))
    poses[:, :3, :3] = (Rotation.from_euler("ZYX", angles) * _BODY_FROM_CAMERA).as_matrix()
    poses[:, :3, 3] = positions
    return poses


@dataclass(frozen=True)
class Shot:
    image: Array
    """BGR."""
    depth_m: Array
    world_from_camera: Array


class Flight:
    """The seed sets the room, unless one is given, and the noise and biases, which are as large as EuRoC's."""

    def __init__(self, path: Path, *, seed: int = 0, size: Size = (640, 480), room: Room | None = None) -> None:
        self._path, self._seed, self._room, self.size = path, seed, room, size
        focal_px = 0.7 * size[0]
        self.intrinsics = Intrinsics(fx=focal_px, fy=focal_px, cx=(size[0] - 1) / 2, cy=(size[1] - 1) / 2)

    def pose(self, time_s: float) -> Array:
        """`world_from_camera`."""
        return np.asarray(self._path(np.array([time_s]))[0])

    def shot(self, time_s: float, *, exposure_s: float = 0, light: float = 1) -> Shot:
        """A long exposure blurs the picture, and takes nine times as long to render. With no light there is noise."""
        self._room = self._room or Room(self._seed)
        image, depth_m = self._room.render(self.pose(time_s), self.intrinsics, self.size)
        if exposure_s:
            poses = self._path(time_s + exposure_s * np.array([-4, -3, -2, -1, 1, 2, 3, 4]) / 8)
            images = [image] + [self._room.render(pose, self.intrinsics, self.size)[0] for pose in poses]
            image = np.asarray(np.mean(images, axis=0, dtype=np.float32))
        random = np.random.default_rng([self._seed, abs(round(time_s * 1e6))])
        noise = random.integers(0, 7, image.shape, np.uint8)
        return Shot(cv2.addWeighted(image, light, noise, 1, -3, dtype=cv2.CV_8U), depth_m, self.pose(time_s))

    def samples(self, after_s: float, until_s: float) -> Array:
        """Rows of `t wx wy wz ax ay az` at 200 Hz, from a sensor at `CAMERA_FROM_IMU`."""
        numbers = np.arange(*(int(np.floor(each * _RATE_HZ + 1e-6)) + 1 for each in (after_s, until_s)))
        if not len(numbers):
            return np.empty((0, 7))
        times_s, step_s = numbers / _RATE_HZ, 1e-3
        before, now, after = (self._path(times_s + each) @ CAMERA_FROM_IMU for each in (-step_s, 0, step_s))
        turns = Rotation.from_matrix(before[:, :3, :3].mT @ after[:, :3, :3]).as_rotvec() / (2 * step_s)
        forces = (before - 2 * now + after)[:, :3, 3] / step_s**2 + (0, 0, _GRAVITY_M_S2)
        felt = np.c_[turns, np.einsum("nji,nj->ni", now[:, :3, :3], forces)]
        return np.column_stack([times_s, felt + self._errors[abs(numbers) % len(self._errors)]])

    @cached_property
    def _errors(self) -> Array:
        random, noise, shape = np.random.default_rng([self._seed, 1]), EUROC_NOISE, (_RATE_HZ * _LONGEST_S, 6)
        white = np.repeat(np.array([noise.gyroscope_noise_density, noise.accelerometer_noise_density]), 3)
        walk = np.repeat(np.array([noise.gyroscope_random_walk, noise.accelerometer_random_walk]), 3)
        bias = random.normal(0, np.repeat([0.04, 0.08], 3))
        drift = np.cumsum(random.normal(0, walk / np.sqrt(_RATE_HZ), shape), axis=0)
        return np.asarray(bias + drift + random.normal(0, white * np.sqrt(_RATE_HZ), shape))
