import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from activemem import InputError, Intrinsics
from activemem_agents.camera.capture import Capture
from activemem_agents.camera.recorder import Recorder
from activemem_agents.camera.rig import Rig
from activemem_agents.pose.boards import BoardCorners, BoardFinder
from activemem_agents.pose.calibrating import calibrate, calibrate_pair
from activemem_agents.pose.sheet import marker_pdf
from activemem_schemas.kinds.landmarks import Board
from activemem_vision import sim
from activemem_vision.geometry import invert, project, rays, rigid, transform
from activemem_vision.geometry.calibration import read_calibration
from activemem_vision.media.images import read_image
from tests import harness

LENS = Intrinsics(fx=500, fy=505, cx=330, cy=230, distortion=(-0.25, 0.08, 0, 0, 0))
LEFT_FROM_RIGHT = rigid((0.01, -0.03, 0.02), (0.07, 0.002, 0))


def poses(count):
    drawn = np.random.default_rng(0).uniform((-0.08, -0.05, 0.45, -60, 45), (0.08, 0.05, 0.6, 60, 80), (count, 5))
    return [sim.looking_at(x, y, distance_m=far, turn_deg=turn, tilt_deg=tilt) for x, y, far, turn, tilt in drawn]


def corners_from(world_from_cameras):
    points = np.array([((x - 4) * 0.04, (2.5 - y) * 0.04, 0) for y in range(6) for x in range(9)])
    noise = np.random.default_rng(0).normal(0, 0.1, (len(world_from_cameras), 54, 2))
    pixels = [project(LENS, transform(invert(pose), points)) for pose in world_from_cameras]
    return [BoardCorners(np.arange(54), points, each) for each in pixels + noise]


def test_the_lens_and_its_distortion_are_recovered():
    found = calibrate(corners_from(poses(12)), (640, 480)).calibration.left.intrinsics
    assert (found.fx, found.fy, found.cx, found.cy) == pytest.approx((500, 505, 330, 230), abs=4)
    assert found.distortion[0] == pytest.approx(-0.25, abs=0.02)


def test_views_that_cannot_give_the_focal_length_are_refused():
    from_above = [rigid(np.diag([1, -1, -1]), (x, x / 2, 0.6)) for x in np.linspace(-0.1, 0.1, 9)]
    with pytest.raises(InputError, match="too alike"):
        calibrate(corners_from(from_above), (640, 480))
    with pytest.raises(InputError, match="in 3 frames"):
        calibrate(corners_from(poses(3)), (640, 480))


def test_a_swapped_pair_is_refused():
    left, right = corners_from(poses(9)), corners_from([pose @ LEFT_FROM_RIGHT for pose in poses(9)])
    with pytest.raises(InputError, match="swap them"):
        calibrate_pair(list(zip(right, left, strict=True)), (640, 480))


def test_a_crooked_pair_calibrated_from_its_recording_sees_a_flat_table(tmp_path):
    scene = sim.Desk()

    def pair(time_s, pose):
        left, right = (scene.render([], each).image for each in (pose, pose @ LEFT_FROM_RIGHT))
        return Capture(time_s, left, right, None, pose)

    with Recorder(tmp_path / "take", sim.SIZE, 1) as recorder:
        for number, pose in enumerate(poses(14)):
            recorder.add(pair(number, pose))
    answer = json.loads(harness.run("calibrate", tmp_path / "take", "--json", cwd=tmp_path).stdout)
    assert (answer["fx"], answer["baseline_m"]) == pytest.approx((560, 0.07), rel=0.03)
    assert "already there" in harness.run("calibrate", tmp_path / "take", cwd=tmp_path, check=False).stderr

    calibration = read_calibration(tmp_path / "camera.yaml")
    rig = Rig(calibration.left, calibration.right, sim.SIZE)
    seen = rig.rectify(pair(0, sim.looking_at(0, 0.05, distance_m=0.6, tilt_deg=70)))
    rows, columns = np.nonzero(seen.depth_mm)
    points = rays(rig.intrinsics, np.column_stack([columns, rows])) * seen.depth_mm[rows, columns, None] / 1000
    assert len(points) > 0.6 * seen.depth_mm.size
    assert np.median(abs(transform(seen.world_from_camera, points)[:, 2])) < 0.02


@pytest.mark.parametrize(("paper", "points"), [("a4", (841.9, 595.3)), ("letter", (792, 612))])
def test_the_marker_fills_its_paper(paper, points):
    page = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+)", marker_pdf(paper))
    assert tuple(map(float, page.groups())) == pytest.approx(points, abs=0.1)


@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="printing the PDF needs poppler's pdftoppm")
def test_the_marker_prints_at_its_true_size(tmp_path):
    harness.run("marker", cwd=tmp_path)
    subprocess.run(["pdftoppm", "-r", "50.8", "-png", "-singlefile", "marker.pdf", "page"], cwd=tmp_path, check=True)
    corners = BoardFinder(Board(camera="")).find(read_image(tmp_path / "page.png")[..., 0].copy())
    assert np.ptp(corners.pixels, axis=0) / 2 == pytest.approx((160, 80), abs=0.6)


def test_a_video_of_two_shapes_is_refused(tmp_path):
    video = Path(__file__).parents[2] / "vision/media/clips/reshaped.webm"
    said = harness.run("calibrate", video, "--out", tmp_path / "camera.yaml", check=False).stderr
    assert "changes its size at frame 6" in said
