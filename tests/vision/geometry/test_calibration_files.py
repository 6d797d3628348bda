"""One camera, and one pair, as each tool writes them."""

import json
from contextlib import suppress

import cv2
import numpy as np
import pytest
import yaml

from activemem import InputError
from activemem_vision.geometry import rigid
from activemem_vision.geometry.calibration import read_calibration, write_calibration

K = np.array([[500.0, 0, 322], [0, 505, 238], [0, 0, 1]])
D = np.array([-0.2, 0.05, 0.001, 1e-05])
RIGHT_FROM_LEFT = rigid((0.01, -0.03, 0.02), (-0.12, 0.004, -0.003))
POINTS = np.array([[0.5, -0.3, 1.5], [-0.4, 0.4, 1.2], [0, 0, 3.0]])
FLAT, COEFFICIENTS, SIZE = K.ravel().tolist(), D.tolist(), {"image_width": 640, "image_height": 480}
KALIBR = {"camera_model": "pinhole", "intrinsics": [500, 505, 322, 238], "resolution": [640, 480]}
ORB = {"fx": 500, "fy": 505, "cx": 322, "cy": 238}


def seen(points, model):
    project = {"pinhole": cv2.projectPoints, "fisheye": cv2.fisheye.projectPoints, "ideal": cv2.projectPoints}[model]
    return project(points[:, None], np.zeros(3), np.zeros(3), K, D * (model != "ideal"))[0][:, 0]


