"""A rendered desk, with the truth about it: for the demo, the tests and the benchmarks.

desk = Desk(seed=1)
seen = desk.render([Item("mug", 0.25, 0.1), Item("ball", 0.6, 0.45)], looking_at(0.3, 0.2))
seen.image, seen.depth, seen.boxes["mug"]
"""

from activemem_vision.sim.furniture import SHELF, SHELF_HEIGHT_M, TABLE
from activemem_vision.sim.scene import BASELINE_M, INTRINSICS, SIZE, Desk, Item, Rendering, looking_at
from activemem_vision.sim.shapes import OBJECTS, OCCLUDER

__all__ = [
    "BASELINE_M",
    "INTRINSICS",
    "OBJECTS",
    "OCCLUDER",
    "SHELF",
    "SHELF_HEIGHT_M",
    "SIZE",
    "TABLE",
    "Desk",
    "Item",
    "Rendering",
    "looking_at",
]
