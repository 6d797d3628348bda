"""Finds a rigid set of markers among points, without trying every assignment.

Each possible pairing of a marker with a point is a node. Two nodes are joined if they put the two markers the right
distance apart. A device is then a clique, which is grown greedily from the few nodes that lie in most triangles.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from activemem_agents.outside_in.blobs import Cloud
from activemem_vision.geometry import Array, align, transform

_SEEDS = 12
_MOST_NODES = 500


@dataclass(frozen=True)
class MarkerMatch:
    markers: Array
    points: Array
    """Indices into the cloud, one for each of `markers`."""
    pose: Array
    error_m: float


def as_cloud(points: Array) -> Cloud:
    return Cloud(points, np.arange(len(points)).repeat(2).reshape(-1, 2))


def find_matches(
    model: Array, cloud: Cloud, fewest: int, tolerance_m: float, allowed: Array | None = None
) -> list[MarkerMatch]:
    """Distinct matches of at least `fewest` markers, best first. `allowed[marker, point]` narrows the pairings."""
    if len(cloud.points) < fewest:
        return []
    wanted, found = cdist(model, model), cdist(cloud.points, cloud.points)
    found[(cloud.blobs[:, None] == cloud.blobs[None]).any(axis=2)] = np.inf  # one blob cannot be two markers
    np.fill_diagonal(wanted, -np.inf)
    if allowed is None:
        neighbours = (found < wanted.max() + tolerance_m).sum(axis=1)
        allowed = np.broadcast_to(neighbours >= fewest - 1, (len(model), len(found)))
    markers, points = np.nonzero(allowed)
    joined = abs(wanted[markers][:, markers] - found[points][:, points]) < tolerance_m
    matches = []
    for clique in _cliques(joined, fewest):
        source, target = model[markers[clique]], cloud.points[points[clique]]
        pose = align(source, target)
        errors = np.linalg.norm(transform(pose, source) - target, axis=1)
        if errors.max() < tolerance_m:  # a mirror image has the right distances too
            matches.append(MarkerMatch(markers[clique], points[clique], pose, float(errors.mean())))
    return sorted(matches, key=lambda match: (-len(match.markers), match.error_m))


def _cliques(joined: Array, fewest: int) -> list[list[int]]:
    degrees = joined.sum(axis=1)
    nodes = np.argsort(-degrees, kind="stable")[: min(int((degrees >= fewest - 1).sum()), _MOST_NODES)]
    joined = joined[nodes][:, nodes]
    weights = joined.astype(np.float32)
    triangles = (weights @ weights * weights).sum(axis=1)
    cliques: list[list[int]] = []
    covered: set[int] = set()
    for seed in np.argsort(-triangles, kind="stable")[: _SEEDS + fewest].tolist():
        if seed in covered or triangles[seed] < (fewest - 1) * (fewest - 2):
            continue
        clique, open_nodes = [seed], np.flatnonzero(joined[seed])
        while len(open_nodes):
            best = int(open_nodes[joined[open_nodes][:, open_nodes].sum(axis=1).argmax()])
            clique.append(best)
            open_nodes = open_nodes[joined[best, open_nodes]]
        if len(clique) >= fewest:
            covered.update(clique)
            cliques.append(nodes[clique].tolist())
    return cliques
