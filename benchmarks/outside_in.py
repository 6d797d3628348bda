"""Outside-in tracking of 4 devices with 30 markers on rendered stereo, against matching each frame by itself.

python -m benchmarks.outside_in [--scenes N] [--seconds S] [--rate HZ] [--off-px PX]
"""

import argparse
import time
from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from activemem_agents.outside_in.constellations import as_cloud, find_matches
from activemem_agents.outside_in.defining import define
from activemem_agents.outside_in.settings import OutsideInSettings
from activemem_agents.outside_in.tracker import DeviceEstimate, DeviceTracker
from activemem_vision.geometry import Array, angle_deg, transform
from benchmarks.marker_scene import PAIR, MarkerScene

WRONG_M, WRONG_DEG = 0.03, 20
"""A tracked pose that is further off is counted as a swap of identity, or as a flip."""


@dataclass
class Score:
    errors_m: list[float] = field(default_factory=list)
    errors_deg: list[float] = field(default_factory=list)
    predicted_m: list[float] = field(default_factory=list)
    costs_s: list[float] = field(default_factory=list)
    chances: int = 0

    def add(self, estimates: dict[str, DeviceEstimate], truth: dict[str, Array]) -> None:
        self.chances += len(truth)
        for name, estimate in estimates.items():
            error_m = float(np.linalg.norm((estimate.camera_from_device - truth[name])[:3, 3]))
            if estimate.state == "tracked":
                self.errors_m.append(error_m)
                self.errors_deg.append(angle_deg(estimate.camera_from_device, truth[name]))
            else:
                self.predicted_m.append(error_m)

    @property
    def wrong(self) -> int:
        return int(((np.array(self.errors_m) > WRONG_M) | (np.array(self.errors_deg) > WRONG_DEG)).sum())

    def __str__(self) -> str:
        median_mm, worst_mm = np.percentile(self.errors_m, (50, 99)) * 1000
        bridged = f" (median {np.median(self.predicted_m) * 1000:.0f} mm off)" if self.predicted_m else ""
        return (
            f"tracked {len(self.errors_m) / self.chances:.1%}, predicted {len(self.predicted_m) / self.chances:.1%}"
            f"{bridged}; error median {median_mm:.2f} mm and {np.median(self.errors_deg):.2f} deg, "
            f"p99 {worst_mm:.1f} mm; {self.wrong} swaps or flips; CPU for a pair: mean "
            f"{np.mean(self.costs_s) * 1000:.1f} ms ({1 / np.mean(self.costs_s):.0f} frames/s), "
            f"p99 {np.percentile(self.costs_s, 99) * 1000:.1f} ms"
        )


def learned_models(seed: int, off_px: float = 0) -> dict[str, Array]:
    """Each device as `define` learns it from 5 s of being shown alone, turned into the frame of the true one."""
    models = {}
    for name, true in MarkerScene(seed).models.items():
        scene, tracker, clouds = MarkerScene(seed, arms=False, off_px=off_px), DeviceTracker(PAIR, {}), []
        scene.models, scene.paths = {name: true}, {name: scene.paths[name]}
        for time_s in np.arange(100, 105, 0.1):
            tracker.update(time_s, *scene.render(time_s))
            clouds.append(tracker.unexplained)
        learned = define(clouds)
        models[name] = transform(
            find_matches(learned, as_cloud(true), 4, OutsideInSettings().distance_m)[0].pose, learned
        )
    return models


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--rate", type=float, default=60)
    parser.add_argument("--off-px", type=float, default=0, help="the calibration's error across the epipolar lines")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    scores = {"over time": Score(), "each frame alone": Score()}
    learned = []
    for seed in range(options.scenes):
        scene, models = MarkerScene(seed, off_px=options.off_px), learned_models(seed, options.off_px)
        learned += [cdist(models[name], true).min(axis=1) for name, true in scene.models.items()]
        trackers = {
            "over time": DeviceTracker(PAIR, models),
            "each frame alone": DeviceTracker(
                PAIR, models, OutsideInSettings(coast_s=0, markers_to_find=4, markers_to_trust=4)
            ),
        }
        for time_s in np.arange(0, options.seconds, 1 / options.rate):
            images, truth = scene.render(time_s), {name: path.pose(time_s) for name, path in scene.paths.items()}
            for method, tracker in trackers.items():
                began = time.thread_time()
                estimates = tracker.update(time_s, *images)
                scores[method].costs_s.append(time.thread_time() - began)
                scores[method].add(estimates, truth)
    errors_mm = np.concatenate(learned) * 1000
    print(
        f"learned {len(errors_mm)} of {30 * options.scenes} markers, "
        f"median {np.median(errors_mm):.2f} mm off, worst {errors_mm.max():.2f}"
    )
    for method, score in scores.items():
        print(f"{method}: {score}")


if __name__ == "__main__":
    main()
