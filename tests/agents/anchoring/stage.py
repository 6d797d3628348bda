"""Coloured balls before a patterned wall, seen by cameras that look along +z: quick to draw, and exactly known."""

from dataclasses import dataclass

import cv2
import numpy as np

from activemem import Intrinsics, Placement
from activemem_agents.anchoring.backdrop import Backdrop
from activemem_agents.anchoring.glimpses import Detection, Look, Viewpoint
from activemem_agents.anchoring.world import World
from activemem_agents.vision.geometry import rigid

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


def photograph(balls, camera_x=0.0):
    """The image, its depth, and the detections of the balls that are wholly in it."""
    left = 640 + round(camera_x * PIXELS_PER_M)
    image, depth, found = WALL[:, left : left + 320].copy(), np.full((240, 320), WALL_M, np.float32), []
    for ball in sorted(balls, key=lambda ball: -ball.z):
        u, radius = round(160 + 280 * (ball.x - camera_x) / ball.z), round(280 * ball.radius_m / ball.z)
        cv2.circle(image, (u, 120), radius, ball.colour, -1)
        cv2.circle(depth, (u, 120), radius, ball.z - ball.radius_m / 2, -1)
        if ball.label and radius + 2 < u < 318 - radius:
            box = u - radius, 120 - radius, 2 * radius, 2 * radius
            found.append(Detection(ball.label, box, ball.score, ball.track))
    return image, depth, found


class Stage:
    """Shows scenes to a `World`, a second apart. The rigs are those of the stories."""

    def __init__(self, rig="depth"):
        self.rig, self.world, self.time_s, self.changes = rig, World(), 0, []

    def show(self, times, *balls, camera_x=0.0, camera="a", at_s=None, sought=("cup", "can"), pixels=True, gain=1.0):
        image, depth, found = photograph(balls, camera_x)
        image = cv2.convertScaleAbs(image, alpha=gain)
        posed = self.rig != "webcam"
        placement = Placement(world="room", world_from_camera=rigid(np.eye(3), (camera_x, 0, 0))) if posed else None
        for _ in range(times):
            self.time_s += at_s is None
            time_s, backdrop = self.time_s if at_s is None else at_s, Backdrop(image) if pixels else None
            viewpoint = Viewpoint(camera, time_s, 320, 240, LENS if posed else None, placement, None, backdrop)
            look = Look(viewpoint, image, depth if self.rig == "depth" else None) if pixels else Look(viewpoint)
            self.changes += self.world.see(look, found, sought)

    @property
    def episodes(self):
        return [change.type for change in self.changes if not change.continues]

    @property
    def places(self):
        """The x of each present anchor."""
        return sorted(round(float(thing.spot.fix.position[0]), 1) for thing in self.world.anchors if thing.present)
