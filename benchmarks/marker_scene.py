"""Renders marker devices as an infrared stereo pair would see them, with noise, strays and things in the way."""

from dataclasses import dataclass

import cv2
import numpy as np

from activemem_agents.outside_in.blobs import StereoPair
from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import Array, rigid, transform

WIDTH, HEIGHT = 1280, 720
PAIR = StereoPair(Intrinsics(fx=700, fy=700, cx=639.5, cy=359.5), baseline_m=1.6)
CENTRE = np.array([0.8, 0, 2.0])
MARKER_RADIUS_M, BODY_RADIUS_M, ARM_RADIUS_M = 0.007, 0.035, 0.09
NOISE = 6
"""The standard deviation, in grey levels."""


def random_device(chance: np.random.Generator, markers: int) -> Array:
    """Markers on stalks of 6 to 11 cm, at least 4 cm apart."""
    points: list[Array] = []
    while len(points) < markers:
        direction = chance.normal(size=3)
        point = direction / np.linalg.norm(direction) * chance.uniform(0.06, 0.11)
        if all(np.linalg.norm(point - other) > 0.04 for other in points):
            points.append(point)
    return np.array(points) - np.mean(points, axis=0)


@dataclass(frozen=True)
class Wander:
    """A sum of sines in each of six axes, which reaches up to 1 m/s or 190 degrees/s."""

    rates: Array
    phases: Array

    @classmethod
    def random(cls, chance: np.random.Generator) -> "Wander":
        return cls(chance.uniform([[0.5], [2]], [[1.5], [5]], (2, 6)), chance.uniform(0, 2 * np.pi, (2, 6)))

    def pose(self, time_s: float) -> Array:
        slow, fast = np.sin(self.rates * time_s + self.phases)
        swing = (slow + 0.25 * fast) * (1.2, 1.2, 1.2, 0.35, 0.22, 0.25)
        return rigid(swing[:3], CENTRE + swing[3:])


class MarkerScene:
    """The devices share one volume, so they pass before and through one another. An arm sweeps across each camera."""

    def __init__(
        self, seed: int, markers: tuple[int, ...] = (8, 8, 7, 7), *, arms: bool = True, off_px: float = 0
    ) -> None:
        """The right image lies `off_px` too low, as under a calibration that is not exact."""
        self._seed, self._arms, self._off_px = seed, arms, off_px
        chance = np.random.default_rng(seed)
        self.models = {f"device {n}": random_device(chance, count) for n, count in enumerate(markers, 1)}
        self.paths = {name: Wander.random(chance) for name in self.models}
        self._lights = CENTRE + chance.uniform(-1, 1, (4, 3)) * (0.6, 0.4, 0.5)
        self._drifters = [Wander.random(chance) for _ in range(2)]
        self._noise = chance.normal(4 * NOISE, NOISE, (HEIGHT + 64, WIDTH + 64)).clip(0, 255).astype(np.uint8)

    def render(self, time_s: float) -> tuple[Array, Array]:
        chance = np.random.default_rng([self._seed, round(time_s * 1000)])
        poses = {name: path.pose(time_s) for name, path in self.paths.items()}
        bright = [self._lights, *(drifter.pose(time_s)[None, :3, 3] for drifter in self._drifters)]
        bright += [transform(poses[name], model) for name, model in self.models.items()]
        spheres = [(point, MARKER_RADIUS_M, True) for point in np.concatenate(bright)]
        spheres += [(pose[:3, 3], BODY_RADIUS_M, False) for pose in poses.values()]
        if self._arms:
            for x, rate in ((0.4, 1.9), (1.2, 1.3)):
                spheres.append((np.array([x + 0.5 * np.sin(rate * time_s), 0, 1.0]), ARM_RADIUS_M, False))
        left, right = (self._view(spheres, x, chance) for x in (0, PAIR.baseline_m))
        if self._off_px:
            right = cv2.warpAffine(right, np.array([[1, 0, 0], [0, 1, self._off_px]]), (WIDTH, HEIGHT))
        return left, right

    def _view(self, spheres: list[tuple[Array, float, bool]], camera_x: float, chance: np.random.Generator) -> Array:
        image = np.zeros((HEIGHT, WIDTH), np.uint8)
        glints = CENTRE + chance.uniform(-1, 1, (chance.integers(6), 3)) * (0.6, 0.4, 0.5)  # in this image only
        seen = [
            (point - (camera_x, 0, 0), *rest) for point, *rest in spheres + [(g, MARKER_RADIUS_M, True) for g in glints]
        ]
        for centre, radius_m, is_bright in sorted(seen, key=lambda sphere: -np.linalg.norm(sphere[0])):
            _draw_sphere(image, centre, radius_m, chance.uniform(170, 230) if is_bright else 0)
        x, y = chance.integers(64, size=2)
        return cv2.add(image, self._noise[y : y + HEIGHT, x : x + WIDTH])


def _draw_sphere(image: Array, centre: Array, radius_m: float, grey: float) -> None:
    """In true perspective, with an edge that is blurred over a pixel and a half."""
    lens = PAIR.intrinsics
    u, v = centre[:2] / centre[2] * lens.fx + (lens.cx, lens.cy)
    reach = 1.6 * radius_m / centre[2] * lens.fx + 2
    xs, ys = (
        np.arange(max(int(u - reach), 0), min(int(u + reach), WIDTH)),
        np.arange(max(int(v - reach), 0), min(int(v + reach), HEIGHT)),
    )
    if len(xs) and len(ys):
        x, y = (xs - lens.cx)[None] / lens.fx, (ys - lens.cy)[:, None] / lens.fy
        along = (x * centre[0] + y * centre[1] + centre[2]) ** 2 / (x**2 + y**2 + 1)
        miss_m = np.sqrt(np.maximum(centre @ centre - along, 0))
        cover = ((radius_m - miss_m) * lens.fx / centre[2] / 1.5 + 0.5).clip(0, 1)
        patch = image[ys[0] : ys[-1] + 1, xs[0] : xs[-1] + 1]
        patch[:] = patch * (1 - cover) + grey * cover
