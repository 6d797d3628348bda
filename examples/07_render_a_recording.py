"""Render a robot's recording, with depth and poses, into the folder `desk`. The tutorial plays it.

A camera circles a little before a desk for 8 s. The mug is moved after 3 s, and the can is taken away after 4 s.
"""

from pathlib import Path

import numpy as np

from activemem_agents.camera.capture import Capture
from activemem_agents.camera.recorder import Recorder
from activemem_vision.geometry.calibration import Calibration, Lens
from activemem_vision.sim import INTRINSICS, SIZE, Desk, Item, looking_at

FPS = 4

desk = Desk(board=False)
with Recorder(Path("desk"), SIZE, FPS, Calibration(SIZE, Lens.alone(INTRINSICS))) as recorder:
    for time_s in np.arange(0, 8, 1 / FPS):
        items = [Item("mug", np.interp(time_s, (3, 4), (-0.1, 0.25)), 0.1), Item("tea box", -0.15, 0.3, 15)]
        if time_s < 4:
            items.append(Item("can", 0.1, 0.3))
        pose = looking_at(0.05, 0.2, turn_deg=2 * time_s - 8)
        seen = desk.render(items, pose)
        recorder.add(
            Capture(time_s, seen.image, depth_mm=(seen.depth * 1000).astype(np.uint16), world_from_camera=pose)
        )
        if time_s == 0:
            print("Boxes in the first frame:", seen.boxes)
