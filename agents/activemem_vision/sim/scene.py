"""Puts things on the desk and photographs them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import Array, Box, camera_matrix, look_at, rigid, transform
from activemem_vision.sim.furniture import furnish, surface_height_m
from activemem_vision.sim.raster import Framebuffer, Panel
from activemem_vision.sim.shapes import mesh_of

SIZE = (640, 480)
INTRINSICS = Intrinsics(fx=560, fy=560, cx=319.5, cy=239.5)
BASELINE_M = 0.06


@dataclass(frozen=True)
class Item:
    """A thing on the table or the shelf. Identical twins have one `shape` and each its own `name`."""

    shape: str
    x: float
    y: float
    turn_deg: float = 0
    lift_m: float = 0
    """Above the surface, while it is carried."""
    name: str = ""

    @property
    def key(self) -> str:
        return self.name or self.shape

    @property
    def world_from_item(self) -> Array:
        place = (self.x, self.y, surface_height_m(self.x, self.y) + self.lift_m)
        return rigid((0, 0, np.radians(self.turn_deg)), place)

    @property
    def centre(self) -> Array:
        """Half-way up its axis, in the world."""
        return transform(self.world_from_item, (0, 0, mesh_of(self.shape).corners[..., 2].max() / 2))


@dataclass(frozen=True)
class Rendering:
    image: Array
    """BGR."""
    depth: Array
    """Metres along the camera's axis; 0 where there is nothing."""
    masks: dict[str, Array]
    boxes: dict[str, Box]
    """Around what can be seen of each item, by its key. One that is wholly hidden has no box and no mask."""
    visible: dict[str, float]
    """For every item, the share of it that is neither hidden nor outside the picture."""


def looking_at(x: float, y: float, *, distance_m: float = 0.8, turn_deg: float = 0, tilt_deg: float = 42) -> Array:
    """`world_from_camera` of someone before the desk who looks down at a point on it; turning takes them right."""
    turn, tilt = np.radians(turn_deg), np.radians(tilt_deg)
    target = np.array([x, y, surface_height_m(x, y)])
    back = np.array([np.sin(turn) * np.cos(tilt), -np.cos(turn) * np.cos(tilt), np.sin(tilt)])
    return look_at(target + distance_m * back, target)


class Desk:
    """`noise` is the sensor's, in grey levels. The same calls in the same order give the same pictures."""

    def __init__(
        self,
        seed: int = 0,
        *,
        board: bool = True,
        noise: float = 1.5,
        intrinsics: Intrinsics = INTRINSICS,
        size: tuple[int, int] = SIZE,
    ) -> None:
        self.intrinsics, self.size = intrinsics, size
        self._panels = furnish(seed, board=board)
        self._random = np.random.default_rng(seed)
        self._noise = np.rint(self._random.normal(0, noise, (size[1] + 64, size[0], 3))).astype(np.int16)
        falloff = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, 48)] * 2))
        self._shadow = (0.42 * np.clip((1 - falloff) / 0.55, 0, 1) ** 1.5).astype(np.float32)

    def render(self, items: Sequence[Item], world_from_camera: Array) -> Rendering:
        """The lens has no distortion."""
        canvas = Framebuffer(camera_matrix(self.intrinsics), self.size, world_from_camera)
        for panel in self._panels:
            canvas.draw_panel(panel)
        for item in items:
            canvas.draw_shadow(self._shadow_of(item))
        eye = world_from_camera[:3, 3]
        far_first = sorted(items, key=lambda item: -np.linalg.norm(item.centre - eye))
        areas = [canvas.draw_mesh(mesh_of(item.shape), item.world_from_item, n) for n, item in enumerate(far_first)]
        masks: dict[str, Array] = {}
        boxes: dict[str, Box] = {}
        visible: dict[str, float] = {}
        for number, (item, area) in enumerate(zip(far_first, areas, strict=True)):
            mask = canvas.owner == number
            visible[item.key] = min(int(np.count_nonzero(mask)) / max(area, 1), 1)
            if visible[item.key]:
                x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
                masks[item.key], boxes[item.key] = mask, (x, y, width, height)
        noise = self._noise[self._random.integers(64) :][: self.size[1]]
        return Rendering(cv2.add(canvas.image, noise, dtype=cv2.CV_8U), canvas.known_depth(), masks, boxes, visible)

    def render_right(self, items: Sequence[Item], world_from_left: Array, baseline_m: float = BASELINE_M) -> Array:
        """The other image of a rectified stereo pair."""
        return self.render(items, world_from_left @ rigid(np.eye(3), (baseline_m, 0, 0))).image

    def teaching_views(self, shape: str, count: int = 4) -> list[tuple[Array, Box]]:
        """Photographs of one thing alone on the table, turned a little further for each, with its box."""
        pose = looking_at(-0.2, 0.24, distance_m=0.6)
        turns = np.arange(count) * 360 / count + np.arange(count) % 2 * 35
        renderings = [self.render([Item(shape, -0.2, 0.28, turn)], pose) for turn in turns]
        return [(each.image, each.boxes[shape]) for each in renderings]

    def _shadow_of(self, item: Item) -> Panel:
        motion = item.world_from_item
        width, length = 2 * np.median(abs(mesh_of(item.shape).corners[..., :2]), axis=(0, 1)) * 1.4 + 0.06
        across, down = motion[:3, 0] * width, -motion[:3, 1] * length
        middle = motion[:3, 3] + (0.012, 0.012, -item.lift_m)
        return Panel(self._shadow, middle - (across + down) / 2, across, down)
