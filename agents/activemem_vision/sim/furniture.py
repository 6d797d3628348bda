"""What never moves: the room, the table with its papers and marker board, and the shelf that stands on it."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from activemem_vision.geometry import Array, marker
from activemem_vision.sim import textures
from activemem_vision.sim.raster import Panel

TABLE = (-0.65, -0.25, 1.25, 0.62)
"""Least x and y, then greatest, in metres. Its top is z = 0, with the board's centre at the origin."""
SHELF = (0.3, 0.34, 1.05, 0.62)
SHELF_HEIGHT_M = 0.14
_FLOOR_M = -0.74


def surface_height_m(x: float, y: float) -> float:
    return SHELF_HEIGHT_M if SHELF[0] <= x <= SHELF[2] and SHELF[1] <= y <= SHELF[3] else 0.0


def _panel(texture: Array, corner: ArrayLike, across: ArrayLike, down: ArrayLike, samples: int = 1) -> Panel:
    return Panel(texture, np.array(corner, float), np.array(across, float), np.array(down, float), samples)


def _top(texture: Array, extent: tuple[float, float, float, float], z: float) -> Panel:
    left, front, right, back = extent
    return _panel(texture, (left, back, z), (right - left, 0, 0), (0, front - back, 0))


def _lying(texture: Array, x: float, y: float, turn_deg: float, pixels_per_m: float = 1000, samples: int = 2) -> Panel:
    cosine, sine = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
    across = np.array([cosine, sine, 0]) * texture.shape[1] / pixels_per_m
    down = np.array([sine, -cosine, 0]) * texture.shape[0] / pixels_per_m
    return _panel(texture, np.array([x, y, 0]) - (across + down) / 2, across, down, samples)


def _hanging(texture: Array, x: float, z: float) -> Panel:
    height, width = np.array(texture.shape[:2]) / 1000
    return _panel(texture, (x - width / 2, TABLE[3], z + height / 2), (width, 0, 0), (0, 0, -height), 2)


def _board() -> Panel:
    cells = np.pad(marker.marker_cells(), 4, constant_values=255)
    sheet = cv2.cvtColor(np.kron(np.where(cells, 242, 30), np.ones((8, 8))).astype(np.uint8), cv2.COLOR_GRAY2BGR)
    return _lying(sheet, 0, 0, 0, 8 * marker.CELLS_PER_SQUARE / marker.SQUARE_M, samples=3)


def furnish(seed: int, *, board: bool) -> list[Panel]:
    """In the order of drawing. The seed changes the grain and the print, but not where anything is."""
    random = np.random.default_rng(seed)
    left, front, right, back = TABLE
    shelf_left, shelf_front, shelf_right, _ = SHELF
    rise, deep, wide = SHELF_HEIGHT_M, back - shelf_front, shelf_right - shelf_left
    drawers = textures.wood(random, 500, 94, (72, 92, 122))
    for number, x in enumerate((4, 170, 336)):
        cv2.rectangle(drawers, (x, 10), (x + 159, 86), (44, 56, 76), 2)
        drawers[36:60, x + 52 : x + 108] = (200, 214, 220)
        textures.write(drawers, ("PENS", "BITS", "MAIL")[number], x + 80, 54, 16, textures.INK)
    side = textures.wood(random, 186, 94, (62, 80, 106))
    return [
        _top(textures.speckled(random, 700, 500, (112, 104, 100), 0.05), (-3, -4, 4, back), _FLOOR_M),
        _panel(textures.speckled(random, 1400, 500, (212, 214, 208), 0.012), (-3, back, 1.8), (7, 0, 0), (0, 0, -2.54)),
        _hanging(textures.skyline(random, 330, 220, "NIGHT TRAINS"), -0.3, 0.2),
        _hanging(textures.note(random, 150, 170, "MAY"), 0.09, 0.19),
        _hanging(textures.chart(random, 260, 150, "BATTERY LIFE"), 0.56, 0.3),
        _hanging(textures.skyline(random, 260, 170, "HARBOUR"), 0.93, 0.3),
        _top(textures.wood(random, 1270, 580, (128, 168, 204)), TABLE, 0),
        _panel(textures.wood(random, 900, 16, (92, 124, 156)), (left, front, 0), (right - left, 0, 0), (0, 0, -0.035)),
        _lying(textures.note(random, 170, 210, "TO DO"), -0.42, 0.02, 9),
        _lying(textures.chart(random, 230, 150, "WEEK 21"), 0.42, -0.12, -7),
        _lying(textures.note(random, 84, 84, "CALL", (150, 232, 246)), 0.24, -0.15, 14),
        _lying(textures.note(random, 190, 230, "LAB NOTES"), 0.98, 0.05, -12),
        _lying(textures.skyline(random, 190, 130, "LISBON"), 0.72, -0.1, 11),
        _lying(textures.note(random, 130, 96, "IDEAS", (226, 214, 246)), 0.1, 0.5, -5),
        *([_board()] if board else []),
        _panel(side, (shelf_left, back, rise), (0, -deep, 0), (0, 0, -rise)),
        _panel(side, (shelf_right, shelf_front, rise), (0, deep, 0), (0, 0, -rise)),
        _panel(drawers, (shelf_left, shelf_front, rise), (wide, 0, 0), (0, 0, -rise)),
        _top(textures.wood(random, 500, 186, (92, 118, 152)), SHELF, rise),
    ]
