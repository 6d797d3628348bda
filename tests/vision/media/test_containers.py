"""Files in which the decoder finds pictures, but which are not one video."""

import io
import sqlite3
import tarfile
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import cv2
import numpy as np
import pytest

from activemem import InputError
from activemem_vision.media.containers import check_one_video
from activemem_vision.media.video import Video

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 48, 64, 3), np.uint8)
JPEGS = [cv2.imencode(".jpg", image)[1].tobytes() for image in IMAGES]
MJPEG = b"".join(JPEGS)
PAIRS = sorted((Path(__file__).parent / "two_streams").iterdir())
"""Three grey frames in each of two streams, most with sound too, as FFmpeg writes them."""


def as_tar(path):
    with tarfile.open(path, "w") as archive:
        (member := tarfile.TarInfo("a.jpg")).size = len(MJPEG)
        archive.addfile(member, io.BytesIO(MJPEG))


def as_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.jpg", MJPEG)


def as_db3(path):
    with closing(sqlite3.connect(path)) as bag, bag:
        bag.execute("create table messages (data)")
        bag.executemany("insert into messages values (?)", [(jpeg,) for jpeg in JPEGS])


def after(header):
    return lambda path: path.write_bytes(header + MJPEG)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (as_tar, "tar archive"),
        (as_zip, "zip archive"),
        (as_db3, "ROS 2 bag"),
        (after(b"\x89MCAP0\r\n"), "MCAP bag"),
        (after(b"#ROSBAG V2.0\n"), "ROS 1 bag"),
        (after(b"%PDF-1.7\n"), "PDF"),
        (after(b"somebody's own log format"), "does not begin as"),
    ],
)
def test_a_file_that_merely_holds_pictures_is_refused_whatever_its_name(tmp_path, write, cause):
    write(path := tmp_path / "run.mjpeg")
    with pytest.raises(InputError, match=cause):
        Video(path)


@pytest.mark.parametrize("path", PAIRS, ids=lambda path: path.suffix)
def test_a_file_with_two_video_streams_is_refused(path):
    with pytest.raises(InputError, match="holds 2 video streams"):
        Video(path)


@pytest.mark.parametrize("ending", [path.suffix for path in PAIRS if path.suffix != ".ogv"] + [".mov"])
def test_a_file_with_one_plays(tmp_path, ending):
    codec = {".mpg": "PIM1", ".wmv": "WMV2"}.get(ending, "mp4v")
    writer = cv2.VideoWriter(str(path := tmp_path / f"one{ending}"), cv2.VideoWriter.fourcc(*codec), 25, (64, 48))
    for image in IMAGES:
        writer.write(image)
    writer.release()
    with Video(path) as video:
        assert len(list(video)) == len(IMAGES)


@pytest.mark.parametrize("name", ["cover.mkv", "cover.mov"])
def test_a_track_of_one_picture_is_no_second_video(name):
    with Video(Path(__file__).parent / "covered" / name) as video:
        assert len(list(video)) == 3


@pytest.mark.parametrize("before", [b"", b"--next\r\nContent-Type: image/jpeg\r\n\r\n"], ids=["bare", "from HTTP"])
def test_raw_mjpeg_plays(tmp_path, before):
    (path := tmp_path / "camera.mjpg").write_bytes(b"".join(before + jpeg + b"\r\n" * bool(before) for jpeg in JPEGS))
    with Video(path) as video:
        assert len(list(video)) == len(IMAGES)


@pytest.mark.parametrize("path", PAIRS, ids=lambda path: path.suffix)
def test_damaged_headers_raise_nothing_but_an_input_error(tmp_path, path):
    dice, whole = np.random.default_rng(0), np.fromfile(path, np.uint8)
    for _ in range(50):
        damaged = whole[: dice.integers(1, len(whole))].copy()
        damaged[dice.integers(len(damaged), size=20)] = dice.choice([0, 1, 255], 20)
        damaged.tofile(tmp_path / "damaged")
        with suppress(InputError):
            check_one_video(tmp_path / "damaged", "it")
