"""Which topics are read, and with which calibration."""

import numpy as np
import pytest

from activemem import InputError
from activemem_agents.camera.source import Source
from activemem_vision.geometry import rigid
from tests.agents.camera.bags import writing as ros

GREY = np.zeros((48, 64), np.uint8)
P = np.array([[50, 0, 30, 0], [0, 50, 20, 0], [0, 0, 1, 0]])
D = [0.1, -0.05, 0, 0, 0]


def camera(name, number=0, **options):
    return [ros.image(n / 10, ros.shade(number), topic=f"/{name}/image_raw", frame=name, **options) for n in range(2)]


def test_two_cameras_are_listed_with_the_option_that_picks_one(played):
    entries = [*camera("front", 1), *camera("rear", 2), ros.info("/rear/camera_info", "rear")]
    entries += [ros.depth(0, 1000 * n, f"/{name}/depth", frame=name) for n, name in ((1, "front"), (2, "rear"))]
    with pytest.raises(InputError, match=r"--topic /front/image_raw, --topic /rear/image_raw"):
        played(*entries)
    contents, captures = played(*entries, topic="rear/image_raw")
    assert (contents.name, ros.numbers(captures), captures[0].depth_mm[0, 0]) == ("rear", [2, 2], 2000)
    assert contents.calibration
    assert contents.details["not read"] == "/front/depth, /front/image_raw"
    assert played(*entries, topic="/front/image_raw")[0].calibration is None


def test_of_all_that_a_depth_camera_publishes_its_colour_and_aligned_depth_are_read(played):
    contents, (capture,) = played(
        ros.image(0, ros.shade(1)),
        ros.compressed(0, ros.encoded(ros.shade(2)), "png"),
        ros.compressed(0, b"", "rgb8; compressedDepth", "/camera/color/image_raw/compressedDepth"),
        ros.image(0, GREY, "mono8", "/camera/color/image_mono"),
        ros.image(0, ros.shade(3), topic="/camera/color/image_rect_color"),
        ros.image(0, GREY, "mono8", "/camera/infra1/image_rect_raw", "infra1"),
        ros.depth(0, 300, "/camera/ir/image_raw", frame="ir"),
        ros.depth(0, 1000, "/camera/depth/image_rect_raw", frame="depth"),
        ros.depth(0, 2000, "/camera/aligned_depth_to_color/image_raw"),
    )
    assert (capture.image[0, 0, 0], capture.depth_mm[0, 0], contents.warnings) == (1, 2000, ())


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"topic": "/absent"}, r"no messages on /absent, but on: /broken"),
        ({"topic": "/scan"}, "/scan holds sensor_msgs/msg/LaserScan"),
        ({"topic": "/broken"}, "/broken cannot be used"),
        ({"topic": "/camera/color/zeros"}, "/zeros is all zeros"),
        ({"topic": "/odom"}, "no transform joins its frame 'base_link' to the camera's"),
        ({"topic": "/tof"}, "no transform joins 'tof'"),
        ({"right": "/tof"}, "--right names the pictures of a second camera"),
        ({"fixed_frame": "map"}, "no transform joins"),
        ({"depth_scale": 5000}, "no depth is read"),
        ({"time_offset": 1}, "neither poses nor depth"),
        ({"fps": 10}, "--fps does not apply to a ROS bag"),
    ],
)
def test_what_the_user_names_is_used_or_refused(played, options, said):
    entries = [
        *ros.pictures(),
        ros.Entry("/scan", "sensor_msgs/msg/LaserScan", 0, {}),
        ros.info("/camera/color/zeros", k=ros.K * 0),
    ]
    entries += [ros.compressed(0, b"?", "jpeg", "/broken"), ros.depth(0, topic="/tof", frame="tof")]
    entries += [ros.odometry(n, np.eye(4)) for n in range(2)]
    with pytest.raises(InputError, match=said):
        played(*entries, **options)
    contents, captures = played(*entries)
    assert (len(captures), len(contents.warnings)) == (5, 3)


def test_teaching_needs_no_choice_of_depth(tmp_path):
    bag = ros.write(tmp_path / "run", [*ros.pictures(), ros.depth(0, topic="/a"), ros.depth(0, topic="/b")])
    with pytest.raises(InputError, match="several topics have depth"):
        Source(bag)
    assert len(ros.read(bag, pictures_only=True)[1]) == 5


