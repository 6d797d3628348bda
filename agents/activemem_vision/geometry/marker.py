"""The printed marker board: a ChArUco pattern that fits both A4 and Letter paper.

Its frame has the origin at its centre, x to the right, y up the page, and z out of the paper.
"""

import cv2
import numpy as np

from activemem_vision.geometry import Array

WORLD = "board"
"""The name of the world frame that the first board defines."""
COLUMNS, ROWS = 6, 4
SQUARE_M = 0.04
CELLS_PER_SQUARE = 8
"""A square holds a code of 6 cells, with one white cell on each side."""


def charuco(square_m: float = SQUARE_M) -> cv2.aruco.CharucoBoard:
    codes = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    return cv2.aruco.CharucoBoard((COLUMNS, ROWS), square_m, square_m * 6 / CELLS_PER_SQUARE, codes)


def marker_cells() -> Array:
    """The pattern in grey, with a pixel for each cell."""
    fine = 10  # OpenCV rounds a code's place to whole pixels
    size = (COLUMNS * CELLS_PER_SQUARE * fine, ROWS * CELLS_PER_SQUARE * fine)
    return np.asarray(charuco().generateImage(size))[fine // 2 :: fine, fine // 2 :: fine].copy()
