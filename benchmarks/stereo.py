"""Stereo on Middlebury pairs, beside OpenCV's SGBM: `python -m benchmarks.stereo [DATA_DIR] [PAIR ...]`."""

import sys
import time
from pathlib import Path

import cv2
import numpy as np

from activemem_vision.geometry import Array
from activemem_vision.stereo.matching import match

PAIRS = ("tsukuba", "venus", "teddy", "sawtooth", "bull", "poster")


def load(folder: Path) -> tuple[Array, Array, Array, Array, int]:
    """Left, right, the truth, the pixels that both cameras see, and the number of disparities."""

    def grey(name: str) -> Array:
        return cv2.imread(str(next(folder.glob(f"{name}.*"))), cv2.IMREAD_GRAYSCALE)

    if (folder / "info.txt").exists():
        scale, largest = map(int, (folder / "info.txt").read_text().split())
        names, truth, scored = ("imL", "imR"), grey("groundtruth") / scale, grey("nonocc") == 255
    else:
        names, truth, largest = ("im2", "im6"), grey("disp2") / 8, 23
        columns = np.rint(np.arange(truth.shape[1]) - truth).astype(int)
        scored = (columns >= 0) & (abs(np.take_along_axis(grey("disp6") / 8, columns.clip(0), axis=1) - truth) <= 1)
    left, right = (cv2.imread(str(next(folder.glob(f"{name}.*")))) for name in names)
    return left, right, truth, scored, largest + 1


def sgbm(left: Array, right: Array, disparities: int) -> Array:
    """Padded so that it answers at the left edge too, and with its gaps filled from the left."""
    count = -(-disparities // 16) * 16
    matcher = cv2.StereoSGBM.create(0, count, 3, P1=216, P2=864, disp12MaxDiff=1, mode=cv2.STEREO_SGBM_MODE_HH)
    found = matcher.compute(*(np.pad(image, ((0, 0), (count, 0), (0, 0)), "edge") for image in (left, right)))[
        :, count:
    ]
    nearest = np.maximum.accumulate(np.where(found >= 0, np.arange(found.shape[1]), 0), axis=1)
    return np.take_along_axis(found, nearest, axis=1) / 16


def main(folder: Path, pairs: list[str]) -> None:
    cv2.setNumThreads(1)
    print("% bad     ours  inverted   SGBM  inverted  our CPU s")
    for name in pairs:
        left, right, truth, scored, count = load(folder / name)
        match(left[:32, :64].copy(), right[:32, :64].copy(), 8)  # compiles
        started = time.process_time()
        found = [match(left, image, count).disparity for image in (right, 255 - right)]
        spent_s = (time.process_time() - started) / 2
        found += [sgbm(left, image, count) for image in (right, 255 - right)]
        print(
            f"{name:8}", *(f"{100 * (abs(each - truth) > 1)[scored].mean():6.2f} " for each in found), f"{spent_s:8.1f}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "../shared/data/stereo"), sys.argv[2:] or list(PAIRS))
