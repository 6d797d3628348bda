"""A labelling of pixels by planes `d = a x + b y + c`, improved by expansion moves.

The energy is each pixel's matching cost plus, between neighbours on different planes, a fixed price and the truncated
gap between the planes at both pixels. That is a metric on planes, so one cut finds the best move exactly.
"""

import numpy as np
from numba import njit

from activemem_vision.geometry import Array
from activemem_vision.stereo.maxflow import EAST, SOUTH, empty_grid, min_cut

Window = tuple[int, int, int, int]
"""Top, bottom, left and right, as for slices."""

_UNITS = 256
"""Integer capacities for each unit of energy."""


class Labelling:
    """It starts with level planes. `weights` (2, height, width) scale the price towards the east and the south."""

    def __init__(self, levels: Array, costs: Array, weights: Array, *, crease: float, largest_gap: float) -> None:
        self.planes = np.zeros((*levels.shape, 3), np.float32)
        self.planes[..., 2] = levels
        self.labels = levels.astype(np.int32)
        self.costs = costs
        """What each pixel's present plane costs it."""
        self._next_label = int(levels.max()) + 1
        self._weights = weights
        self._prices = (crease, largest_gap)

    @property
    def disparity(self) -> Array:
        rows, columns = np.indices(self.labels.shape, np.float32)
        return np.asarray(self.planes[..., 0] * columns + self.planes[..., 1] * rows + self.planes[..., 2])

    def expand(self, plane: Array, window: Window, costs: Array) -> None:
        """Give `plane`, at `costs`, to the set of pixels in `window` that lowers the energy most."""
        top, bottom, left, right = window
        plane, area = np.asarray(plane, np.float32), np.s_[top:bottom, left:right]
        terminals, edges = empty_grid(bottom - top, right - left)
        terminals[1:-1, 1:-1] = np.rint(_UNITS * (costs - self.costs[area]))
        _add_smoothness(self.planes, plane, self._weights, self._prices, window, terminals, edges)
        _, switched = min_cut(terminals, edges)
        self.planes[area][switched] = plane
        self.costs[area][switched] = costs[switched]
        self.labels[area][switched] = self._next_label
        self._next_label += 1


@njit(cache=True, nogil=True)
def _price(a: float, b: float, c: float, y: int, x: int, south: int, prices: tuple[float, float]) -> float:
    """Between the pixel and its neighbour, whose planes differ by (a, b, c)."""
    if a == 0 and b == 0 and c == 0:
        return 0.0
    gap = a * x + b * y + c
    return prices[0] + min((abs(gap) + abs(gap + (b if south else a))) / 2, prices[1])


@njit(cache=True, nogil=True)
def _add_smoothness(
    planes: Array,
    plane: Array,
    weights: Array,
    prices: tuple[float, float],
    window: Window,
    terminals: Array,
    edges: Array,
) -> None:
    """The graph in which a pixel on the sink's side takes `plane`. Pixels outside the window keep theirs."""
    top, bottom, left, right = window
    height, width = planes.shape[:2]
    a, b, c = plane[0], plane[1], plane[2]
    for y in range(max(top - 1, 0), bottom):
        for x in range(max(left - 1, 0), right):
            i, j, inside = y - top + 1, x - left + 1, y >= top and x >= left
            pa, pb, pc = planes[y, x, 0], planes[y, x, 1], planes[y, x, 2]
            for south in range(2):
                v, u = y + south, x + 1 - south
                if v >= height or u >= width:
                    continue
                qa, qb, qc = planes[v, u, 0], planes[v, u, 1], planes[v, u, 2]
                weight = _UNITS * weights[south, y, x]
                neither = round(weight * _price(pa - qa, pb - qb, pc - qc, y, x, south, prices))
                only_this = round(weight * _price(a - qa, b - qb, c - qc, y, x, south, prices))
                only_other = round(weight * _price(pa - a, pb - b, pc - c, y, x, south, prices))
                other_inside = top <= v < bottom and left <= u < right
                if inside and other_inside:
                    # Splitting the terms evenly keeps flow local, which makes the cut several times faster.
                    share = (only_this - only_other - neither) // 2
                    terminals[i, j] += share
                    terminals[i + south, j + 1 - south] -= neither + share
                    direction = SOUTH if south else EAST
                    edges[i, j, direction] = max(only_other + share, 0)
                    edges[i + south, j + 1 - south, direction ^ 1] = max(only_this - neither - share, 0)
                elif inside:
                    terminals[i, j] += only_this - neither
                elif other_inside:
                    terminals[i + south, j + 1 - south] += only_other - neither
