"""Where to look next: planned from the expected entropy, or learned by trial. A policy picks a given cell."""

import numpy as np

from activemem_agents.fusion.belief import Posterior, ViewLikelihood, entropy_bits, normalised
from activemem_agents.fusion.sphere import DIRECTIONS, ON_OBJECT, TURNS
from activemem_vision.geometry import Array

_OBJECTS, _POSES = 4, 4
"""The most probable hypotheses, over which the expectation is taken."""
_EPISODES_EACH, _STEPS, _DISCOUNT = 60, 3, 0.3


def unvisited(belief: Posterior, cells: Array, apart_deg: float) -> Array:
    """Those cells that would give a new view, the farthest from all earlier ones first."""
    closeness = (DIRECTIONS[cells] @ DIRECTIONS[list(belief.visited)].T).max(axis=1, initial=-1)
    order = np.argsort(closeness.round(6), kind="stable")
    return np.asarray(cells[order][closeness[order] < np.cos(np.radians(apart_deg))])


class PlannedPolicy:
    """The view with the largest expected drop in entropy."""

    def __init__(self, likelihood: ViewLikelihood) -> None:
        self._likelihood = likelihood

    def __call__(self, belief: Posterior, cells: Array) -> int:
        expected_bits = np.zeros(len(cells))
        marginals = belief.joint.sum(axis=1)
        for object_index in np.argsort(-marginals)[:_OBJECTS]:
            poses = np.argsort(-belief.joint[object_index])[:_POSES]
            chances = belief.joint[object_index, poses]
            for pose, share in zip(poses, chances / chances.sum(), strict=True):
                after = normalised(belief.log_joint + self._likelihood.imagine(object_index, pose, cells))
                expected_bits += marginals[object_index] * share * entropy_bits(after)
        return int(cells[np.argmin(expected_bits)])


class LearnedPolicy:
    """Q-learning, with the drop in entropy as the reward.

    The state is the most probable object, and an action is the side of it to look at. It practises on the taught
    views alone, and then chooses by looking up a table.
    """

    def __init__(self, likelihood: ViewLikelihood, cells: Array, seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        self._values = np.zeros((len(likelihood.labels), len(DIRECTIONS)))
        tries = np.zeros_like(self._values)
        # A trial also says something about the neighbouring sides, which saves most of the practice.
        spread = np.exp(12 * (DIRECTIONS @ DIRECTIONS.T - 1))
        for object_index in np.tile(np.arange(len(likelihood.labels)), _EPISODES_EACH):
            pose = int(random.integers(TURNS))
            first, *path = random.choice(cells, _STEPS + 1)
            seen = likelihood.imagine(object_index, pose, np.array([first, *path]))
            belief = Posterior(seen[0])
            for cell, evidence in zip(path, seen[1:], strict=True):
                after = Posterior(belief.log_joint + evidence)
                state, side = belief.best[0], ON_OBJECT[cell, belief.best[1]]
                reward = 1 - after.entropy_bits / max(belief.entropy_bits, 1e-3)
                target = max(reward, -1) + _DISCOUNT * self._values[after.best[0]].mean()
                tries[state] += spread[side]
                self._values[state] += spread[side] / tries[state] * (target - self._values[state])
                belief = after

    def __call__(self, belief: Posterior, cells: Array) -> int:
        object_index, pose = belief.best
        return int(cells[np.argmax(self._values[object_index, ON_OBJECT[cells, pose]])])
