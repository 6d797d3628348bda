import numpy as np
import pytest

from tests.agents.camera.bags import writing as ros

CENTRE = (40, 30)


def seen(time_s, k, size=ros.SIZE, stamp=None):
    """A white spot 2 m away, which the first calibration shows at CENTRE."""
    x, y, _ = k @ np.linalg.inv(ros.K) @ (*CENTRE, 1)
    columns, rows = np.meshgrid(*map(np.arange, size))
    spot = np.hypot(columns - x, rows - y) < 3 * k[0, 0] / ros.K[0, 0]
    info = ros.info(k=k, size=size).late(time_s).stamped(ros.START_S + time_s if stamp is None else stamp)
    depth = ros.image(time_s, (spot * 2000).astype(np.uint16), "16UC1", "/camera/aligned_depth/image_raw")
    return [ros.image(time_s, (spot * 255).astype(np.uint8), "mono8"), depth, info]


@pytest.mark.parametrize("stamp", [None, 0, ros.START_S], ids=["stamped", "unstamped", "one stamp"])
@pytest.mark.parametrize(
    ("k", "size"),
    [(ros.K * [2, 2, 1], ros.SIZE), (ros.K - [[0, 0, 16], [0, 0, 0], [0, 0, 0]], (32, 48))],
    ids=["zoomed", "cropped"],
)
def test_the_first_calibration_fits_pictures_from_after_a_change(tmp_path, caplog, k, size, stamp):
    lenses = [(ros.K, ros.SIZE)] * 2 + [(k, size)] * 2 + [(ros.K, ros.SIZE)]
    entries = [entry for n, lens in enumerate(lenses) for entry in seen(n * ros.STEP_S, *lens, stamp)]
    contents, captures = ros.read(ros.write(tmp_path / "run.bag", entries))
    assert contents.calibration.left.intrinsics.fx == 60 and len(captures) == 5
    for capture in captures:
        for spot in (capture.image[..., 0] > 127, capture.depth_mm == 2000):
            assert np.argwhere(spot).mean(axis=0)[::-1] == pytest.approx(CENTRE, abs=0.5)
    assert caplog.text.count("camera_info changes") == 1


def test_a_change_of_resolution_alone_leaves_the_pictures_as_they_are(tmp_path, caplog):
    doubled = np.array([[120, 0, 63.5], [0, 120, 47.5], [0, 0, 1]])
    _, captures = ros.read(ros.write(tmp_path / "run.bag", seen(0, ros.K) + seen(ros.STEP_S, doubled, (128, 96))))
    assert [each.depth_mm.shape for each in captures] == [(48, 64), (96, 128)] and not caplog.text
