"""The mapper's error and speed beside OpenCV's odometry, on recordings that have a calibration and true poses.

Of the poses as they were given: their share of the frames, in how many maps, their RMS and worst distance from the
truth, and their worst turn. Each map is fitted to the truth on its own, with a scale if it has no metres, so many
maps flatter a method. Then, after the last adjustment: the share of the frames in the largest map, and their RMS.
CPU times leave out decoding, stereo matching and that adjustment.
"""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

from activemem import Intrinsics
from activemem_agents.camera.rectifier import Rectifier
from activemem_agents.camera.source import Source
from activemem_agents.camera.trajectory import distances_m
from activemem_agents.pose.boards import BoardFinder
from activemem_agents.pose.offline import OfflinePlacer
from activemem_schemas.errors import InputError
from activemem_schemas.kinds.landmarks import Board, Chessboard
from activemem_vision.geometry import Array, angle_deg, camera_matrix, distortion_of, invert, rigid
from activemem_vision.mapping.views import View
from activemem_vision.media.pixels import grey_of
from activemem_vision.media.video import Video
from benchmarks.hardships import HARDSHIPS, Sample
from benchmarks.pose_methods import Estimate, Mapper, Method, RgbdOdometry, VisualOdometry

METHODS: dict[str, tuple[type[Method], bool]] = {
    "depth": (Mapper, True),
    "cv2.Odometry": (RgbdOdometry, True),
    "lens": (Mapper, False),
    "cv2.slam": (VisualOdometry, False),
}
"""Each with whether it is given the depth."""
HEADER = "method        posed  maps  RMS cm  worst cm  worst deg | one map  RMS cm | CPU ms  worst ms"

Truth = Mapping[float, Array | None]


@dataclass
class Run:
    method: Method
    takes_depth: bool
    live: dict[float, Estimate] = field(default_factory=dict)
    spent_ms: list[float] = field(default_factory=list)

    def update(self, view: View) -> None:
        view, began = view if self.takes_depth else replace(view, depth_m=None), time.process_time()
        if estimate := self.method.update(view):
            self.live[view.time_s] = estimate
        self.spent_ms.append(1000 * (time.process_time() - began))

    def row(self, truth: Truth) -> str:
        maps = by_map(self.live)
        live = np.concatenate([np.empty((0, 2)), *(errors(each, truth) for each in maps)])
        largest = max(by_map(self.method.refined() or self.live), key=len, default={})
        worst_cm, worst_deg = live.max(axis=0) if len(live) else (np.nan, np.nan)
        return (
            f"{len(self.live) / len(truth):>6.0%}{len(maps):>6}{rms(live[:, 0]):>8.1f}{worst_cm:>10.1f}"
            f"{worst_deg:>11.1f} |{len(largest) / len(truth):>8.0%}{rms(errors(largest, truth)[:, 0]):>8.1f} |"
            f"{np.mean(self.spent_ms):>7.0f}{max(self.spent_ms):>10.0f}"
        )


def by_map(estimates: Mapping[float, Estimate]) -> list[dict[float, Estimate]]:
    """A map that gets metres counts anew, as its unit changes."""
    maps: dict[Hashable, dict[float, Estimate]] = defaultdict(dict)
    for time_s, estimate in estimates.items():
        maps[estimate.map, estimate.is_metric][time_s] = estimate
    return list(maps.values())


def errors(estimates: Mapping[float, Estimate], truth: Truth) -> Array:
    """Rows of centimetres and degrees, for the poses of one map. Turns get a fit of their own: a line fixes none."""
    poses = {time_s: each.world_from_camera for time_s, each in estimates.items() if truth[time_s] is not None}
    distances = distances_m(poses, truth, fit_scale=not all(each.is_metric for each in estimates.values()))
    if not len(distances):
        return np.empty((0, 2))
    turns = Rotation.from_matrix([truth[time_s][:3, :3] @ pose[:3, :3].T for time_s, pose in poses.items()])
    return np.c_[100 * distances, np.degrees((turns * turns.mean().inv()).magnitude())]


def rms(values: Array) -> float:
    return float(np.sqrt((values**2).mean())) if len(values) else np.nan


def samples_of(source: Source) -> Iterator[Sample]:
    if not source.calibration or not source.world:
        raise InputError(f"{source.shown} needs a calibration and true poses; see `activemem inspect`")
    rectifier, start_s = Rectifier(source.calibration, is_pair=source.is_pair), None
    for raw in source:
        capture, start_s = rectifier.apply(raw), raw.time_s if start_s is None else start_s
        depth_m = None if capture.depth_mm is None else capture.depth_mm / np.float32(1000)
        yield Sample(capture.time_s - start_s, capture.image, rectifier.intrinsics, depth_m, capture.world_from_camera)


