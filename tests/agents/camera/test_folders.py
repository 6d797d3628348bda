import json
import os
import sys
from datetime import UTC, datetime, timedelta

import cv2
import numpy as np
import pytest
import yaml
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from activemem import Frame, InputError
from activemem_agents.camera.source import Source
from activemem_vision.geometry import invert, rigid
from tests import harness

START_S = 1_403_715_277
BODY_FROM_LEFT = rigid((0, 0, 1.5), (0.02, -0.06, 0.01))
WORLD_FROM_BODY = rigid((0.4, 0.2, -1), (1, 2, 3))


def read(folder, **options):
    with Source(folder, **options) as source:
        return source.contents, list(source)


def save(path, value, size=(64, 48), kind=np.uint8):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, np.full(size[::-1], value, kind))[1].tobytes())


def greys(captures):
    return [round(each.image[0, 0, 0] / 10) for each in captures]


@pytest.fixture
def tum(tmp_path):
    folder, lists = tmp_path / "desk", {"rgb": "", "depth": ""}
    for number in range(3):
        for part, lag_s, value, kind in (("rgb", 0, 10 * number, np.uint8), ("depth", 0.018, 7500, np.uint16)):
            stamp = f"{START_S + number / 30 + lag_s:.6f}"
            save(folder / part / f"{stamp}.png", value, (640, 480), kind)
            lists[part] += f"{stamp} {part}/{stamp}.png\n"
    for part, lines in lists.items():
        (folder / f"{part}.txt").write_text(f"# file: 'rgbd_dataset_freiburg2_desk.bag'\n# timestamp filename\n{lines}")
    (folder / "groundtruth.txt").write_text(f"{START_S - 0.1} 0 0 0 0 0 0 1\n{START_S + 0.1} 2 0 0 0 0 0 1")
    return folder


@pytest.fixture
def euroc(tmp_path):
    """Four frames at 20 Hz, of which the right camera lacks the first."""
    root = tmp_path / "flight/mav0"

    def sensor(name, rows, body_from_sensor, **fields):
        (root / name).mkdir(parents=True, exist_ok=True)
        (root / name / "data.csv").write_text("\r\n".join(",".join(map(str, row)) for row in rows))
        fields["T_BS"] = {"cols": 4, "rows": 4, "data": body_from_sensor.ravel().tolist()}
        (root / name / "sensor.yaml").write_text(yaml.safe_dump(fields))

    stamps = [START_S * 10**9 + number * 50_000_000 for number in range(4)]
    lens = {"resolution": [64, 48], "camera_model": "pinhole", "intrinsics": [50, 50, 32, 24]}
    lens |= {"distortion_model": "radial-tangential", "distortion_coefficients": [-0.1, 0, 0, 0]}
    for side in (0, 1):
        for number, stamp in enumerate(stamps):
            save(root / f"cam{side}/data/{stamp}.png", 10 * number + 100 * side)
        rows = [("#timestamp [ns]", "filename"), *((stamp, f"{stamp}.png") for stamp in stamps[side:])]
        sensor(f"cam{side}", rows, BODY_FROM_LEFT @ rigid((0, 0, 0), (0.11 * side, 0, 0)), **lens)
    samples = [(stamps[0] + 2_000_000 + number * 5_000_000, number, 0, 0, 0, 0, 9.8) for number in range(30)]
    sensor("imu0", samples, np.eye(4), gyroscope_noise_density=1e-4, gyroscope_random_walk=0)
    pose = (*WORLD_FROM_BODY[:3, 3], *np.roll(Rotation.from_matrix(WORLD_FROM_BODY[:3, :3]).as_quat(), 1))
    sensor("state_groundtruth_estimate0", [(stamp, *pose, *[0] * 9) for stamp in stamps], np.eye(4))
    return root.parent


