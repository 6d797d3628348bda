"""What happens on the rendered desk, and how it is filmed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from activemem_agents.camera.capture import Capture
from activemem_agents.camera.recorder import Recorder
from activemem_vision import sim
from activemem_vision.geometry import Array, look_at
from activemem_vision.geometry.calibration import Calibration, Lens
from activemem_vision.sim import Item
from activemem_vision.sim.furniture import surface_height_m

FPS = 5
DURATION_S = 24
BEFORE_THE_MOVE_S = 3
TAUGHT = ("mug", "can", "tea box", "puzzle")
UNTAUGHT = "book"
PLACES = {"tea box": "desk", "puzzle": "shelf"}
"""What a user would call the sub-scene under each of these."""
SCENES = {"desk": "tea break", "shelf": "storage"}
"""The kind of scene that each place is labelled as."""
CAPTIONS = (
    (0, "The camera finds the printed board, which is the origin of its map."),
    (4, "The mug is carried to the shelf."),
    (6, "The board is out of view, and landmarks give the pose."),
    (8, "There is a book too, which nobody has taught."),
    (10, "Behind the camera's back, the can is taken away."),
    (14, "The camera is back, and the can's place is empty."),
    (20, "The can is put back."),
)
"""From which second on. They are for the person: the agents get only the videos and the calibration."""


def _ease(time_s: float, times_s: Sequence[float], values: Sequence[float]) -> float:
    """Moves between values as a hand does, starting and stopping gently."""
    step, share = divmod(float(np.interp(time_s, times_s, range(len(times_s)))), 1)
    return float(np.interp(step + share**2 * (3 - 2 * share), range(len(values)), values))


def items_at(time_s: float) -> list[Item]:
    x, y = _ease(time_s, (4.2, 6.6), (0.25, 0.52)), _ease(time_s, (4.6, 6.8), (0.1, 0.42))
    height_m = _ease(time_s, (4, 5.6, 7), (0, 0.17, sim.SHELF_HEIGHT_M))
    items = [
        Item("mug", x, y, lift_m=height_m - surface_height_m(x, y)),
        Item("tea box", -0.2, 0.25, 15),
        Item("puzzle", 0.8, 0.43, 30),
        Item(UNTAUGHT, 0.66, 0.13, -15),
    ]
    if not 10 <= time_s < 19.6:
        items.append(Item("can", 0.05, 0.26, lift_m=_ease(time_s, (19.6, 20.6), (0.3, 0)) * (time_s > 10)))
    return items


def camera_at(time_s: float) -> Array:
    """`world_from_camera` of someone who stands at the desk, steps to the right, and steps back."""
    right = _ease(time_s, (3.6, 7.4, 11, 14.2), (0, 1, 1, 0.15))
    away = _ease(time_s, (11, 14.2), (0, 0.08))
    sway = np.sin(time_s * np.array([0.9, 0.7, 1.1])) * (0.05, 0.015, 0.015)
    eye = np.array([0.06 + 0.54 * right, -0.46 + 0.08 * right - away, 0.52 + 0.04 * right + away / 2]) + sway
    return look_at(eye, (0.06 + 0.62 * right, 0.17 + 0.13 * right, 0.06 * right))


def film(folder: Path) -> Iterator[int]:
    """Saves the story as a stereo recording with no poses and no depth, and counts its frames."""
    scene, lens = sim.Desk(), Lens.alone(sim.INTRINSICS)
    with Recorder(folder, sim.SIZE, FPS, Calibration(sim.SIZE, lens, lens.shifted(sim.BASELINE_M))) as recorder:
        for number in range(FPS * DURATION_S):
            time_s = number / FPS
            items, pose = items_at(time_s), camera_at(time_s)
            recorder.add(Capture(time_s, scene.render(items, pose).image, scene.render_right(items, pose)))
            yield number
