"""Boykov and Kolmogorov's max-flow on a 4-connected grid, compiled on first use and cached.

Two search trees grow from the source and the sink, and are repaired after each augmentation instead of rebuilt.
Nodes are the pixels of the grid with a border of one, whose edges have no capacity, so no step checks its bounds.
"""

import numpy as np
from numba import njit

from activemem_vision.geometry import Array

# Directions are numbered so that `k ^ 1` is the opposite of `k`. A node's parent is a direction, or one of two marks.
EAST, WEST, SOUTH, NORTH = range(4)
_TERMINAL, _ORPHAN = 4, 5
_SOURCE, _FREE, _SINK = 1, 0, -1
_UNREACHABLE = 1 << 30


def empty_grid(height: int, width: int) -> tuple[Array, Array]:
    """Zero capacities for `min_cut`, with the border."""
    return np.zeros((height + 2, width + 2), np.int32), np.zeros((height + 2, width + 2, 4), np.int32)


def min_cut(terminals: Array, edges: Array) -> tuple[int, Array]:
    """The maximum flow, and the smallest sink side of a minimum cut, as a mask without the border.

    `terminals` is each node's capacity from the source, or to the sink if negative. `edges` is its capacity towards
    each direction. Both come from `empty_grid`, and are left holding the residual graph.
    """
    flow, tree = _flow(terminals.reshape(-1), edges.reshape(-1, 4), terminals.shape[1])
    return int(flow), tree.reshape(terminals.shape)[1:-1, 1:-1] == _SINK


@njit(cache=True, nogil=True)
def _residual(edges: Array, side: int, parent: int, child: int, down: int) -> int:
    """The capacity of a tree's edge in the sense of its flow. `down` leads from the parent to the child."""
    return int(edges[parent, down] if side == _SOURCE else edges[child, down ^ 1])


@njit(cache=True, nogil=True)
def _depth(node: int, parents: Array, steps: Array, stamps: Array, depths: Array, clock: int) -> int:
    """The distance to the terminal, which is noted along the path so that this round walks it only once."""
    depth, at = 0, node
    while stamps[at] != clock:
        if parents[at] == _ORPHAN:
            return _UNREACHABLE
        if parents[at] == _TERMINAL:
            stamps[at], depths[at] = clock, 1
            break
        depth += 1
        at += steps[parents[at]]
    depth += int(depths[at])
    at, left = node, depth
    while stamps[at] != clock:
        stamps[at], depths[at] = clock, left
        left -= 1
        at += steps[parents[at]]
    return int(depth)


@njit(cache=True, nogil=True)
def _augment(
    tail: int, across: int, terminals: Array, edges: Array, parents: Array, steps: Array, orphans: Array
) -> tuple[int, int]:
    """Saturate the path through the edge that joins the trees. Returns the flow and the number of orphans."""
    head = tail + steps[across]
    flow = int(edges[tail, across])
    for side in range(_SINK, _SOURCE + 1, 2):
        at = tail if side == _SOURCE else head
        while parents[at] != _TERMINAL:
            up = parents[at]
            flow = min(flow, _residual(edges, side, at + steps[up], at, up ^ 1))
            at += steps[up]
        flow = min(flow, side * terminals[at])
    edges[tail, across] -= flow
    edges[head, across ^ 1] += flow
    count = 0
    for side in range(_SINK, _SOURCE + 1, 2):
        at = tail if side == _SOURCE else head
        while parents[at] != _TERMINAL:
            up = parents[at]
            parent = at + steps[up]
            edges[parent, up ^ 1] -= side * flow
            edges[at, up] += side * flow
            if _residual(edges, side, parent, at, up ^ 1) == 0:
                parents[at], orphans[count] = _ORPHAN, at
                count += 1
            at = parent
        terminals[at] -= side * flow
        if terminals[at] == 0:
            parents[at], orphans[count] = _ORPHAN, at
            count += 1
    return int(flow), count


@njit(cache=True, nogil=True)
def _flow(terminals: Array, edges: Array, stride: int) -> tuple[int, Array]:
    size = len(terminals)
    steps = np.empty(4, np.int64)
    steps[EAST], steps[WEST], steps[SOUTH], steps[NORTH] = 1, -1, stride, -stride
    tree, parents, active = np.zeros(size, np.int8), np.zeros(size, np.int8), np.zeros(size, np.int8)
    stamps, depths = np.zeros(size, np.int32), np.zeros(size, np.int32)
    # `queue` is a ring of the active nodes. None is in it twice and the border never is, so it cannot overflow.
    queue, orphans = np.zeros(size, np.int32), np.zeros(size, np.int32)
    first = last = total = clock = 0
    for node in range(size):
        if terminals[node]:
            tree[node] = _SOURCE if terminals[node] > 0 else _SINK
            parents[node], depths[node], active[node], queue[last] = _TERMINAL, 1, 1, node
            last += 1

    while first != last:
        node, across = int(queue[first]), -1
        side = tree[node]
        for k in range(4 if side != _FREE else 0):
            other = node + steps[k]
            if _residual(edges, side, node, other, k) == 0:
                continue
            if tree[other] == -side:
                across = k
                break
            if tree[other] == _FREE or (stamps[other] <= stamps[node] and depths[other] > depths[node]):
                if tree[other] == _FREE and not active[other]:
                    active[other], queue[last] = 1, other
                    last = (last + 1) % size
                tree[other], parents[other] = side, k ^ 1
                stamps[other], depths[other] = stamps[node], depths[node] + 1
        if across < 0:
            active[node] = 0
            first = (first + 1) % size
            continue

        if side == _SINK:
            node, across = node + steps[across], across ^ 1
        flow, count = _augment(node, across, terminals, edges, parents, steps, orphans)
        total += flow
        clock += 1
        while count:
            count -= 1
            orphan = int(orphans[count])
            side, best, least = tree[orphan], -1, _UNREACHABLE
            for k in range(4):
                other = orphan + steps[k]
                if tree[other] == side and _residual(edges, side, other, orphan, k ^ 1):
                    depth = _depth(other, parents, steps, stamps, depths, clock)
                    if depth < least:
                        best, least = k, depth
            if best >= 0:
                parents[orphan], stamps[orphan], depths[orphan] = best, clock, least + 1
                continue
            tree[orphan] = _FREE
            for k in range(4):
                other = orphan + steps[k]
                if tree[other] != side:
                    continue
                if not active[other] and _residual(edges, side, other, orphan, k ^ 1):
                    active[other], queue[last] = 1, other
                    last = (last + 1) % size
                if parents[other] == k ^ 1:
                    parents[other], orphans[count] = _ORPHAN, other
                    count += 1
    return total, tree