def test_a_tum_folder_has_its_own_scale_lens_and_clock(tum):
    contents, captures = read(tum)
    assert (contents.start_s, contents.calibration.left.intrinsics.fx, contents.warnings) == (START_S, 525, ())
    assert [each.depth_mm[0, 0] for each in captures] == [1500] * 3
    assert [each.world_from_camera[0, 3] for each in captures] == pytest.approx([1, 4 / 3, 5 / 3], abs=1e-4)
    assert read(tum, depth_scale=2500)[1][0].depth_mm[0, 0] == 3000


def test_an_offset_moves_the_poses_but_not_depth_on_the_pictures_clock(tum):
    first = read(tum, time_offset=0.05)[1][0]
    assert first.world_from_camera[0, 3] == pytest.approx(0.5, abs=1e-4) and first.depth_mm is not None


def test_another_camera_in_tums_layout_gets_no_kinects_lens(tum):
    (tum / "rgb.txt").write_text((tum / "rgb.txt").read_text().partition("\n")[2])
    assert read(tum)[0].calibration is None


@pytest.mark.parametrize("inner", [".", "mav0"])
def test_a_euroc_folder_gives_pairs_the_cameras_poses_and_inertial_samples(euroc, inner):
    contents, captures = read(euroc / inner)
    assert (contents.name, greys(captures)) == ("flight", [1, 2, 3]) and "1 of cam0's" in contents.warnings[0]
    assert [each.right[0, 0, 0] for each in captures] == [110, 120, 130]
    assert contents.calibration.right.offset_m == pytest.approx(0.11)
    assert captures[0].world_from_camera == pytest.approx(WORLD_FROM_BODY @ BODY_FROM_LEFT)
    assert contents.imu.camera_from_imu == pytest.approx(invert(BODY_FROM_LEFT))
    assert [each.imu[:, 1].tolist() for each in captures] == np.arange(30).reshape(3, 10).tolist()


def test_a_recording_of_a_folder_keeps_all_that_was_read(euroc, tmp_path):
    harness.run("camera", euroc, "--record", tmp_path / "copy", "--no-publish")
    (before, originals), (after, copies) = read(euroc), read(tmp_path / "copy")
    assert after.imu.noise == before.imu.noise == {"gyroscope_noise_density": 1e-4}
    assert after.imu.camera_from_imu == pytest.approx(before.imu.camera_from_imu)
    assert after.calibration.right.offset_m == pytest.approx(0.11)
    for original, copy in zip(originals, copies, strict=True):
        assert copy.time_s == pytest.approx(original.time_s, abs=1e-6)
        assert copy.imu == pytest.approx(original.imu, abs=1e-6)
        assert copy.world_from_camera == pytest.approx(original.world_from_camera, abs=1e-5)
        assert copy.right.mean() == pytest.approx(original.right.mean(), abs=6)


async def test_a_sources_own_stamps_date_its_frames_unless_a_start_is_given(memory, tum):
    async def times(camera, **options):
        await memory.play(tum, camera=camera, speed=50, **options)
        return [each.time for each in await memory.find(Frame, f"@camera='{camera}'")]

    own = await times("own")
    assert own[0] == datetime.fromtimestamp(START_S, UTC) and own[1] - own[0] == timedelta(microseconds=33333)
    before, moved = memory.now(), await times("moved", start="now", depth_scale=2500)
    assert before - timedelta(seconds=1) <= moved[0] <= memory.now() and moved[1] - moved[0] == own[1] - own[0]


async def test_an_object_is_taught_from_a_data_sets_folder(memory, tum):
    cv2.imwrite(str(min((tum / "rgb").iterdir())), np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8))
    assert len((await memory.teach("rug", tum, box=(100, 100, 200, 200), wait=False)).views) == 1
    with pytest.raises(InputError, match="frame 3 is past its end"):
        await memory.teach("rug", tum, frame=3, wait=False)


def test_pictures_come_in_counting_order_with_the_depth_of_their_numbers(tmp_path):
    for number in (1, 2, 10):
        save(tmp_path / f"rgb/frame{number}.png", 10 * number)
    save(tmp_path / "depth/d010.png", 1200, (32, 24), np.uint16)
    (tmp_path / "rgb/._frame1.png").write_bytes(b"macOS leaves these")
    contents, captures = read(tmp_path, fps=4)
    assert (greys(captures), [each.time_s for each in captures]) == ([1, 2, 10], [0, 0.25, 0.5])
    assert [each.depth_mm is not None for each in captures] == [False, False, True] and not contents.warnings
    assert "--fps" in read(tmp_path)[0].warnings[0]


