"""The pose agent's accuracy, beside OpenCV's solvePnP on the board alone: `python -m benchmarks.pose [DATA_DIR]`."""

import sys
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from activemem import Intrinsics
from activemem_agents.camera.capture import Capture
from activemem_agents.camera.rig import Rig
from activemem_agents.camera.source import Source
from activemem_agents.pose.boards import BoardCorners, BoardFinder
from activemem_agents.pose.locator import Locator
from activemem_schemas.kinds.landmarks import Board, Chessboard
from activemem_vision import sim
from activemem_vision.geometry import (
    Array,
    angle_deg,
    camera_matrix,
    distortion_of,
    invert,
    project,
    rigid,
    transform,
)
from activemem_vision.geometry.calibration import Lens
from activemem_vision.media.video import Video

Sample = tuple[float, Array, Array | None, Array]
"""Time, image, depth, and the true `world_from_camera`."""
FPS = 10
ITEMS = [sim.Item("mug", 0.25, 0.12), sim.Item("book", 0.55, 0.14, -15), sim.Item("puzzle", 0.7, 0.46, 30)]


def chessboard(folder: Path) -> tuple[Board, Intrinsics, list[Sample]]:
    (fx, _, cx), (_, fy, cy), _ = np.loadtxt(folder / "K.txt")
    intrinsics = Intrinsics(fx=fx, fy=fy, cx=cx, cy=cy, distortion=np.loadtxt(folder / "D.txt"))
    # The published frame starts at the first corner, with z into the table.
    ours_from_published = rigid(np.diag([1, -1, -1]), (-0.16, 0.1, 0))
    truths = [ours_from_published @ invert(rigid(row[:3], row[3:])) for row in np.loadtxt(folder / "poses.txt")]
    with Video(folder / "video.mp4") as video:
        samples = [(time_s, image, None, truths[number]) for number, time_s, image in video]
    return Board(camera="rpg", chessboard=Chessboard(columns=9, rows=6)), intrinsics, samples


def away_and_back(seed: int) -> Iterator[Sample]:
    """A hand-held camera looks at the board, sweeps 80 cm along the desk, lingers for 5 s, and comes back."""
    scene, phases = sim.Desk(seed), np.random.default_rng(seed).uniform(0, 6, 4)
    rig = Rig(lens := Lens.alone(sim.INTRINSICS), lens.shifted(sim.BASELINE_M), sim.SIZE)
    for time_s in np.arange(0, 11, 1 / FPS):
        sway = np.sin(time_s * np.array([1.7, 1.1, 1.3, 0.9]) + phases)
        x = np.interp(time_s, (1.5, 4, 9, 11), (0.05, 0.8, 0.8, 0.1)) + 0.04 * sway[0]
        pose = sim.looking_at(x, 0.14 + 0.04 * sway[1], turn_deg=9 * sway[2], tilt_deg=43 + 4 * sway[3])
        pair = Capture(time_s, scene.render(ITEMS, pose).image, scene.render_right(ITEMS, pose))
        yield time_s, pair.image, rig.rectify(pair).depth_mm / np.float32(1000), pose


class ImaginedBoard(BoardFinder):
    """Gives a video without a board the corners that a camera at `pose` would see."""

    def __init__(self, intrinsics: Intrinsics) -> None:
        super().__init__(Board(camera="kitchen"))
        self._intrinsics = intrinsics
        self.pose: Array | None = None

    def find(self, grey: Array) -> BoardCorners | None:
        if self.pose is None:
            return None
        points = np.array([(x, y, 0) for x in np.linspace(-0.3, 0.3, 5) for y in (-0.15, 0, 0.15)])
        return BoardCorners(np.arange(15), points, project(self._intrinsics, transform(invert(self.pose), points)))