def compare(recording: Path, hardship: str, methods: list[str], most_frames: int | None) -> None:
    """All methods take each frame in turn, so that they meet the same load on the machine."""
    runs, truth, has_depth = {name: Run(METHODS[name][0](), METHODS[name][1]) for name in methods}, {}, False
    with Source(recording) as source:
        count = min(source.frame_count, most_frames or source.frame_count)
        for sample in HARDSHIPS[hardship](islice(samples_of(source), most_frames), count):
            truth[sample.time_s], has_depth = sample.world_from_camera, has_depth or sample.depth_m is not None
            for run in runs.values():
                if has_depth or not run.takes_depth:
                    run.update(View(sample.time_s, sample.image, sample.intrinsics, sample.depth_m))
    print(f"{source.name}, {hardship}: {len(truth)} frames")
    for name, run in runs.items():
        if run.spent_ms:
            print(f"{name:<13}{run.row(truth)}", flush=True)


def chessboard(folder: Path) -> tuple[Board, Intrinsics, list[tuple[float, Array, None, Array]]]:
    """With each frame's time, image, depth and true `world_from_camera`."""
    (fx, _, cx), (_, fy, cy), _ = np.loadtxt(folder / "K.txt")
    intrinsics = Intrinsics(fx=fx, fy=fy, cx=cx, cy=cy, distortion=np.loadtxt(folder / "D.txt"))
    # The published frame starts at the first corner, with z into the table.
    ours_from_published = rigid(np.diag([1, -1, -1]), (-0.16, 0.1, 0))
    truths = [ours_from_published @ invert(rigid(row[:3], row[3:])) for row in np.loadtxt(folder / "poses.txt")]
    with Video(folder / "video.mp4") as video:
        samples = [(time_s, image, None, truths[number]) for number, time_s, image in video]
    return Board(camera="rpg", chessboard=Chessboard(columns=9, rows=6)), intrinsics, samples


def by_agent(views: list[View], board: Board) -> dict[float, Array]:
    placer = OfflinePlacer(board)
    return {view.time_s: fix.world_from_camera for view in views if (fix := placer.add(view)) and fix.map.is_fixed}


def by_solve_pnp(views: list[View], board: Board) -> dict[float, Array]:
    finder, poses = BoardFinder(board), {}
    for view in views:
        if corners := finder.find(grey_of(view.image)):
            lens = camera_matrix(view.intrinsics), distortion_of(view.intrinsics)
            poses[view.time_s] = invert(rigid(*cv2.solvePnP(corners.points, corners.pixels, *lens)[1:]))
    return poses


def compare_on_board(folder: Path) -> None:
    """The board gives the frame, so nothing is fitted."""
    board, intrinsics, samples = chessboard(folder)
    views = [View(time_s, image, intrinsics) for time_s, image, _, _ in samples]
    print(f"\n{folder.name}: {len(views)} frames\nmethod        posed  median cm  worst cm  median deg  CPU ms")
    for name, place in (("agent", by_agent), ("cv2.solvePnP", by_solve_pnp)):
        began = time.process_time()
        poses = place(views, board)
        spent_ms = 1000 * (time.process_time() - began) / len(views)
        pairs = [(poses[time_s], truth) for time_s, _, _, truth in samples if time_s in poses]
        cm = [100 * np.linalg.norm(pose[:3, 3] - truth[:3, 3]) for pose, truth in pairs]
        print(
            f"{name:<13}{len(pairs) / len(views):>6.0%}{np.median(cm):>11.2f}{max(cm, default=np.nan):>10.2f}"
            f"{np.median([angle_deg(*pair) for pair in pairs]):>12.2f}{spent_ms:>8.0f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="*", type=Path, help="without any: the kitchen, and a real chessboard")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder that holds those two")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--hardships", nargs="+", choices=[*HARDSHIPS, "all"], default=["plain"])
    parser.add_argument("--frames", type=int, help="read only so many of each recording")
    arguments = parser.parse_args()
    if arguments.frames is not None and arguments.frames < 3:
        parser.error("--frames must be at least 3, as a fit takes three poses")
    cv2.setNumThreads(1)
    threadpool_limits(1)
    print(HEADER)
    try:
        for recording in arguments.recordings or [arguments.data / "recordings/kitchen"]:
            for hardship in HARDSHIPS if "all" in arguments.hardships else arguments.hardships:
                compare(recording, hardship, arguments.methods, arguments.frames)
    except InputError as error:
        sys.exit(str(error))
    if not arguments.recordings:
        compare_on_board(arguments.data / "camera/rpg_chessboard")


if __name__ == "__main__":
    main()
