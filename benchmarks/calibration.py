"""Fits the weights of verification, tests them on sets that they were not fitted on, and plots their calibration.

python -m benchmarks.calibration [DATA_DIR]    (writes docs/calibration.png)
"""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

from activemem_agents.learning.learner import Learner
from activemem_vision.features.appearance import describe
from activemem_vision.features.colours import brightened
from activemem_vision.features.networks import load_networks
from activemem_vision.geometry import area, overlap, shared_area
from activemem_vision.recognition.detections import DetectionSettings, ScoredProposal, detections_among
from activemem_vision.recognition.gallery import Gallery, ranked
from activemem_vision.recognition.search import SearchSettings, comparable, short_list
from activemem_vision.recognition.subject import subject_box
from activemem_vision.recognition.verification import Evidence
from benchmarks.objects import CLUTTER, Task, data_folder, eth80

SHARES = {"hope": 1, "dreambooth": 1, "ycb": 0.7, "kitchen": 1, "in_hand": 0.7, "eth80": 0.6}
"""What each set's objects count in the fit, however many pictures it has. ETH-80 enters as two halves."""
LISTED = SearchSettings(most_verified=16)
RARE = 0.3
"""What galleries of one object, and grey ones, count beside the others."""


@dataclass
class Study:
    """One set. `trials` has, for each gallery and each picture, the proposals with their candidates."""

    name: str
    task: Task
    trials: dict


def galleries(task, learner):
    """As users have them: all objects, half of them, one alone, all before consolidation, and all in grey."""
    models = {label: learner.consolidated(views) for label, views in task.taught.items()}
    yield "all", models
    for half in (0, 1):
        yield f"half {half}", {label: models[label] for label in sorted(models)[half::2]}
    if len(models) < 20:
        yield "quick", {label: learner.quick(views) for label, views in task.taught.items()}
        in_grey = {label: [replace(view, as_grey=True) for view in views] for label, views in task.taught.items()}
        yield "grey", {label: learner.consolidated(views) for label, views in in_grey.items()}
        yield from ((f"alone {label}", {label: model}) for label, model in models.items())


def looks_at(image, networks, gallery, most, looked):
    """As the search takes them. `looked` keeps the networks' work on this image for the other galleries."""
    for part, seen in comparable(gallery, image):
        lit, in_colour = brightened(seen), seen is image
        if in_colour not in looked:
            looked[in_colour] = networks.proposer.propose(lit)
        for proposal, *_ in short_list(looked[in_colour], part, LISTED)[:most]:
            if proposal not in looked:
                looked[proposal] = describe(networks.embedding, lit, proposal.box)
            yield proposal, part.candidates(looked[proposal])


def study(load, data):
    task, networks = load(data), load_networks()
    chosen = {name: Gallery(models) for name, models in galleries(task, Learner(networks))}
    trials = {name: [] for name in chosen}
    for image, truths in task.tested:
        looked = {}
        for name, gallery in chosen.items():
            if truths and not truths[0].box:
                looked = looked or {
                    None: describe(networks.embedding, brightened(image), subject_box(networks.proposer, image))
                }
                trials[name].append([(None, gallery.candidates(looked[None]))])
            else:
                most = LISTED.most_verified if name == "all" else 4 if name.startswith("alone") else 8
                trials[name].append([*looks_at(image, networks, gallery, most, looked)])
    return Study(load.__name__, replace(task, tested=[(None, truths) for _, truths in task.tested]), trials)


def is_right(proposal, label, truths, least_overlap):
    """None for a box that is on the object but does not fit it, which is for the choice of boxes to avoid."""
    own = [truth for truth in truths if truth.label == label]
    if proposal is None or not own:
        return bool(own)
    if any(overlap(t.box, proposal.box) >= max(least_overlap, 0.3) and not t.ignored for t in own):
        return True
    touches = any(shared_area(t.box, proposal.box) > 0.6 * min(area(t.box), area(proposal.box)) for t in own)
    return None if touches else False


def examples(each):
    rows = [
        (*candidate.evidence, right, RARE if name.startswith(("alone", "grey")) else 1)
        for name, pictures in each.trials.items()
        for verified, (_, truths) in zip(pictures, each.task.tested, strict=True)
        for proposal, candidates in verified
        for candidate in candidates
        if (right := is_right(proposal, candidate.label, truths, each.task.least_overlap)) is not None
    ]
    table = np.array(rows, float)
    table[:, -1] *= 500 * SHARES[each.name] / (table[:, -1] @ table[:, -2])
    return table


