"""Context on SUN RGB-D, beside no links and no context: `python -m benchmarks.context [DATA_DIR]`.

A quarter of the rooms are held out. The noise is simulated: each object of a held-out image gets a detector's scores
for its true name and for a rival, and the context is the names that the detector was sure of, right or wrong.
"""

import sys
import time
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from activemem_agents.context.learning import LabelledExample, learn
from activemem_agents.context.network import Network
from activemem_agents.context.settings import ContextSettings
from activemem_agents.context.tables import Row, read_rows
from activemem_agents.context.verdicts import judge
from activemem_schemas.kinds.scenes import DOUBTFUL_SCORES

NOT_ONE_KIND_OF_ROOM = ("idk", "furniture_store", "rest_space")
NOISY_IMAGES = 150


def split(folder: Path) -> tuple[list[Row], list[Row]]:
    rows = read_rows(folder / "sunrgbd_train.csv")
    scenes = dict(Counter(row.scene for row in rows if row.scene not in NOT_ONE_KIND_OF_ROOM).most_common(10))
    parts: tuple[list[Row], list[Row]] = [], []
    for row in (row for row in rows if row.scene in scenes):
        parts[zlib.crc32("/".join(row.image.split("/")[:3]).encode()) % 4 == 0].append(row)
    return parts


def noisy_labels(network: Network, train: list[Row], test: list[Row]) -> tuple[int, float, float]:
    """The number of objects, and the share named rightly without context and with it."""
    random = np.random.default_rng(0)
    common = dict(
        Counter(name for row in train for name in sorted(row.objects) if name in network.index).most_common(100)
    )
    names, shares = list(common), np.array(list(common.values())) / sum(common.values())
    plain, helped = [], []
    for row in (test[number] for number in random.permutation(len(test))[:NOISY_IMAGES]):
        detections = []
        for true in sorted(row.objects & common.keys()):
            # Rivals are as common as true names, so that knowing which names are common gains nothing.
            while (rival := str(random.choice(names, p=shares))) in row.objects:
                pass
            detections.append((true, rival, float(1 / (1 + np.exp(-random.normal(1.0, 1.4))))))
        sure = {
            true if score > 0.5 else rival: True
            for true, rival, score in detections
            if not DOUBTFUL_SCORES[0] < score < DOUBTFUL_SCORES[1]
        }
        scene = judge(network, sure, [name for each in detections for name in each[:2]], None, ContextSettings())
        plain += [score > 0.5 for _, _, score in detections]
        helped += [scene.rerate(true, score) > scene.rerate(rival, 1 - score) for true, rival, score in detections]
    return len(plain), float(np.mean(plain)), float(np.mean(helped))


def main(folder: Path) -> None:
    train, test = split(folder)
    examples = [LabelledExample(row.scene or "", dict.fromkeys(row.objects, True), complete=True) for row in train]
    print(f"{len(train)} images to learn from, {len(test)} held out")
    print("structure    links  accuracy  log loss  CPU s")
    for name, settings in (
        ("no links", replace(ContextSettings(), standard_errors=np.inf)),
        ("learned", ContextSettings()),
    ):
        started = time.process_time()
        learned = learn(examples, settings)
        spent_s, network = time.process_time() - started, learned.network
        chances = network.classify([row.objects for row in test])
        truth = [network.scenes.index(row.scene) for row in test]
        accuracy, loss = np.mean(chances.argmax(axis=1) == truth), -np.log(chances[range(len(test)), truth]).mean()
        print(f"{name:12} {learned.document('imported').links:5} {accuracy:9.3f} {loss:9.2f} {spent_s:6.1f}")
    count, plain, helped = noisy_labels(network, train, test)
    print(f"{count} noisy labels: {plain:.1%} right without context, {helped:.1%} with it")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "../shared/data/context"))
