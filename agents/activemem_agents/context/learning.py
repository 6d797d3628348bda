"""Learns a network's tables and its structure from labelled examples, in which objects may be unobserved."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from activemem_agents.context.network import NO_PARENT, Array, Evidence, Network
from activemem_agents.context.settings import ContextSettings
from activemem_schemas.kinds.scenes import ContextModel, ModelName
from activemem_schemas.names import stable_id

_LINK_SHARES = (1 / 16, 1 / 4, 1)
"""The structures that compete with naive Bayes: these shares of the strongest links."""


@dataclass(frozen=True)
class LabelledExample:
    scene: str
    evidence: Evidence
    complete: bool = False
    """Whether objects that the evidence does not name are absent, rather than unobserved."""


@dataclass(frozen=True)
class LearnedNetwork:
    network: Network
    examples: int
    held_out_accuracy: float | None

    def document(self, name: ModelName, plane: str | None = None, camera: str | None = None) -> ContextModel:
        return ContextModel(
            id=stable_id(ContextModel.KIND, name, plane or "", camera or ""),
            name=name,
            plane=plane,
            camera=camera,
            examples=self.examples,
            links=int((self.network.parents != NO_PARENT).sum()),
            held_out_accuracy=self.held_out_accuracy,
            BIF=self.network.to_bif(name),
        )


def learn(examples: Sequence[LabelledExample], settings: ContextSettings | None = None) -> LearnedNetwork:
    """The simplest structure that no richer one clearly beats on held-out examples, fitted to all of them."""
    settings = settings or ContextSettings()
    scenes, truth = np.unique([example.scene for example in examples], return_inverse=True)
    labels, seen = _tabulate(examples, truth, settings.most_objects)

    def fitted(rows: Array, smoothing: float, links: Sequence[tuple[int, int]] = ()) -> Network:
        parents = _oriented(links, len(labels))
        prior, present = _tables(seen[rows], truth[rows], len(scenes), parents, smoothing, settings.link_smoothing)
        return Network(scenes.tolist(), prior, labels, parents, present)

    everything, folds = np.ones(len(examples), bool), _folds(truth, settings.folds)
    if len(examples) < settings.fewest_for_links or len(scenes) < 2 or len(folds) < 2:
        return LearnedNetwork(fitted(everything, settings.smoothings[0]), len(examples), None)

    def held_out(smoothing: float, share: float) -> tuple[Array, Array]:
        """For each example, the log of its true scene's probability, and whether that came first."""
        posteriors = np.zeros((len(examples), len(scenes)))
        for fold, links in zip(folds, candidates, strict=True):
            posteriors[fold] = fitted(~fold, smoothing, _share_of(links, share)).log_posteriors(seen[fold])
        return posteriors[np.arange(len(truth)), truth], (posteriors.argmax(axis=1) == truth).astype(float)

    candidates = [_strongest_links(seen[~fold], truth[~fold]) for fold in folds]
    unlinked = {smoothing: held_out(smoothing, 0) for smoothing in settings.smoothings}
    smoothing = max(unlinked, key=lambda each: unlinked[each][1].sum())
    best, (fit, right) = 0.0, unlinked[smoothing]
    for share in _LINK_SHARES:
        new_fit, new_right = held_out(smoothing, share)
        if _standard_score(new_fit - fit) > settings.standard_errors and _standard_score(new_right - right) > -1:
            best, fit, right = share, new_fit, new_right
    links = _share_of(_strongest_links(seen, truth), best) if best else []
    return LearnedNetwork(fitted(everything, smoothing, links), len(examples), round(float(right.mean()), 3))


def localize(network: Network, examples: Sequence[LabelledExample], settings: ContextSettings) -> LearnedNetwork:
    """The network of all sub-scenes, with its tables moved toward the examples of one."""
    truth = np.array([network.scenes.index(example.scene) for example in examples])
    seen, imagined = _rows(examples, network.labels), settings.local_smoothing
    member = truth == np.arange(len(network.scenes))[:, None]
    present = np.empty_like(network.present)
    for state in (0, 1):
        among = (network.parents == NO_PARENT) | (seen[:, network.parents] == state)
        present[..., state] = _rates(seen, member, among, network.present[..., state].T, imagined).T
    prior = (member.sum(axis=1) + imagined * network.prior) / (len(examples) + imagined)
    return LearnedNetwork(replace(network, prior=prior, present=present), len(examples), None)


def _folds(truth: Array, count: int) -> list[Array]:
    """Neighbouring examples often show the same room, so each scene's are held out in runs, not at random."""
    fold = np.zeros(len(truth), int)
    for rows in (np.flatnonzero(truth == scene) for scene in np.unique(truth)):
        fold[rows] = np.arange(len(rows)) * count // len(rows)
    return [fold == number for number in np.unique(fold)]


