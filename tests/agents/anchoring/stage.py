"""Coloured balls before a patterned wall, seen by cameras that look along +z: quick to draw, and exactly known."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from activemem import Blob, Episode, Intrinsics, Placement
from activemem_agents.anchoring.world import World
from activemem_agents.anchoring.write_cache import WriteCache
from activemem_schemas.kinds.detections import Region
from activemem_vision.geometry import rigid
from activemem_vision.places.camera_motion import Background
from activemem_vision.places.measurements import Detection, SearchedFrame, Viewpoint

LENS = Intrinsics(fx=280, fy=280, cx=160, cy=120)
WALL_M, PIXELS_PER_M = 1.4, 200
RED, BLUE, GREEN = (40, 40, 220), (220, 90, 30), (60, 190, 40)


def _wall():
    random, wall = np.random.default_rng(0), np.full((240, 1600, 3), 150, np.uint8)
    for x, y, width, height, grey in random.integers((0, 0, 5, 5, 0), (1600, 240, 18, 18, 255), (900, 5)).tolist():
        if not 75 < y < 150:
            cv2.rectangle(wall, (x, y), (x + width, y + height), (grey,) * 3, -1)
    return wall


WALL = _wall()


@dataclass(frozen=True)
class Ball:
    """One without a label is never detected."""

    label: str | None
    x: float
    colour: tuple = RED
    score: float = 0.8
    z: float = 1.0
    radius_m: float = 0.05
    track: str | None = None
    shows: str | None = None
    """As what it is among the frame's regions: an object or a person."""


def box_of(ball, camera_x=0.0):
    u, radius = round(160 + 280 * (ball.x - camera_x) / ball.z), round(280 * ball.radius_m / ball.z)
    return u - radius, 120 - radius, 2 * radius, 2 * radius


def photograph(balls, camera_x=0.0):
    """The image, its depth, and the detections of the balls that are wholly in it."""
    left = 640 + round(camera_x * PIXELS_PER_M)
    image, depth, found = WALL[:, left : left + 320].copy(), np.full((240, 320), WALL_M, np.float32), []
    for ball in sorted(balls, key=lambda ball: -ball.z):
        box = box_of(ball, camera_x)
        u, radius = box[0] + box[2] // 2, box[2] // 2
        cv2.circle(image, (u, 120), radius, ball.colour, -1)
        cv2.circle(depth, (u, 120), radius, ball.z - ball.radius_m / 2, -1)
        if ball.label and radius <= u <= 320 - radius:
            found.append(Detection(ball.label, box, ball.score, ball.track))
    return image, depth, found


@dataclass(frozen=True)
class Mode:
    """One of a camera's resolutions: the middle `window` of a photograph, scaled to `size`."""

    size: tuple = (320, 240)
    window: tuple = (320, 240)

    def apply(self, image, depth, found):
        (width, height), (x, y) = self.window, np.divide(self.size, self.window).tolist()
        left, top = (320 - width) // 2, (240 - height) // 2
        window = np.s_[top : top + height, left : left + width]
        boxes = [((u - left) * x, (v - top) * y, w * x, h * y) for u, v, w, h in (each.box for each in found)]
        return (
            cv2.resize(image[window], self.size, interpolation=cv2.INTER_AREA),
            cv2.resize(depth[window], self.size, interpolation=cv2.INTER_NEAREST),
            [replace(each, box=box) for each, box in zip(found, boxes, strict=True)],
            Intrinsics(fx=LENS.fx * x, fy=LENS.fy * y, cx=(LENS.cx - left) * x, cy=(LENS.cy - top) * y),
        )


class Stage:
    """Shows scenes to a `World`, a second apart. The rigs are those of the stories, and "unposed", which has depth."""

    def __init__(self, rig="depth"):
        self.rig, self.world, self.time_s, self.changes = rig, World(), 0, []
        self.mode = Mode()

    def show(
        self,
        times,
        *balls,
        camera_x=0.0,
        camera="a",
        world="room",
        at_s=None,
        sought=("cup", "can"),
        pixels=True,
        gain=1.0,
        last=False,
    ):
        image, depth, found, lens = self.mode.apply(*photograph(balls, camera_x))
        image = cv2.convertScaleAbs(image, alpha=gain)
        posed, lens = self.rig in ("depth", "pose"), None if self.rig == "webcam" else lens
        placement = Placement(world=world, world_from_camera=rigid(np.eye(3), (camera_x, 0, 0))) if posed else None
        picture = Blob.of(image[::8, ::8].tobytes()) if pixels else None
        regions = tuple(Region(shows=ball.shows, box=box_of(ball, camera_x)) for ball in balls if ball.shows)
        movable = [each.box for each in (*found, *regions)]
        for number in range(1, times + 1):
            self.time_s += at_s is None
            time_s, background = self.time_s if at_s is None else at_s, Background(image, movable) if pixels else None
            viewpoint = Viewpoint(camera, time_s, *self.mode.size, lens, placement, picture, background)
            ranged = self.rig in ("depth", "unposed")
            look = (
                SearchedFrame(viewpoint, image, depth if ranged else None, regions)
                if pixels
                else SearchedFrame(viewpoint)
            )
            self.take(self.world.see(replace(look, last=last and number == times), found, sought))

    def take(self, changes):
        self.changes += changes

    @property
    def episodes(self):
        return [change.type for change in self.changes if not change.continues]

    @property
    def places(self):
        """The x of each present anchor."""
        return sorted(round(float(belief.place.fix.position[0]), 1) for belief in self.world.anchors if belief.present)


class RecordedStage(Stage):
    """One with a write cache, which keeps what the memory would hold."""

    def __init__(self, rig="depth"):
        super().__init__(rig)
        self.cache, self.documents = WriteCache(self.world), {}

    def take(self, changes):
        super().take(changes)
        batch = self.cache.update(changes, now_s=self.time_s)
        self.documents |= {each.id: each for each in (*batch.inserts, *batch.replaces)}
        for id in batch.removes:
            del self.documents[id]

    @property
    def anchors(self):
        return [entry.anchor for entry in self.cache.entries.values()]

    def episodes_of(self, anchor):
        return [each for each in self.documents.values() if isinstance(each, Episode) and each.anchor == anchor.id]