def fit(tables):
    table = np.concatenate(tables)
    terms = table[:, 1:-2]
    mean, spread = terms.mean(axis=0), np.maximum(terms.std(axis=0), 0.02)
    model = LogisticRegression(solver="newton-cholesky").fit((terms - mean) / spread, table[:, -2], table[:, -1])
    weights = model.coef_[0] / spread
    return np.concatenate([model.intercept_ - weights @ mean, weights])


def matches(candidates, weights):
    return ranked([(each, np.dot(each.evidence, weights)) for each in candidates])


def answers(each, weights, least_score=0.5, gallery="all"):
    settings = DetectionSettings(least_score=least_score)
    return [
        detections_among([ScoredProposal(proposal, matches(found, weights)) for proposal, found in verified], settings)
        for verified in each.trials[gallery]
    ]


def namings(each, weights):
    """With every second object taught: each photo's best score, whether that is right, and whether it is taught."""
    for half in (0, 1):
        taught = sorted(each.task.taught)[half::2]
        for ((_, found),), (_, (truth,)) in zip(each.trials[f"half {half}"], each.task.tested, strict=True):
            match = matches(found, weights)[0]
            yield match.known, match.label == truth.label, truth.label in taught


def rejection(rows):
    scores, _, taught = np.array(rows).T
    known, strangers = scores[taught > 0], scores[taught == 0]
    return (
        f"accepts {np.mean(known > 0.5):.0%} of taught and {np.mean(strangers > 0.5):.0%} of untaught, "
        f"or 90% and {np.mean(strangers > np.quantile(known, 0.1)):.0%}"
    )


def split_by_kind(each):
    """ETH-80 is the only set with many objects of one kind, so half its kinds are held out at a time."""
    kinds = sorted({label[:-1] for label in each.task.taught})
    for half in (0, 1):
        kept = [n for n, (_, (truth,)) in enumerate(each.task.tested) if truth.label[:-1] in kinds[half::2]]
        task = replace(each.task, tested=[each.task.tested[n] for n in kept])
        yield Study(each.name, task, {name: [pictures[n] for n in kept] for name, pictures in each.trials.items()})


def plot(curves, path):
    edges, picture = [0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 1.001], Figure((5.2, 4.6), layout="constrained")
    axes = picture.subplots()
    axes.plot((0, 1), (0, 1), color="0.7", linewidth=1)
    for (name, table), colour in zip(curves.items(), ("#1f63b5", "#d1690f"), strict=True):
        bins = [table[np.digitize(table[:, 0], edges) == number] for number in range(1, len(edges))]
        said, right = np.array([rows.mean(axis=0) for rows in bins]).T
        counts = np.array([len(rows) for rows in bins])
        errors = 1.96 * np.sqrt(right * (1 - right) / counts)
        axes.errorbar(said, right, errors, marker="o", capsize=3, color=colour, label=f"{name} ({counts.sum():,})")
        print(f"{name}: scores {said.round(2)} are right {right.round(2)}, of {counts}")
    axes.set(xlabel="score", ylabel="share that is right, with 95% interval", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.set_title("Each set scored by weights fitted on the others", fontsize=11)
    axes.legend(frameon=False, loc="lower right")
    picture.savefig(path, dpi=110)


def report(studies):
    named, *scenes = studies
    studies = [*scenes, *split_by_kind(named)]
    tables = [examples(each) for each in studies]
    weights, without = fit(tables), [fit(tables[:n] + tables[n + 1 :]) for n in range(len(studies))]
    print("WEIGHTS =", Evidence(*weights.round(2).tolist()))
    detections = []
    for each, others in zip(scenes, without, strict=False):
        fitted, held_out = (each.task.f1(answers(each, w)) for w in (weights, others))
        print(f"{each.name}: F1 {fitted:.2f}. Fitted without it: {held_out:.2f}")
        for gallery in ("all", "half 0", "half 1"):
            detections += each.task.judge(answers(each, others, 0.1, gallery))
    rows = [row for each, others in zip(studies[-2:], without[-2:], strict=True) for row in namings(each, others)]
    print(f"eth80: {rejection([*namings(named, weights)])}. Fitted without its kind: {rejection(rows)}")
    curves = {"scenes": np.array(detections), "ETH-80, half untaught": np.array(rows)[:, :2]}
    plot(curves, Path(__file__).parents[1] / "docs/calibration.png")


def main():
    with ProcessPoolExecutor(2) as pool:
        report(list(pool.map(study, (eth80, *CLUTTER), repeat(data_folder()))))


if __name__ == "__main__":
    main()