def by_opencv(ending, **fields):
    storage = cv2.FileStorage(ending, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.writeComment("flags: +zero_tangent_dist")
    for name, value in fields.items():
        storage.write(name, value)
    return storage.releaseAndGetString()


def kalibr(model, **more):
    return KALIBR | {"distortion_model": model, "distortion_coeffs": COEFFICIENTS} | more


def orb_slam(kind, names, cameras=("Camera1",)):
    values = ORB | dict(zip(names.split(), D, strict=True))
    lines = [f"{camera}.{name}: {value}" for camera in cameras for name, value in values.items()]
    return "\n".join(["%YAML:1.0", f'Camera.type: "{kind}"', "Camera.width: 640", "Camera.height: 480", *lines, ""])


def camera_info(model, case):
    fields = {"d": COEFFICIENTS, "k": FLAT, "r": [0] * 9, "p": [0] * 12}
    about = {"width": 640, "height": 480, "distortion_model": model, "roi": {"x_offset": 0, "width": 0, "height": 0}}
    return (yaml.safe_dump(about | {case(name): value for name, value in fields.items()}) + "---\n") * 2 + "k: [1,"


REALSENSE = {"width": 640, "height": 480, "fx": 500, "fy": 505, "ppx": 322, "ppy": 238, "coeffs": [*COEFFICIENTS, 0]}
CAMERAS = {
    "pinhole": [
        *(by_opencv(each, **SIZE, camera_matrix=K, distortion_coefficients=D) for each in (".yml", ".xml", ".json")),
        by_opencv(".yml", cameraMatrix=K, distCoeffs=D[None]),
        json.dumps({"mtx": K.tolist(), "dist": [COEFFICIENTS]}, indent="\t"),
        yaml.safe_dump({"cam0": kalibr("radtan")}),
        "%YAML:1.0\n" + yaml.safe_dump(kalibr("radial-tangential", sensor_type="camera")),
        camera_info("plumb_bob", str.upper),
        camera_info("plumb_bob", str.lower),
        orb_slam("PinHole", "k1 k2 p1 p2"),
        orb_slam("PinHole", "k1 k2 p1 p2", ["Camera"]) + "Camera.bf: 40\nDepthMapFactor:5000",
        json.dumps(REALSENSE | {"model": "distortion.brown_conrady"}),
        "# Camera list\r\n1 OPENCV 640 480 500 505 322.5 238.5 -0.2 0.05 0.001 1e-5\r\n",
    ],
    "fisheye": [
        by_opencv(".xml", **SIZE, fisheye_model=1, camera_matrix=K, distortion_coefficients=D),
        yaml.safe_dump({"cam0": kalibr("equidistant")}),
        camera_info("equidistant", str.lower),
        orb_slam("KannalaBrandt8", "k1 k2 k3 k4"),
        json.dumps(REALSENSE | {"model": "Kannala Brandt4"}),
        "1 OPENCV_FISHEYE 640 480 500 505 322.5 238.5 -0.2 0.05 0.001 1e-5",
    ],
    "ideal": [
        json.dumps({"width": 640, "height": 480, "intrinsic_matrix": K.T.ravel().tolist()}),
        "500 0 322\n0 505 238\n0 0 1\n",
        "5e2, 0, 322, 0\n0, 505, 238, 0\n0, 0, 1, 0\n0, 0, 0, 1\n",
        str(K),
    ],
}


@pytest.mark.parametrize(("model", "text"), [(model, text) for model in CAMERAS for text in CAMERAS[model]])
def test_a_camera_sees_points_where_its_tool_does_and_is_written_whole(tmp_path, model, text):
    (path := tmp_path / "camera").write_text(text)
    for _ in range(2):
        calibration = read_calibration(path).for_size((640, 480))
        assert calibration.right is None
        assert calibration.left.project(POINTS) == pytest.approx(seen(POINTS, model), abs=1e-4)
        write_calibration(path, calibration)


def test_numpys_files_are_read(tmp_path):
    np.savez(tmp_path / "camera.npz", mtx=K, dist=D, rvecs=np.zeros((9, 3)))
    assert read_calibration(tmp_path / "camera.npz").left.project(POINTS) == pytest.approx(seen(POINTS, "pinhole"))


def orb_pair(kind, names):
    data = np.linalg.inv(RIGHT_FROM_LEFT).ravel().tolist()
    return orb_slam(kind, names, ["Camera1", "Camera2"]) + f"Stereo.T_c1_c2: !!opencv-matrix\n  dt: f\n  data:{data}"


def chain(model, right_from_left=RIGHT_FROM_LEFT):
    return yaml.safe_dump({"cam0": kalibr(model), "cam1": kalibr(model, T_cn_cnm1=right_from_left.tolist())})


MOTION = {"R": RIGHT_FROM_LEFT[:3, :3], "T": RIGHT_FROM_LEFT[:3, 3]}
BODY = rigid((1, 2, 0), (0.3, 0, 0.1))
ON_BODY = [kalibr("radtan", T_imu_cam=each.tolist()) for each in (BODY, BODY @ np.linalg.inv(RIGHT_FROM_LEFT))]
PAIRS = [
    ("pinhole", {"camchain.yaml": chain("radtan")}),
    ("fisheye", {"camchain.yaml": chain("equidistant")}),
    ("pinhole", {"chain.yaml": yaml.safe_dump(dict(zip(("cam0", "cam1"), ON_BODY, strict=True)))}),
    ("pinhole", {"orb.yaml": orb_pair("PinHole", "k1 k2 p1 p2")}),
    ("fisheye", {"orb.yaml": orb_pair("KannalaBrandt8", "k1 k2 k3 k4")}),
    ("pinhole", {"stereo.xml": by_opencv(".xml", **SIZE, K_left=K, D_left=D, K_right=K, D_right=D, **MOTION)}),
    (
        "pinhole",
        {"intrinsics.yml": by_opencv(".yml", M1=K, D1=D, M2=K, D2=D), "extrinsics.yml": by_opencv(".yml", **MOTION)},
    ),
]


@pytest.mark.parametrize(("model", "files"), PAIRS)
def test_a_pairs_rectified_pixels_come_from_where_each_camera_sees_the_point(tmp_path, model, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    calibration = read_calibration(tmp_path / next(iter(files))).for_size((640, 480))
    rectified = POINTS @ calibration.left.rectification.T
    for lens, from_left in ((calibration.left, np.eye(4)), (calibration.right, RIGHT_FROM_LEFT)):
        pixels = rectified @ lens.projection[:, :3].T + lens.projection[:, 3]
        maps = lens.maps(lens.projection[:, :3], (640, 480), lens.rectification)
        raw = [[cv2.getRectSubPix(each, (1, 1), (x / z, y / z)).item() for each in maps] for x, y, z in pixels]
        assert raw == pytest.approx(seen(POINTS @ from_left[:3, :3].T + from_left[:3, 3], model), abs=0.05)


def test_cameras_that_are_no_pair_are_taken_one_at_a_time(tmp_path, caplog):
    (tmp_path / "chain.yaml").write_text(chain("radtan", rigid((0, 3, 0), (0, 0, -0.2))))
    assert read_calibration(tmp_path / "chain.yaml").right is None and "#cam1" in caplog.text
    (tmp_path / "cameras.txt").write_text("1 SIMPLE_PINHOLE 64 48 50 32 24\n2 SIMPLE_RADIAL 64 48 70 32 24 0.1\n")
    assert read_calibration(tmp_path / "cameras.txt#2").left.intrinsics.fy == 70
    for name, cause in (("cameras.txt", "2 different cameras: add #cam2"), ("cameras.txt#3", "but cam1, cam2")):
        with pytest.raises(InputError, match=cause):
            read_calibration(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (yaml.safe_dump({"cam0": kalibr("none", camera_model="ds", intrinsics=[1] * 6)}), "model ds is not"),
        (yaml.safe_dump({"cam0": kalibr("fov")}), "model fov is not"),
        ("1 THIN_PRISM_FISHEYE 64 48 1 2 3", "model THIN_PRISM_FISHEYE is not"),
        (by_opencv(".xml", camera_matrix=K, xi=1.2), "omnidirectional"),
        (by_opencv(".yml", K=K, D=np.array([0.025, -0.026, 0.022, -0.008])), "may be a fisheye's"),
        (chain("radtan", rigid((0, 0, 0), (-120, 0, 0))), "in metres"),
        ("250 0 160 0 250 120 0 0 1", "names no size"),
        ("<opencv_storage>\n<a>", "malformed at line 2"),
        ("", "not a calibration"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(tmp_path, text, cause):
    (tmp_path / "camera").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_calibration(tmp_path / "camera").for_size((640, 480))


def test_a_damaged_file_raises_nothing_but_an_input_error(tmp_path):
    dice = np.random.default_rng(0)
    for text in [*CAMERAS["pinhole"], *CAMERAS["ideal"], *(next(iter(files.values())) for _, files in PAIRS)]:
        for _ in range(15):
            damaged = np.array(list(text))
            damaged[dice.integers(len(text), size=2)] = dice.choice(list("0-9e[]:x \n"), 2)
            (tmp_path / "camera").write_text("".join(damaged))
            with suppress(InputError):
                read_calibration(tmp_path / "camera").for_size((640, 480))
