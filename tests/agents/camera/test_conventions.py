import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from activemem import InputError, Intrinsics
from activemem_agents.camera.source import Source
from activemem_vision.geometry import camera_matrix, invert, rigid
from activemem_vision.geometry.calibration import Calibration, Lens, write_calibration

SIZE, LENS = (320, 240), Intrinsics(fx=260, fy=260, cx=159.5, cy=119.5)
WORLD_FROM_WALL = rigid((0.9, -0.4, 0.6), (1, 2, 0.5))
WALL_FROM_CAMERAS = [
    rigid(np.radians(turn_deg), place)
    for turn_deg, place in (
        ((0, 0, 0), (0, 0, -2)),
        ((3, 2, 1), (0.1, 0.02, -2)),
        ((1, 5, -2), (0.12, 0.1, -1.95)),
        ((-2, 3, -4), (0.05, 0.15, -1.85)),
    )
]
POSES = np.array([WORLD_FROM_WALL @ each for each in WALL_FROM_CAMERAS])


@pytest.fixture
def folder(tmp_path):
    """Pictures of a mottled wall, 4 m wide."""
    wall = cv2.resize(np.random.default_rng(0).integers(0, 256, (80, 80), np.uint8), (640, 640), None, 0, 0, 2)
    wall_from_texel = np.array([[1 / 160, 0, -2], [0, 1 / 160, -2], [0, 0, 0], [0, 0, 1]])
    for number, pose in enumerate(WALL_FROM_CAMERAS):
        homography = camera_matrix(LENS) @ invert(pose)[:3] @ wall_from_texel
        cv2.imwrite(str(tmp_path / f"{number}.png"), cv2.warpPerspective(wall, homography, SIZE))
    write_calibration(tmp_path / "camera.yaml", Calibration(SIZE, Lens.alone(LENS)))
    return tmp_path


def write(folder, poses, roll=0):
    turns = np.roll(Rotation.from_matrix(poses[:, :3, :3]).as_quat(), roll, axis=1)
    np.savetxt(folder / "trajectory.txt", np.c_[np.arange(len(poses)) / 30, poses[:, :3, 3], turns])


def read(folder, **options):
    with Source(folder, fps=30, **options) as source:
        return source.contents.warnings, np.array([each.world_from_camera for each in source])


@pytest.mark.parametrize(
    ("stored", "roll", "option", "value"),
    [
        (POSES, 1, "quaternion", "wxyz"),
        (np.linalg.inv(POSES), 0, "pose_direction", "world-to-camera"),
        (POSES @ np.diag([1, -1, -1, 1]), 0, "camera_axes", "opengl"),
        (POSES @ [[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]], 0, "camera_axes", "body"),
    ],
    ids=["w first", "inverted", "opengl", "body"],
)
def test_poses_that_the_pictures_show_to_be_meant_otherwise_need_their_option(folder, stored, roll, option, value):
    write(folder, stored, roll)
    with pytest.raises(InputError, match=f"but do with --{option.replace('_', '-')} {value};"):
        read(folder)
    warnings, poses = read(folder, **{option: value})
    assert not warnings and poses == pytest.approx(POSES)


def test_the_user_has_the_last_word(folder):
    write(folder, inverted := np.linalg.inv(POSES))
    (warning,), poses = read(folder, camera_axes="optical")
    assert "--pose-direction world-to-camera" in warning and poses == pytest.approx(inverted)


@pytest.mark.parametrize("poses", [POSES, POSES[[0, 2, 1, 3]]], ids=["right", "fitting no convention"])
def test_other_poses_are_read_as_they_are(folder, poses):
    write(folder, poses)
    assert read(folder)[1] == pytest.approx(poses)
