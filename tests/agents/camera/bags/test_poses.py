"""Poses from `/tf` and from pose topics, and depth from another camera."""

import numpy as np
import pytest

from activemem import InputError
from activemem_agents.camera.trajectory import tum_line
from activemem_vision.geometry import rigid
from tests.agents.camera.bags import writing as ros

MAP_FROM_ODOM = rigid((0, 0, 0.5), (1, -2, 0))
BASE_FROM_LINK = rigid((0, 0.3, 0), (0.1, 0, 0.8))
BASE_FROM_CAMERA = BASE_FROM_LINK @ ros.BODY_FROM_OPTICAL
MOUNT = [
    ros.static("base_link", "camera_link", BASE_FROM_LINK),
    ros.static("camera_link", ros.OPTICAL, ros.BODY_FROM_OPTICAL),
]
TICKS_S = np.arange(-0.013, 0.5, 0.04)


def odom_from_base(time_s):
    return rigid((0, 0, time_s), (time_s, 2 * time_s, 0))


def driving(parent="odom", child="base_link", **options):
    return [ros.tf(time_s, parent, child, odom_from_base(time_s), **options) for time_s in TICKS_S]


def assert_poses(result, above=None, below=BASE_FROM_CAMERA):
    _, captures = result
    expected = np.array([odom_from_base(n * ros.STEP_S) @ below for n in range(5)])
    found = np.array([each.world_from_camera for each in captures])
    assert found == pytest.approx(expected if above is None else above @ expected, abs=1e-4)


def test_a_chain_is_interpolated_and_the_map_comes_before_odom(played):
    entries = [*ros.pictures(), *MOUNT, *(each.late(0.7) for each in driving())]
    entries += [ros.tf(time_s, "map", "odom", MAP_FROM_ODOM) for time_s in (-3, 4)]
    assert_poses(in_map := played(*entries), MAP_FROM_ODOM)
    assert_poses(in_odom := played(*entries, fixed_frame="/odom"))
    assert in_map[0].world != in_odom[0].world
    assert in_map[0].details["poses"].startswith(f"map > odom > base_link > camera_link > {ros.OPTICAL}")
    with pytest.raises(InputError, match="to 'earth', but to: camera_link, base_link, odom, map"):
        played(*entries, fixed_frame="earth")


def test_old_tf_with_slashes_and_fixed_links_that_are_repeated_slowly(played):
    old = {"kind": "tf/msg/tfMessage", "topic": "tf"}
    mount = [ros.tf(time_s, "base_link", f"/{ros.OPTICAL}", BASE_FROM_CAMERA, **old) for time_s in (0.25, 1.25)]
    assert_poses(played(*ros.pictures(), *mount, *driving("/world", "/base_link", **old), ending=".bag"))


def test_a_tree_whose_world_hangs_below_the_camera(played):
    inverse = [ros.tf(t, "base_link", "map", np.linalg.inv(odom_from_base(t))) for t in np.arange(5) / 10]
    assert_poses(played(*ros.pictures(), *MOUNT, *inverse))


def test_a_correction_holds_until_the_next_and_a_gap_in_motion_has_no_poses(played):
    entries = [ros.image(time_s, ros.shade(0)) for time_s in (0, 1, 2, 3, 9)]
    entries += [ros.tf(t, "odom", ros.OPTICAL, rigid((0, 0, 0), (t, 0, 0))) for t in (0, 1, 3)]
    entries += [ros.tf(t, "map", "odom", rigid((0, 0, 0), (0, y, 0))) for t, y in ((0, 5), (2.5, 6))]
    found = [each.world_from_camera for each in played(*entries)[1]]
    assert [None if pose is None else pose[:2, 3].tolist() for pose in found] == [[0, 5], [1, 5], None, [3, 6], None]


def test_a_map_that_appears_late_is_still_the_world(played):
    entries = [ros.image(time_s, ros.shade(0)) for time_s in (0, 10, 20)]
    entries += [ros.tf(t, "odom", ros.OPTICAL, rigid((0, 0, 0), (t, 0, 0))) for t in range(21)]
    entries += [ros.tf(t, "map", "odom", rigid((0, 0, 0), (100, 0, 0))) for t in range(9, 21)]
    found = [each.world_from_camera for each in played(*entries)[1]]
    assert [None if pose is None else pose[0, 3] for pose in found] == [None, 110, 120]


def test_a_robot_is_not_taken_for_the_world(played):
    contents, _ = played(*ros.pictures(), *MOUNT)
    assert contents.world is None and "--fixed-frame base_link" in contents.warnings[0]
    assert played(*ros.pictures(), *MOUNT, fixed_frame="base_link")[1][0].world_from_camera == pytest.approx(
        BASE_FROM_CAMERA
    )


def test_each_robot_has_its_own_tf(played):
    other = [ros.tf(t, "odom", ros.OPTICAL, np.eye(4), "/a/tf") for t in TICKS_S]
    assert_poses(
        played(*ros.pictures(topic="/b/image"), *other, *driving(child=ros.OPTICAL, topic="/b/tf")), below=np.eye(4)
    )


@pytest.mark.parametrize("mount", [MOUNT, MOUNT[:1]], ids=["with an optical child", "without"])
def test_pictures_that_name_the_cameras_body_are_turned_to_its_optical_axes(played, mount):
    entries = [*ros.pictures(frame="camera_link"), *mount, *driving()]
    assert_poses(result := played(*entries))
    assert "--camera-axes" in result[0].warnings[0]
    assert_poses(played(*entries, camera_axes="optical"), below=BASE_FROM_LINK)


def test_a_link_that_is_mounted_as_an_optical_frame_is_left_alone(played):
    mount = ros.static("base_link", "camera_link", BASE_FROM_CAMERA)
    assert_poses(played(*ros.pictures(frame="camera_link"), mount, *driving()))