def _share_of(links: list[tuple[int, int]], share: float) -> list[tuple[int, int]]:
    return links[: int(np.ceil(share * len(links)))]


def _standard_score(gains: Array) -> float:
    return float(gains.mean() / (gains.std() / np.sqrt(len(gains)) + 1e-4))


def _tabulate(examples: Sequence[LabelledExample], truth: Array, most: int) -> tuple[list[str], Array]:
    """The objects that say most about the scene, best first, and a row of 1, 0 and NaN for each example."""
    counts: dict[str, Counter[int]] = {}
    for example, scene in zip(examples, truth.tolist(), strict=True):
        for label in (label for label, present in example.evidence.items() if present):
            counts.setdefault(label, Counter())[scene] += 1
    shares = np.bincount(truth) / len(truth)

    def evidence_nats(label: str) -> float:
        """Each count is discounted a little, or names that occur once would crowd out the common ones."""
        total = counts[label].total()
        return sum((n - 0.75) * np.log(n / total / shares[scene]) for scene, n in counts[label].items()) + total * 1e-3

    labels = sorted(counts, key=lambda label: (-evidence_nats(label), label))[:most]
    return labels, _rows(examples, labels)


def _rows(examples: Sequence[LabelledExample], labels: Sequence[str]) -> Array:
    columns = {label: number for number, label in enumerate(labels)}
    seen = np.zeros((len(examples), len(labels)), np.float32)
    for row, example in zip(seen, examples, strict=True):
        row[:] = 0 if example.complete else np.nan
        for label in example.evidence.keys() & columns.keys():
            row[columns[label]] = example.evidence[label]
    return seen


def _rates(seen: Array, member: Array, among: Array | bool, expected: Array, imagined: float) -> Array:
    """P(present), by scene and object, from the observations `among`, and `imagined` more that go as `expected`."""
    counted = (seen == 1) & among, ~np.isnan(seen) & among
    hits, trials = ((member.astype(np.float32) @ each.astype(np.float32)).astype(float) for each in counted)
    return np.asarray((hits + imagined * expected) / (trials + imagined))


def _tables(
    seen: Array, truth: Array, scenes: int, parents: Array, smoothing: float, link_smoothing: float
) -> tuple[Array, Array]:
    """Each table counts the examples in which its variables were observed, and is drawn toward the next simpler."""
    member = truth == np.arange(scenes)[:, None]
    overall = ((seen == 1).sum(axis=0) + 1) / ((~np.isnan(seen)).sum(axis=0) + 2)
    in_scene = _rates(seen, member, True, overall, smoothing)
    linked = [_rates(seen, member, seen[:, parents] == state, in_scene, link_smoothing) for state in (0, 1)]
    present = np.stack([np.where(parents == NO_PARENT, in_scene, each).T for each in linked], axis=2)
    return (np.bincount(truth, minlength=scenes) + 1) / (len(truth) + scenes), present


def _strongest_links(seen: Array, truth: Array) -> list[tuple[int, int]]:
    """Chow and Liu's forest by the information between objects given the scene, strongest link first."""
    information = np.zeros((seen.shape[1],) * 2)
    for scene in np.unique(truth):
        rows = seen[truth == scene]
        varied = np.flatnonzero((rows == 1).any(axis=0))
        states = [(rows[:, varied] == state).astype(np.float32) for state in (0, 1)]
        pairs = np.array([[first.T @ second for second in states] for first in states])
        independent = pairs.sum(axis=0, keepdims=True) * pairs.sum(axis=1, keepdims=True)
        ratios = pairs * pairs.sum(axis=(0, 1)) / np.maximum(independent, 1)
        # Chance alone gives half a nat in each scene.
        information[np.ix_(varied, varied)] += (pairs * np.log(np.where(pairs > 0, ratios, 1))).sum(axis=(0, 1)) - 0.5
    first, second = np.nonzero(np.triu(information, 1) > 1)
    order = np.argsort(-information[first, second], kind="stable")
    trees = scipy.cluster.hierarchy.DisjointSet(range(len(information)))
    return [(a, b) for a, b in zip(first[order].tolist(), second[order].tolist(), strict=True) if trees.merge(a, b)]


def _oriented(links: Sequence[tuple[int, int]], count: int) -> Array:
    """Parents, with each tree hung from its most informative object."""
    first, second = np.array(links, int).reshape(-1, 2).T
    graph = scipy.sparse.csr_array((np.ones(len(links)), (first, second)), (count, count))
    parents, components = np.full(count, NO_PARENT), scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    _, roots, sizes = np.unique(components, return_index=True, return_counts=True)
    for root in roots[sizes > 1]:
        order, predecessors = scipy.sparse.csgraph.breadth_first_order(graph, root, directed=False)
        parents[order[1:]] = predecessors[order[1:]]
    return parents