@pytest.mark.parametrize("ending", ["", ".bag"])
@pytest.mark.parametrize(
    ("name", "fields", "expected"),
    [
        ("image_raw", {"d": D, "p": P}, (60, 31.5, 23.5, 0.1)),
        ("image_rect_color", {"d": D, "p": P}, (50, 30, 20, 0)),
        ("image_rect", {"d": D, "p": P * 0, "r": np.zeros(9)}, (60, 31.5, 23.5, 0)),
        ("image_raw", {"k": ros.K * 0, "p": P, "d": [], "distortion_model": ""}, (50, 30, 20, 0)),
        ("image_raw", {"size": (0, 0)}, (60, 31.5, 23.5, 0)),
        ("image_raw", {"size": (128, 96)}, (30, 15.5, 11.5, 0)),
        (
            "image_raw",
            {"size": (200, 200), "binning_x": 2, "binning_y": 2}
            | {"roi": {"x_offset": 10, "y_offset": 20, "width": 128, "height": 96}},
            (30, 10.75, 1.75, 0),
        ),
    ],
)
def test_the_calibration_is_that_of_the_pictures_as_they_are(played, ending, name, fields, expected):
    contents, _ = played(*ros.pictures(1, topic=f"/camera/color/{name}"), ros.info(**fields), ending=ending)
    lens = contents.calibration.left.intrinsics
    assert (lens.fx, lens.cx, lens.cy, (*lens.distortion, 0)[0]) == pytest.approx(expected)


def test_a_fisheye(played):
    contents, _ = played(*ros.pictures(1), ros.info(distortion_model="equidistant", d=D[:4]))
    assert contents.calibration.left.fisheye == tuple(D[:4])


@pytest.mark.parametrize(
    ("fields", "said"),
    [({"k": ros.K * 0}, "all zeros"), ({"size": (100, 100)}, "100x100"), ({"distortion_model": "omni"}, "omni")],
)
def test_a_calibration_that_cannot_hold_is_left_out_with_the_reason(played, fields, said):
    contents, _ = played(*ros.pictures(1), ros.info(**fields))
    assert contents.calibration is None
    assert said in contents.warnings[0]


@pytest.mark.parametrize("by", ["P", "tf"])
def test_a_stereo_pair_is_matched_by_its_stamps(played, by):
    projection = np.c_[ros.K, (-60 * 0.12 * (by == "P"), 0, 0)]
    entries = [ros.info("/left/camera_info", "left"), ros.info("/right/camera_info", "right", p=projection)]
    entries += ros.pictures(topic="/left/image_raw", frame="left")
    entries += [each.late(0.25) for each in ros.pictures(topic="/right/image_raw", frame="right")[1:]]
    entries += [ros.static("left", "right", rigid((0, 0, 0), (0.12, 0, 0)))] * (by == "tf")
    contents, captures = played(*entries)
    assert contents.calibration.right.offset_m == pytest.approx(0.12)
    assert ros.numbers(captures) == [each.right[0, 0, 0] for each in captures] == [1, 2, 3, 4]
    alone, _ = played(*entries, topic="/right/image_raw")
    assert not alone.is_pair and not alone.calibration.right


def test_inertial_samples_come_with_the_next_picture_and_their_mount(played):
    mount = rigid((0.1, 0.2, 0.3), (0.01, 0.02, 0.03))
    samples = [ros.imu(n / 50 + 0.005).late(0.15) for n in range(25)]
    contents, captures = played(*ros.pictures(), *samples, ros.static("imu_link", ros.OPTICAL, np.linalg.inv(mount)))
    assert contents.imu.camera_from_imu == pytest.approx(mount)
    assert "'imu_link'" in contents.details["imu"]
    assert [len(each.imu) for each in captures] == [0, 5, 5, 5, 5]
    assert captures[1].imu[0] - (ros.START_S, 0, 0, 0, 0, 0, 0) == pytest.approx([0.005, 1, 2, 3, 0, 0, 9.8], abs=1e-6)


def test_what_an_inertial_sensor_does_not_measure_is_nan(played):
    _, captures = played(*ros.pictures(2), ros.imu(0.01, "/camera/gyro/sample"), ros.imu(0.02, "/camera/accel/sample"))
    assert np.isnan(captures[1].imu[:, [1, 6]]).tolist() == [[False, True], [True, False]]
    _, captures = played(*ros.pictures(2), ros.imu(0.01, angular_velocity_covariance=[-1] + [0] * 8))
    assert np.isnan(captures[1].imu[:, [1, 6]]).tolist() == [[True, False]]


def test_real_bags(data):
    contents, (capture,) = ros.read(data / "robot/bags/aruco_images.bag")
    assert (capture.image.shape, round(contents.calibration.left.intrinsics.fx)) == ((960, 1280, 3), 1014)
    with pytest.raises(InputError, match="--topic /spot/camera/hand_color/image"):
        ros.read(data / "robot/bags/spot_raw.bag")
    contents, (capture,) = ros.read(data / "robot/bags/spot_raw.bag", topic="/spot/camera/frontleft/image")
    assert capture.time_s == pytest.approx(1648052479.289, abs=1e-3)
    assert capture.depth_mm is None and "no transform joins 'frontleft'" in contents.warnings[0]