def test_odometry_gets_the_cameras_offset_and_the_maps_correction(played):
    entries = [*ros.pictures(), *MOUNT, *(ros.odometry(t, odom_from_base(t)) for t in TICKS_S)]
    assert_poses(played(*entries))
    assert_poses(played(*entries, ros.tf(0, "map", "odom", MAP_FROM_ODOM)), MAP_FROM_ODOM)


def test_a_pose_topic_is_the_bases_unless_the_user_says_otherwise(played):
    entries = [*ros.pictures(), *MOUNT, *(ros.pose_stamped(t, odom_from_base(t)) for t in TICKS_S)]
    entries += [ros.pose_stamped(t, np.eye(4), "/move_base_simple/goal") for t in (0, 1)]
    entries.append(ros.pose_stamped(0.2, rigid((0, 0, 0), (np.nan, 0, 0))))
    assert_poses(result := played(*entries))
    assert "the pose of base_link; --pose-frame" in result[0].warnings[0]
    assert_poses(played(*entries, pose_frame=ros.OPTICAL), below=np.eye(4))


def test_rival_pose_topics_are_listed_and_a_named_one_comes_before_tf(played):
    entries = [*ros.pictures(), *MOUNT, *(ros.odometry(t, np.eye(4), "/wheels") for t in TICKS_S)]
    entries += [ros.odometry(t, MAP_FROM_ODOM @ odom_from_base(t), "/truth", "world") for t in TICKS_S]
    with pytest.raises(InputError, match=r"--topic /truth, --topic /wheels"):
        played(*entries)
    assert_poses(played(*entries, *driving()))
    assert_poses(played(*entries, *driving(), topic="/truth"), MAP_FROM_ODOM)


def test_a_table_takes_the_place_of_the_bags_poses(played, tmp_path):
    lines = (tum_line(ros.START_S + t, MAP_FROM_ODOM @ odom_from_base(t)) for t in TICKS_S)
    (tmp_path / "slam.txt").write_text("\n".join(lines))
    assert_poses(played(*ros.pictures(), *MOUNT, *driving(), poses=tmp_path / "slam.txt"), MAP_FROM_ODOM, np.eye(4))


def test_the_cameras_of_a_bag_share_its_world(played):
    entries = [*ros.pictures(), *ros.pictures(topic="/rear", frame="camera_link"), *MOUNT, *driving()]
    assert played(*entries, topic="/rear")[0].world == played(*entries, topic="/camera/color/image_raw")[0].world


def other_camera():
    """It stands 0.5 m behind the colour camera and 0.2 m to its right, and sees a post 2 m ahead of that."""
    seen = np.zeros((40, 40), np.uint16)
    seen[:, 19:22] = 2500
    lens = np.array([[50, 0, 20], [0, 50, 20], [0, 0, 1]])
    return {
        "pictures": ros.image(0, ros.shade(0)),
        "depth": ros.image(0, seen, "16UC1", "/tof/depth", "tof"),
        "its calibration": ros.info("/tof/camera_info", "tof", lens, (40, 40)),
        "their calibration": ros.info(),
        "transform": ros.static(ros.OPTICAL, "tof", rigid((0, 0, 0), (0.2, 0, -0.5))),
    }


def test_depth_with_another_lens_is_not_taken_as_aligned_where_no_frames_are_named(played):
    entries = list(other_camera().values())[:4]
    for entry in entries:
        entry.fields["header"]["frame_id"] = ""
    contents, _ = played(*entries)
    assert not contents.has_depth and "no transform joins" in contents.warnings[0]


def test_depth_from_another_camera_is_registered(played):
    _, (capture,) = played(*other_camera().values())
    columns = np.flatnonzero(capture.depth_mm[24])
    assert columns.mean() == pytest.approx(31.5 + 60 * 0.2 / 2, abs=0.6)
    assert set(capture.depth_mm[24, columns]) == {2000}


@pytest.mark.parametrize(
    ("lacking", "said"),
    [
        ("its calibration", "no calibration of /tof/depth"),
        ("their calibration", "no calibration of /camera/color/image_raw"),
        ("transform", "no transform joins 'tof'"),
    ],
)
def test_depth_that_cannot_be_registered_is_left_out_or_refused(played, lacking, said):
    entries = [entry for name, entry in other_camera().items() if name != lacking]
    contents, (capture,) = played(*entries)
    assert capture.depth_mm is None and said in contents.warnings[0]
    with pytest.raises(InputError, match=said):
        played(*entries, topic="/tof/depth")


def test_a_root_that_is_named_as_an_origin_is_the_world(played):
    mount = ros.static("camera_pose_frame", ros.OPTICAL, BASE_FROM_CAMERA)
    assert_poses(played(*ros.pictures(), mount, *driving("camera_odom_frame", "camera_pose_frame")))


def test_depth_that_nothing_places_counts_as_aligned_only_without_a_frame_or_by_the_users_word(played):
    camera, topic = [*ros.pictures(1), ros.info()], "/camera/depth/image_raw"
    assert played(*camera, ros.depth(0, frame=""))[0].has_depth
    contents, _ = played(*camera, ros.depth(0, frame="depth"))
    assert not contents.has_depth and f"give --topic {topic}" in contents.warnings[0]
    assert played(*camera, ros.depth(0, frame="depth"), topic=topic)[1][0].depth_mm[0, 0] == 2000
    wide = ros.info("/camera/depth/camera_info", "depth", ros.K * [0.5, 0.5, 1])
    with pytest.raises(InputError, match="no transform joins"):
        played(*camera, ros.depth(0, frame="depth"), wide, topic=topic)
