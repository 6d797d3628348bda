import shutil

import cv2
import numpy as np
import pytest
import yaml

from activemem import InputError
from activemem_agents.camera.address import Address
from activemem_agents.camera.capture import Capture
from activemem_agents.camera.recorder import Recorder
from activemem_agents.camera.rig import Rig
from activemem_agents.camera.source import Source
from activemem_vision import sim
from activemem_vision.geometry import rigid
from activemem_vision.geometry.calibration import Lens, read_calibration
from activemem_vision.media.video import Video


def play(folder):
    with Source(folder) as source:
        return source, list(source)


def test_a_recording_plays_back_what_was_recorded(recording):
    source, captures = play(recording)
    assert (source.name, source.calibration.left.intrinsics.fy) == ("hall", 51)
    assert [each.image.mean() for each in captures] == pytest.approx([0, 40, 80, 120, 160, 200], abs=6)
    assert [None if c.depth_mm is None else c.depth_mm[0, 0] for c in captures] == [1000, None, None, 1003, None, None]
    assert captures[4].world_from_camera == pytest.approx(rigid((0, 0, 0.4), (4, 0, 0)), abs=1e-4)


def test_a_recording_keeps_its_own_world_wherever_it_is_copied(recording, tmp_path):
    copy = shutil.copytree(recording, tmp_path / "copy")
    assert play(copy)[0].world == play(recording)[0].world
    (copy / "trajectory.txt").write_text("0 1 2 3 0 0 0 1")
    assert play(copy)[0].world != play(recording)[0].world


def test_poses_are_interpolated_but_not_extended(recording):
    (recording / "trajectory.txt").write_bytes(
        b"\xef\xbb\xbftimestamp,tx,ty,tz,qx,qy,qz,qw\r\n\r\n0.2, 2, 0, 0, 0, 0, 0, -1\r\n0\t0\t0\t0\t0\t0\t0\t1\r\n"
    )
    poses = [each.world_from_camera for each in play(recording)[1]]
    assert poses[1] == pytest.approx(rigid(np.eye(3), (1, 0, 0)))
    assert [pose is not None for pose in poses] == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("trajectory.txt", "0 0 0 0 0 0 0 1\n0.1 0 0", "line 2: expected"),
        ("trajectory.txt", "0 0 0 nan 0 0 0 1", "finite"),
        ("trajectory.txt", "0 0 0 0 0 0 0 0", "unit quaternion"),
        ("trajectory.txt", "1305031102.1 0 0 0 0 0 0 1", "--time-offset"),
        ("depth.txt", "0 depth/absent.png", "does not exist"),
        ("depth.txt", "0 camera.yaml", "not a 16-bit"),
        ("camera.yaml", "image_width: 64\nimage_height: 48", "no camera_matrix"),
        ("camera.yaml", "{[", "malformed at line 1"),
        ("camera.yaml", "{image_width: 64, image_height: 64, camera_matrix: [9,0,3,0,9,3,0,0,1]}", "at this size"),
        ("color.mp4", "", "not a video"),
    ],
)
def test_a_damaged_recording_is_refused_with_the_cause(recording, name, text, cause):
    (recording / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        play(recording)


def test_a_calibration_follows_the_resolution(recording):
    doubled = read_calibration(recording / "camera.yaml").for_size((128, 96)).left.intrinsics
    assert (doubled.fx, doubled.cx, doubled.cy) == (100, 63.5, 47.5)


def test_a_pair_is_read_from_the_two_files_that_ros_writes(recording):
    fields = yaml.safe_load((recording / "camera.yaml").read_text())
    fields["projection_matrix"]["data"][3] = -5
    (recording / "right.yaml").write_text(yaml.safe_dump(fields))
    assert read_calibration(recording / "camera.yaml").right.offset_m == pytest.approx(0.1)


def test_a_recording_keeps_time_when_frames_come_unevenly(tmp_path):
    with Recorder(tmp_path, (65, 49), 10) as recorder:
        for time_s, grey in ((7, 0), (7.31, 100), (7.32, 150), (7.4, 200)):
            recorder.add(Capture(time_s, np.full((49, 65, 3), grey, np.uint8)))
    assert [each.image.mean() for each in play(tmp_path)[1]] == pytest.approx([0, 0, 0, 100, 200], abs=6)


def test_a_recording_that_was_never_closed_plays_all_but_its_end(tmp_path):
    random = np.random.default_rng(0)
    with Recorder(tmp_path / "take", (320, 240), 12.5) as recorder:
        for number in range(80):
            left, right = random.integers(0, 256, (2, 240, 320, 3), np.uint8)
            recorder.add(Capture(number / 12.5, left, right))
        source, captures = play(shutil.copytree(tmp_path / "take", tmp_path / "killed"))
    assert (source.name, source.fps, source.is_pair) == ("killed", 12.5, True)
    assert len(captures) > 40
    assert sorted(path.name for path in (tmp_path / "take").iterdir()) == ["color.mp4", "right.mp4"]


def test_a_recording_is_never_overwritten(recording):
    with pytest.raises(InputError, match="already there"):
        Recorder(recording, (64, 48), 10)


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://me:secret@127.0.0.1:554/one",
        "rtsp://me:se@cret@127.0.0.1/one",
        "rtsp://secret:12/secret@127.0.0.1/one",
        "http://127.0.0.1/video?password=a@secret",
        "rtsp://127.0.0.1/user=me&password=secret",
        "rtsp://127.0.0.1:secret",
    ],
)
def test_a_streams_name_holds_no_password(url):
    address = Address.parse(url)
    assert address.target == url
    assert "cret" not in address.name + address.shown + repr(address)