def test_depth_among_the_pictures_is_told_by_its_names(tmp_path):
    for number in (1, 2):
        save(tmp_path / f"frame-{number}.color.png", 10 * number)
        save(tmp_path / f"frame-{number}.depth.png", 1000 * number, kind=np.uint16)
    assert [each.depth_mm[0, 0] for each in read(tmp_path)[1]] == [1000, 2000]


@pytest.mark.parametrize(
    "names",
    [
        ("1780308000.0", "1780308001.5"),
        ("cam0_1780308000000", "cam0_1780308001500"),
        ("1780308000000000000", "1780308001500000000"),
        ("IMG_20260601_100000", "IMG_20260601_100001500"),
        ("shot 2026-06-01 at 10.00.00", "a 2026-06-01T10-00-01.500"),
    ],
)
def test_pictures_are_dated_by_their_names(tmp_path, names):
    for name in names:
        save(tmp_path / f"{name}.png", 0)
    start_s = datetime(2026, 6, 1, 10, tzinfo=None if "2026" in names[0] else UTC).timestamp()
    assert [each.time_s - start_s for each in read(tmp_path)[1]] == pytest.approx([0, 1.5], abs=1e-6)


def test_photos_of_mixed_sizes_are_dated_by_exif_and_recorded_without_waiting_for_days(tmp_path):
    (album := tmp_path / "album").mkdir()
    for number, (day, size) in enumerate(((9, (48, 64)), (1, (64, 48)), (1, (128, 96)))):
        tags = {ExifTags.Base.DateTimeOriginal: f"2026:06:0{day} 12:00:00", ExifTags.Base.OffsetTimeOriginal: "+02:00"}
        (exif := Image.Exif()).get_ifd(ExifTags.IFD.Exif).update(tags)
        Image.new("L", size, 50 * number + 50).save(album / f"DSC{number}.jpg", exif=exif)
    harness.run("camera", album, "--record", tmp_path / "copy", "--no-publish", "--speed", 10)
    for folder in (album, tmp_path / "copy"):
        captures = read(folder)[1]
        assert greys(captures) == pytest.approx([10, 15, 5], abs=1)
        assert [each.time_s - 1_780_308_000 for each in captures] == [0, 0.5, 8 * 86400]


def test_inspect_says_how_a_source_is_read_and_what_it_lacks(tum, recording):
    said = harness.run("inspect", tum).stdout
    assert "TUM RGB-D" in said and "5000 to the metre, median 1.50 m" in said and "2014-06-2" in said
    found = json.loads(harness.run("inspect", recording / "color.mp4", "--json").stdout)
    assert (found["frames"], found["start"], found["missing"]) == (6, None, ["calibration", "poses", "depth"])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_folder_whose_name_is_not_utf_8_gives_a_camera_name_that_is(tum):
    assert read(tum.rename(tum.with_name(os.fsdecode(b"k\xfcche"))))[0].name == "küche"


def test_real_data_sets_are_read(data):
    contents, captures = read(data / "robot/rgbd_dataset_freiburg1_rpy")
    assert all(each.depth_mm is not None and each.world_from_camera is not None for each in captures)
    assert np.median(captures[0].depth_mm[captures[0].depth_mm > 0]) == pytest.approx(1275, abs=10)
    contents, captures = read(data / "robot/euroc_V1_01_easy")
    force = captures[0].world_from_camera[:3, :3] @ contents.imu.camera_from_imu[:3, :3]
    at_rest = force @ np.concatenate([each.imu for each in captures])[:, 4:].mean(axis=0)
    assert at_rest == pytest.approx((0, 0, 9.81), abs=0.3)