def kitchen(folder: Path) -> None:
    """Drift on real video. With depth, the board is placed by the recording's poses, for 1.5 s.

    One camera needs it for 5 s, to get its scale. It is then placed by the first run's poses, as the recording's are
    several pixels away from its colour pictures, which a real board never is.
    """
    with Source(folder) as source:
        assert source.calibration
        intrinsics, captures = source.calibration.left.intrinsics, list(islice(source, 0, 701, 5))
    recorded = np.array([capture.world_from_camera for capture in captures])
    truths = invert(recorded[0] @ rigid(np.diag([1, -1, -1]), (0, 0, 1.3))) @ recorded
    guides = list(truths)
    for method, shown_s in (("agent, depth", 1.5), ("agent, one camera", 5)):
        locator, rows = Locator(Board(camera="kitchen")), []
        locator.finder = board = ImaginedBoard(intrinsics)
        for number, (capture, truth) in enumerate(zip(captures, truths, strict=True)):
            board.pose, began = guides[number] if capture.time_s < shown_s else None, time.process_time()
            depth = capture.depth_mm / 1000 if method == "agent, depth" and capture.depth_mm is not None else None
            fix = locator.update(capture.image, intrinsics, capture.time_s, depth)
            guides[number] = fix.world_from_camera if fix else guides[number]
            if board.pose is None:
                rows.append(judged(fix.world_from_camera if fix else None, truth, began))
        report("kitchen, no board", method, np.array(rows))


def judged(pose: Array | None, truth: Array, began_s: float) -> tuple[float, float, float]:
    """The error in cm and in degrees, NaN without a pose; and the milliseconds of CPU."""
    spent_ms = 1000 * (time.process_time() - began_s)
    if pose is None:
        return np.nan, np.nan, spent_ms
    return 100 * float(np.linalg.norm(pose[:3, 3] - truth[:3, 3])), angle_deg(pose, truth), spent_ms


def board_alone(finder: BoardFinder, image: Array, intrinsics: Intrinsics) -> Array | None:
    if (corners := finder.find(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))) is None:
        return None
    _, turn, shift = cv2.solvePnP(corners.points, corners.pixels, camera_matrix(intrinsics), distortion_of(intrinsics))
    return invert(rigid(turn, shift))


def score(board: Board, intrinsics: Intrinsics, samples: Iterable[Sample], method: str) -> Array:
    locator, finder, rows = Locator(board), BoardFinder(board), []
    for time_s, image, depth, truth in samples:
        began = time.process_time()
        if method == "board alone":
            pose = board_alone(finder, image, intrinsics)
        else:
            fix = locator.update(image, intrinsics, time_s, depth if method == "agent, stereo" else None)
            pose = fix and fix.world_from_camera
        rows.append(judged(pose, truth, began))
    return np.array(rows)


def report(sequence: str, method: str, rows: Array) -> None:
    posed = rows[np.isfinite(rows[:, 0])]
    line = f"{sequence:<26}{method:<19}{len(posed):>4}/{len(rows):<5}{rows[:, 2].mean():>7.0f}"
    if len(posed):
        line += f"{np.median(posed[:, 0]):>11.2f}{posed[:, 0].max():>10.2f}{np.median(posed[:, 1]):>12.2f}"
    print(line, flush=True)


def main() -> None:
    cv2.setNumThreads(1)
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data") / "camera/rpg_chessboard"
    print(
        f"{'sequence':<26}{'method':<19}{'posed':>7}{'CPU ms':>10}{'median cm':>11}{'worst cm':>10}{'median deg':>12}"
    )
    if folder.is_dir():
        real = chessboard(folder)
        for method in ("agent, one camera", "board alone"):
            report("rpg_chessboard", method, score(*real, method))
        kitchen(folder.parents[1] / "recordings/kitchen")
    else:
        print(f"{folder} is not there, so only the rendered desk is scored", file=sys.stderr)
    results: dict[str, list[Array]] = {"agent, stereo": [], "agent, one camera": [], "board alone": []}
    for seed in range(3):
        samples = list(away_and_back(seed))
        for method, runs in results.items():
            runs.append(score(Board(camera="desk"), sim.INTRINSICS, samples, method))
    hidden = np.isnan(np.concatenate(results["board alone"])[:, 0])
    for sequence, chosen in (("desk, board in view", ~hidden), ("desk, board out of view", hidden)):
        for method, runs in results.items():
            report(sequence, method, np.concatenate(runs)[chosen])
    print(f"The board is out of view for {hidden.sum() / FPS / 3:.1f} s in each run.")


if __name__ == "__main__":
    main()
