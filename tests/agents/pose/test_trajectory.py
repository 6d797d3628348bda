import json

import numpy as np

from activemem_agents.camera.capture import Capture
from activemem_agents.camera.recorder import Recorder
from activemem_vision import sim
from activemem_vision.geometry import angle_deg, from_tum, rigid
from activemem_vision.geometry.calibration import Calibration, Lens, pair
from tests import harness

ALONE = Calibration(sim.SIZE, Lens.alone(sim.INTRINSICS))
START_S = 1_700_000_000


def test_a_pairs_poses_are_written_for_its_own_left_camera_on_its_own_clock(tmp_path):
    scene, right_from_left = sim.Desk(), rigid((0, 0.06, 0), (-0.07, 0, 0.005))
    truths = [sim.looking_at(0.03 * number, 0.1) for number in range(4)]
    with Recorder(tmp_path / "take", sim.SIZE, 5, pair(ALONE, ALONE, right_from_left), own_times=True) as recorder:
        for number, truth in enumerate(truths):
            left, right = (scene.render([], pose).image for pose in (truth, truth @ np.linalg.inv(right_from_left)))
            recorder.add(Capture(START_S + number / 4, left, right, world_from_camera=truth))
        recorder.add(Capture(START_S + 1, left * 0, right * 0))
    answer = json.loads(harness.run("trajectory", "take", "--out", "found.txt", "--json", cwd=tmp_path).stdout)
    assert (answer["frames"], answer["placed"], answer["metric"]) == (5, 4, True) and answer["error_m"] < 0.01
    rows = np.loadtxt(tmp_path / "found.txt")
    assert (rows[:, 0] - START_S).tolist() == [0, 0.25, 0.5, 0.75]
    for row, truth in zip(rows, truths, strict=True):
        assert np.linalg.norm(row[1:4] - truth[:3, 3]) < 0.015 and angle_deg(from_tum(row[1:]), truth) < 1
    assert "already there" in harness.run("trajectory", "take", "--out", "found.txt", cwd=tmp_path, check=False).stderr


def test_footage_that_cannot_be_placed_says_why_and_writes_nothing(tmp_path):
    with Recorder(tmp_path / "take", sim.SIZE, 5, ALONE) as recorder:
        recorder.add(Capture(0, np.zeros((*sim.SIZE[::-1], 3), np.uint8)))
    for source, cause in (("take", "could be placed"), ("take/color.mp4", "--calibration")):
        done = harness.run("trajectory", source, "--out", "found.txt", cwd=tmp_path, check=False)
        assert done.returncode == 1 and cause in done.stderr
    assert not (tmp_path / "found.txt").exists()