def test_tums_associated_list_gives_both_colour_and_depth(tum):
    halves = ((tum / name).read_text().splitlines()[2:] for name in ("depth.txt", "rgb.txt"))
    (tum / "associations.txt").write_text("\n".join(map(" ".join, zip(*halves, strict=True))))
    for name in ("depth.txt", "rgb.txt"):
        (tum / name).unlink()
    captures = read(tum)[1]
    assert (greys(captures), captures[0].time_s, captures[2].depth_mm[0, 0]) == ([0, 1, 2], START_S, 1500)


def test_kalibrs_chain_stands_for_the_sensors_files_as_in_tum_vi(euroc):
    for file in list(euroc.glob("mav0/*/sensor.yaml")):
        file.unlink()
    contents = read(euroc)[0]
    assert contents.world is None and "sits on it" in contents.warnings[-1]
    lens = {"camera_model": "pinhole", "intrinsics": [30, 30, 32, 24], "resolution": [64, 48]}
    lens |= {"distortion_model": "equidistant", "distortion_coeffs": [0.01, 0, 0, 0]}
    left = lens | {"T_cam_imu": invert(BODY_FROM_LEFT).tolist()}
    right = lens | {"T_cn_cnm1": rigid((0, 0, 0), (-0.1, 0, 0)).tolist()}
    (euroc / "dso").mkdir()
    (euroc / "dso/camchain.yaml").write_text(yaml.safe_dump({"cam0": left, "cam1": right}))
    contents, captures = read(euroc)
    assert contents.calibration.right.offset_m == pytest.approx(0.1)
    assert captures[0].world_from_camera == pytest.approx(WORLD_FROM_BODY @ BODY_FROM_LEFT)


def test_a_list_that_counts_frames_does_not_play_one_a_second(tmp_path):
    for number in range(3):
        save(tmp_path / f"rgb/{number}.png", 10 * number)
        save(tmp_path / f"depth/{number}.png", 5000 * (number + 1), kind=np.uint16)
    (tmp_path / "associations.txt").write_text("".join(f"{n} depth/{n}.png {n} rgb/{n}.png\n" for n in range(3)))
    contents, captures = read(tmp_path)
    assert contents.fps == pytest.approx(30) and [each.depth_mm[0, 0] for each in captures] == [1000, 2000, 3000]


def test_kitti_as_published(tmp_path):
    folder, offsets_m = tmp_path / "sequences/04", (0, 0.54, -0.06, 0.47)
    for camera in (2, 3):
        for number in range(2):
            save(folder / f"image_{camera}/{number:06d}.png", 10 * number)
    lines = (f"P{n}: 5.0e+01 0 32 {-50 * x:e} 0 50 24 0 0 0 1 0\n" for n, x in enumerate(offsets_m))
    (folder / "calib.txt").write_text("".join(lines))
    (folder / "times.txt").write_text("0.000000e+00\n1.036e-01\n")
    (tmp_path / "poses").mkdir()
    np.savetxt(tmp_path / "poses/04.txt", [rigid((0, 0, 0), (0, 0, z))[:3].ravel() for z in (0, 1.3)])
    contents, captures = read(folder)
    assert contents.calibration.left.intrinsics.fx == 50 and contents.calibration.right.offset_m == pytest.approx(0.53)
    assert captures[1].time_s == 0.1036 and captures[1].world_from_camera[:3, 3] == pytest.approx((-0.06, 0, 1.3))


def test_an_inertial_table_without_rows_is_left_out(tum):
    (tum / "accelerometer.txt").write_text("# accelerometer data\n# timestamp ax ay az\n")
    contents, captures = read(tum)
    assert contents.imu is None and "accelerometer.txt" in contents.warnings[0] and len(captures) == 3


def test_tum_without_its_lists_is_known_by_its_ground_truth(tum):
    for name in ("rgb.txt", "depth.txt"):
        (tum / name).unlink()
    truth = tum / "groundtruth.txt"
    truth.write_text(f"# file: 'rgbd_dataset_freiburg2_desk.bag'\n{truth.read_text()}")
    contents, captures = read(tum)
    assert contents.calibration.left.intrinsics.fx == 525 and captures[0].depth_mm[0, 0] == 1500
