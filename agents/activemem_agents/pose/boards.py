"""Finds the corners of a board. Its frame has the origin at its centre, x along its rows, and z out of the paper."""

from dataclasses import dataclass

import cv2
import numpy as np

from activemem_schemas.kinds.landmarks import Board
from activemem_vision.geometry import Array, marker

_LEAST_CORNERS = 6
_REFINEMENT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.005)


@dataclass(frozen=True)
class BoardCorners:
    """Those of a board's inner corners that one picture shows."""

    numbers: Array
    points: Array
    pixels: Array


class BoardFinder:
    def __init__(self, board: Board) -> None:
        chess = board.chessboard
        self._shape = (chess.rows, chess.columns) if chess else (marker.ROWS - 1, marker.COLUMNS - 1)
        self._charuco = None if chess else cv2.aruco.CharucoDetector(marker.charuco())
        rows, columns = (each.ravel() - each.mean() for each in np.indices(self._shape))
        self._points = np.column_stack([columns, -rows, 0 * rows]) * board.square_m
        self.half_size_m: Array = self._points[:, :2].max(0) + board.square_m

    def find(self, grey: Array) -> BoardCorners | None:
        numbers, pixels = self._find_marker(grey) if self._charuco else self._find_chessboard(grey)
        points = self._points[numbers]
        if len(numbers) < _LEAST_CORNERS or _nearly_in_line(numbers, self._shape[1]):
            return None
        # The window must stay within the squares, and clear of the codes in the marker board's white ones.
        gaps = np.linalg.norm(pixels[:, None] - pixels, axis=2) + np.diag(np.full(len(pixels), np.inf))
        reach = int(np.clip(gaps.min() * (0.14 if self._charuco else 0.35), 2, 9))
        refined = cv2.cornerSubPix(grey, pixels.astype(np.float32), (reach, reach), (-1, -1), _REFINEMENT)
        return BoardCorners(numbers, points, refined.reshape(-1, 2).astype(float))

    def _find_marker(self, grey: Array) -> tuple[Array, Array]:
        assert self._charuco is not None
        pixels, numbers, _, _ = self._charuco.detectBoard(grey)
        return _NOTHING if numbers is None else (numbers.ravel(), pixels.reshape(-1, 2))

    def _find_chessboard(self, grey: Array) -> tuple[Array, Array]:
        flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK
        found, pixels = cv2.findChessboardCorners(grey, self._shape[::-1], flags=flags)
        if not found:
            return _NOTHING
        # OpenCV may start from any corner. Here the rows run as on a page, and the first inner square is dark.
        grid = pixels.reshape(*self._shape, 2)
        if np.linalg.det(np.array([grid[0, -1], grid[-1, 0]]) - grid[0, 0]) < 0:
            grid = grid[::-1]
        middles = np.rint((grid[:-1, :-1] + grid[1:, 1:]) / 2).astype(int)
        shades = grey[middles[..., 1], middles[..., 0]]
        like_first = np.indices(shades.shape).sum(0) % 2 == 0
        if shades[like_first].mean() > shades[~like_first].mean():
            grid = grid[::-1, ::-1]
        return np.arange(len(self._points)), grid.reshape(-1, 2)


_NOTHING = (np.zeros(0, int), np.zeros((0, 2)))


def _nearly_in_line(numbers: Array, columns: int) -> bool:
    """A homography needs two corners off any one line."""
    return any(np.bincount(lines).max() > len(numbers) - 2 for lines in np.divmod(numbers, columns))
