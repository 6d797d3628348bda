"""Accuracy against the number of views on ETH-80's view sphere, for planned, learned and random views.

python -m benchmarks.active_recognition [DATA_DIR]
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import stats

from activemem_agents.fusion.belief import FusionSettings, Posterior, ViewLikelihood
from activemem_agents.fusion.policies import LearnedPolicy, PlannedPolicy, unvisited
from activemem_agents.fusion.sphere import ON_OBJECT, TURNS, Viewpoint
from activemem_vision.features.appearance import describe
from activemem_vision.features.colours import brightened
from activemem_vision.features.networks import load_networks
from activemem_vision.recognition.subject import subject_box
from benchmarks.objects import data_folder, eth80_photos

SEEDS, TRIALS_EACH, VIEWS = 5, 6, 6
TEACHING = {
    "4 side views": lambda photo: photo.polar_deg == 90 and photo.azimuth_deg % 90 == 0,
    "4 side and 4 raised views": lambda photo: photo.polar_deg in (45, 90) and photo.azimuth_deg % 90 == 0,
}


@dataclass(frozen=True)
class Photo:
    label: str
    polar_deg: int
    azimuth_deg: int
    descriptor: np.ndarray

    @property
    def viewpoint(self):
        return Viewpoint(self.azimuth_deg, 90 - self.polar_deg)


def described(data):
    networks = load_networks()
    for *about, path in eth80_photos(data):
        image = cv2.imread(str(path))
        box = subject_box(networks.proposer, image)
        yield Photo(*about, describe(networks.embedding, brightened(image), box).descriptor)


def inspect(likelihood, evidence, policy, pose, start):
    """The object named and the entropy after each view. `evidence` is for the cells of the object's own sphere."""
    cells, belief, cell, steps = np.array(sorted(evidence)), Posterior.ignorant(likelihood), start, []
    while True:
        belief = belief.fused(evidence[ON_OBJECT[cell, pose]], cell)
        steps.append((belief.best[0], belief.entropy_bits))
        if len(steps) == VIEWS:
            return steps
        cell = policy(belief, unvisited(belief, cells, FusionSettings.apart_deg))


def one_seed(likelihood, evidence, seed):
    """For each policy: the accuracy after each number of views, then the accuracy and views when it stops itself."""
    random, cells = np.random.default_rng(seed), np.array(sorted(evidence[0]))
    # Quarter turns, because only they map the photographed directions onto one another.
    trials = [
        (thing, random.integers(4) * TURNS // 4, random.choice(cells))
        for thing in range(len(evidence))
        for _ in range(TRIALS_EACH)
    ]
    policies = {
        "planned": PlannedPolicy(likelihood),
        "learned": LearnedPolicy(likelihood, cells, seed),
        "random": lambda _, free: random.choice(free),
    }
    for name, policy in policies.items():
        steps = np.array([inspect(likelihood, evidence[thing], policy, pose, start) for thing, pose, start in trials])
        right = steps[..., 0] == np.array(trials)[:, :1]
        sure = steps[..., 1] <= FusionSettings.sure_bits
        stop = np.where(sure.any(axis=1), sure.argmax(axis=1), VIEWS - 1)
        yield name, [*100 * right.mean(axis=0), 100 * right[np.arange(len(stop)), stop].mean(), stop.mean() + 1]


def interval(values, digits=1):
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{np.mean(values):.{digits}f} ± {half:.{digits}f}"


def views_for(curve, accuracy):
    return np.interp(
        accuracy, np.maximum.accumulate(curve) + 1e-9 * np.arange(VIEWS), np.arange(1, VIEWS + 1), right=np.inf
    )


def report(photos, is_taught):
    labels = sorted({photo.label for photo in photos})
    taught = {
        label: [(p.descriptor, p.viewpoint) for p in photos if p.label == label and is_taught(p)] for label in labels
    }
    likelihood = ViewLikelihood(taught)
    tested = [p for p in photos if not is_taught(p) and p.polar_deg > 0]
    evidence = [
        {p.viewpoint.cell: likelihood.evidence(p.descriptor) for p in tested if p.label == label} for label in labels
    ]
    runs = [dict(one_seed(likelihood, evidence, seed)) for seed in range(SEEDS)]
    results = {name: np.array([run[name] for run in runs]) for name in runs[0]}
    print("| views |", " | ".join(map(str, range(1, VIEWS + 1))), "| on stopping | views used |")
    for name, table in results.items():
        print(f"| {name} |", " | ".join(map(interval, table.T[:-1])), f"| {interval(table[:, -1], 2)} |")
    curves = {name: table[:, :VIEWS].mean(axis=0) for name, table in results.items()}
    for views in (3, 4, 6):
        target = curves["random"][views - 1]
        needed = ", ".join(f"{name} {views_for(curve, target - 1e-6):.1f}" for name, curve in curves.items())
        print(f"views for {target:.1f}%: {needed}")


def main():
    photos = list(described(data_folder()))
    for name, is_taught in TEACHING.items():
        print(f"\nTaught {name}: % right, with 95% intervals over {SEEDS} seeds. One view is single-view recognition.")
        report(photos, is_taught)


if __name__ == "__main__":
    main()
