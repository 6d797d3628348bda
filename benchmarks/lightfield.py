"""Rendering, and what rendered views are worth as training material.

python -m benchmarks.lightfield [DATA] [--part rendering|coil|consolidation]
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from scipy.io import loadmat

from activemem_vision.lightfield.grid import grid_files, neighbours, render_grid
from activemem_vision.lightfield.posed import PosedField
from activemem_vision.lightfield.statistical import PoseModel
from activemem_vision.lightfield.turntable import turntable_pose, turntable_view

MARGIN_PX = 16


def rendering(data: Path) -> None:
    files = grid_files(data / "lightfield/chess")
    kept = {cell: cv2.imread(str(path)) for cell, path in files.items() if cell[0] % 4 == cell[1] % 4 == 0}
    for name, depth in (("two planes", False), ("corrected by depth", True)):
        scores = [
            cv2.PSNR(render_grid(kept, neighbours(kept, *cell), depth=depth), cv2.imread(str(files[cell])))
            for cell in ((2, 2), (2, 6), (6, 2), (6, 6))
        ]
        print(f"chess, {name}: {np.mean(scores):.1f} dB", flush=True)


def turntable(images: dict[float, np.ndarray]) -> PosedField:
    """Neither data set is calibrated. The camera is taken to be level."""
    return PosedField([turntable_view(image, turn) for turn, image in images.items()])


def pose_errors(views: dict[float, np.ndarray]) -> dict[str, list[bool]]:
    """Views 10 degrees apart may be trained on; those between are tested, shifted and with noise."""
    real = {turn: image for turn, image in views.items() if turn % 10 == 0}
    few = {turn: image for turn, image in real.items() if turn % 40 == 0}

    def rendered(sources: dict[float, np.ndarray], turns: list[float], depth: bool) -> dict[float, np.ndarray]:
        field = turntable(sources)
        return {turn: field.render(turntable_pose(turn), depth=depth) for turn in turns}

    between, missing = [turn + 2.5 for turn in real], [turn for turn in real if turn not in few]
    training = {
        "real": real,
        "rendered only, two planes": rendered(real, between, False),
        "rendered only, by depth": rendered(real, between, True),
        "few real": few,
        "few + rendered, two planes": few | rendered(few, missing, False),
        "few + rendered, by depth": few | rendered(few, missing, True),
    }
    random, tests = np.random.default_rng(0), []
    for turn in sorted(views.keys() - real.keys()):
        x, y = random.integers(0, 2 * MARGIN_PX + 1, 2)
        canvas = np.pad(enlarged(views[turn]), ((y, 2 * MARGIN_PX - y), (x, 2 * MARGIN_PX - x)))
        tests.append((turn, x, y, (canvas * random.uniform(0.9, 1.1) + random.normal(0, 3, canvas.shape)).clip(0, 255)))
    errors = {}
    for name, images in training.items():
        model = PoseModel([enlarged(image) for image in images.values()], list(images), closed=True)
        found = [(model.locate(image), turn, x, y) for turn, x, y, image in tests]
        errors[name] = [
            abs((at.turn_deg - turn + 180) % 360 - 180) > 13 or max(abs(at.x - x), abs(at.y - y)) > 10
            for at, turn, x, y in found
        ]
    return errors


def enlarged(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image[..., 0], (128, 128), interpolation=cv2.INTER_CUBIC)


def coil(data: Path) -> None:
    full = [
        {
            5.0 * int(path.stem.split("__")[1]): cv2.imread(str(path))
            for path in sorted(data.glob(f"objects/coil20/obj{n}__*"))
        }
        for n in (1, 13, 18)
    ]
    rows = loadmat(data / "objects/coil20_32x32/COIL20.mat")["X"].reshape(20, 72, 32, 32)
    small = [{5.0 * k: np.dstack([view.T] * 3) for k, view in enumerate(thing)} for thing in rows]
    for title, things in (("3 objects at 128 px", full), ("20 objects, enlarged from 32 px", small)):
        results = [pose_errors(views) for views in things]
        for name in results[0]:
            wrong = np.concatenate([result[name] for result in results])
            print(f"COIL, {title}, {name}: {wrong.mean():.1%} of {len(wrong)} poses wrong", flush=True)


def consolidation(data: Path) -> None:
    """Nearest-neighbour naming on ETH-80, from four side views and four more that are varied or rendered."""
    from activemem_agents.learning.variations import vary
    from activemem_vision.features.appearance import describe
    from activemem_vision.features.networks.embedding import load_embedding

    embedding, whole = load_embedding(), (0, 0, 128, 128)

    def descriptor(image: np.ndarray, box: tuple[float, ...] = whole) -> np.ndarray:
        return describe(embedding, image, box).descriptor

    def read(path: Path) -> np.ndarray:
        return cv2.resize(cv2.imread(str(path)), whole[2:], interpolation=cv2.INTER_AREA)

    taught: dict[str, list[list[np.ndarray]]] = {}
    tests = []
    for number, folder in enumerate(sorted(path for path in (data / "objects/eth80").iterdir() if path.is_dir())):
        real = {float(turn): read(folder / f"{folder.name}-090-{turn:03d}.jpg") for turn in range(0, 360, 90)}
        field, own = turntable(real), [descriptor(image) for image in real.values()]
        varied = [descriptor(*vary(image, whole, n, number)) for n, image in enumerate(real.values())]
        rendered = [descriptor(field.render(turntable_pose(turn + 45))) for turn in real]
        additions = {"alone": [], "+ varied": varied, "+ rendered": rendered, "+ both": varied + rendered}
        for name, added in additions.items():
            taught.setdefault(name, []).append(own + added)
        others = [
            path for path in sorted(folder.glob("*.jpg")) if path.stem[-7:] not in (f"090-{t:03.0f}" for t in real)
        ]
        tests += [(number, descriptor(read(path))) for path in others[number % 2 :: 2]]
    for name, models in taught.items():
        right = [np.argmax((np.array(models) @ vector).max(axis=1)) == number for number, vector in tests]
        print(f"ETH-80, four views {name}: {np.mean(right):.1%} of {len(right)} named rightly")


def main() -> None:
    parts = {part.__name__: part for part in (rendering, coil, consolidation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    parser.add_argument("--part", choices=parts)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    for name in [arguments.part] if arguments.part else parts:
        parts[name](arguments.data)


if __name__ == "__main__":
    main()
