import itertools

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

from activemem_vision.stereo.expansion import Labelling
from activemem_vision.stereo.maxflow import EAST, NORTH, SOUTH, WEST, empty_grid, min_cut


def random_grid(random):
    height, width = random.integers(1, 25, 2)
    terminals, edges = empty_grid(height, width)
    terminals[1:-1, 1:-1] = random.integers(-30, 31, (height, width)) * (
        random.random((height, width)) < random.random()
    )
    edges[1:-1, 1:-1] = random.integers(0, random.integers(2, 40), (height, width, 4))
    edges[:, -2, EAST] = edges[:, 1, WEST] = edges[-2, :, SOUTH] = edges[1, :, NORTH] = 0
    return terminals, edges


def as_matrix(terminals, edges):
    """The source and the sink are the last two nodes."""
    size, stride = terminals.size, terminals.shape[1]
    matrix = np.zeros((size + 2, size + 2), np.int32)
    matrix[size, :size], matrix[:size, size + 1] = terminals.ravel().clip(0), (-terminals.ravel()).clip(0)
    for direction, step in ((EAST, 1), (WEST, -1), (SOUTH, stride), (NORTH, -stride)):
        nodes = np.flatnonzero(edges[..., direction])
        matrix[nodes, nodes + step] = edges[..., direction].ravel()[nodes]
    return matrix


def test_the_flow_is_scipys_and_the_cut_carries_it():
    random = np.random.default_rng(0)
    for _ in range(100):
        terminals, edges = random_grid(random)
        matrix = as_matrix(terminals, edges)
        flow, sink_side = min_cut(terminals, edges)
        assert flow == maximum_flow(csr_array(matrix), len(matrix) - 2, len(matrix) - 1).flow_value
        side = np.append(np.pad(sink_side, 1), [False, True])
        assert matrix[np.ix_(~side, side)].sum() == flow


def energy(planes, costs, weights, crease=0.4, largest_gap=2.0):
    total = costs.sum()
    for y, x, south in np.ndindex(*costs.shape, 2):
        v, u = y + south, x + 1 - south
        if v < costs.shape[0] and u < costs.shape[1] and (difference := planes[y, x] - planes[v, u]).any():
            gap = (abs(difference @ (x, y, 1)) + abs(difference @ (u, v, 1))) / 2
            total += weights[south, y, x] * (crease + min(gap, largest_gap))
    return total


@pytest.mark.parametrize("seed", range(4))
def test_an_expansion_is_the_best_of_all_moves_in_its_window(seed):
    random = np.random.default_rng(seed)
    weights, offered, plane = random.random((2, 4, 5)), 4 * random.random((2, 3)), np.array([0.3, -0.2, 1])
    labelling = Labelling(
        random.integers(0, 3, (4, 5)), 4 * random.random((4, 5)), weights, crease=0.4, largest_gap=2.0
    )
    energies = []
    for choice in itertools.product([False, True], repeat=6):
        planes, costs, switched = labelling.planes.copy(), labelling.costs.copy(), np.reshape(choice, (2, 3))
        planes[1:3, 1:4][switched], costs[1:3, 1:4][switched] = plane, offered[switched]
        energies.append(energy(planes, costs, weights))
    labelling.expand(plane, (1, 3, 1, 4), offered)
    assert energy(labelling.planes, labelling.costs, weights) == pytest.approx(min(energies), abs=0.05)
