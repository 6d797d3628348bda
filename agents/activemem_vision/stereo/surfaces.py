"""Joins the cut's facets into whole planar surfaces."""

import heapq

import numpy as np

from activemem_vision.geometry import Array

_RIDGE = np.diag([1e-3, 1e-3, 1e-9])


def joined(labels: Array, disparity: Array, tolerance_px: float) -> Array:
    """Each pixel's surface, from 0 for the largest.

    Neighbours are joined, the best fitting first, while one plane fits each to `tolerance_px` (root mean square).
    """
    labels = np.unique(labels, return_inverse=True)[1].reshape(labels.shape)
    rows, columns = np.indices(labels.shape)
    terms = [each.ravel().astype(float) for each in (columns, rows, np.ones_like(rows), disparity)]
    moments = np.array([[np.bincount(labels.ravel(), a * b) for a in terms] for b in terms]).T
    neighbours = _neighbours(labels)
    owners = np.arange(len(moments))

    def misfit(first: int, second: int) -> float:
        both = moments[first] + moments[second]
        plane = np.append(np.linalg.solve(both[:3, :3] + _RIDGE, both[:3, 3]), -1)
        return max(float(plane @ each @ plane / each[2, 2]) for each in (moments[first], moments[second]))

    while True:
        queue = [(misfit(a, b), a, b) for a, others in enumerate(neighbours) for b in others if a < b]
        queue = [entry for entry in queue if entry[0] < tolerance_px**2]
        if not queue:
            break
        heapq.heapify(queue)
        while queue:
            queued, first, second = heapq.heappop(queue)
            first, second = int(owners[first]), int(owners[second])
            if first == second or (present := misfit(first, second)) >= tolerance_px**2:
                continue
            if present > queued:
                heapq.heappush(queue, (present, first, second))
                continue
            moments[first] += moments[second]
            owners[owners == second] = first
            for other in neighbours[second]:
                neighbours[other].discard(second)
                if other != first:
                    neighbours[other].add(first)
                    neighbours[first].add(other)
            neighbours[second] = set()
    surfaces = owners[labels]
    by_size = np.argsort(-np.bincount(surfaces.ravel()), kind="stable")
    return np.asarray(np.argsort(by_size).astype(np.int32)[surfaces])


def _neighbours(labels: Array) -> list[set[int]]:
    neighbours: list[set[int]] = [set() for _ in range(labels.max() + 1)]
    for here, there in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
        for first, second in zip(here[here != there].tolist(), there[here != there].tolist(), strict=True):
            neighbours[first].add(second)
            neighbours[second].add(first)
    return neighbours