def test_two_streams_of_one_host_have_two_names():
    assert Address.parse("rtsp://127.0.0.1/1").name != Address.parse("rtsp://127.0.0.1/2").name


def test_a_pair_gives_the_depth_of_the_desk():
    scene, pose, items = sim.Desk(), sim.looking_at(0.2, 0.15), [sim.Item("mug", 0.25, 0.1)]
    seen, lens = scene.render(items, pose), Lens.alone(sim.INTRINSICS)
    rig = Rig(lens, lens.shifted(sim.BASELINE_M), sim.SIZE)
    depth = rig.rectify(Capture(0, seen.image, scene.render_right(items, pose))).depth_mm / 1000
    assert (depth > 0).mean() > 0.8
    assert np.quantile(abs(depth - seen.depth)[depth > 0], 0.9) < 0.02


@pytest.mark.parametrize("distance_m", [0.3, 0.2, 0.12])
def test_what_is_too_near_for_a_pair_gets_no_depth_and_the_rest_keeps_its_own(distance_m):
    lens, (width, height) = Lens.alone(sim.INTRINSICS), sim.SIZE
    noise = np.random.default_rng(0).integers(0, 256, (height // 4, width // 2, 3), np.uint8)
    texture, at_1_m = cv2.resize(noise, (2 * width, height)), sim.INTRINSICS.fx * sim.BASELINE_M
    upper, lower = np.vsplit(texture, 2)
    right = np.vstack([np.roll(upper, -round(at_1_m), 1), np.roll(lower, -round(at_1_m / distance_m), 1)])
    rig = Rig(lens, lens.shifted(sim.BASELINE_M), sim.SIZE)
    far, near = np.vsplit(rig.rectify(Capture(0, texture[:, :width], right[:, :width])).depth_mm, 2)
    assert (near > 0).mean() < 0.01
    assert (abs(far - 1000.0) < 30).mean() > 0.85


def test_a_pattern_that_repeats_is_not_taken_for_too_near():
    lens, (width, height) = Lens.alone(sim.INTRINSICS), sim.SIZE
    rig, disparity = Rig(lens, lens.shifted(sim.BASELINE_M), sim.SIZE), 26
    for period in (45, 50, 55, 62, 70):
        noise = np.random.default_rng(period).integers(0, 256, (height // 4, period // 4, 3), np.uint8)
        wallpaper = np.tile(cv2.resize(noise, (period, height)), (1, 20, 1))
        depth_mm = rig.rectify(Capture(0, wallpaper[:, :width], wallpaper[:, disparity:][:, :width])).depth_mm
        assert np.isclose(depth_mm, 1000 * sim.INTRINSICS.fx * sim.BASELINE_M / disparity, rtol=0.03).mean() > 0.9


def test_a_video_that_is_cut_short_ends_with_its_last_good_frame(tmp_path):
    path, captures = tmp_path / "cut.avi", []
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for image in np.random.default_rng(0).integers(0, 256, (40, 48, 64, 3), np.uint8):
        writer.write(image)
    writer.release()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with Source(path) as source, pytest.raises(InputError):
        captures.extend(source)
    with Video(path) as video, pytest.raises(InputError):
        (frames := []).extend(video)
    assert [each.last for each in captures] == [False] * (len(frames) - 1) + [True]
