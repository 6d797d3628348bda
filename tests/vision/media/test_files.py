import cv2
import numpy as np
import pytest
from PIL import Image

from activemem import InputError
from activemem_vision.media.images import read_image, write_image
from activemem_vision.media.video import Video


def film(path, count, codec="mp4v"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, (64, 48))
    for image in np.random.default_rng(0).integers(0, 255, (count, 48, 64, 3), np.uint8):
        writer.write(image)
    writer.release()
    return path


def test_a_video_gives_numbered_frames_with_their_times(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    film(tmp_path / "a.mp4", 4).rename("12:30 grün.mp4")
    with Video("12:30 grün.mp4") as video:
        assert (video.width, video.height, video.fps, video.frame_count) == (64, 48, 10, 4)
        assert [(number, round(time_s, 3)) for number, time_s, _ in video] == [(0, 0), (1, 0.1), (2, 0.2), (3, 0.3)]


def test_what_is_not_a_video_is_refused_with_the_cause(tmp_path):
    (tmp_path / "text.mp4").write_text("not a video")
    (tmp_path / "notes.txt").write_text("not a video\n" * 999)
    causes = {"text.mp4": "not a video", "notes.txt": "not a video", "absent.mp4": "does not exist", "": "is a folder"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            Video(tmp_path / name)


def test_a_video_that_is_cut_short_says_so_after_its_good_frames(tmp_path):
    path = film(tmp_path / "cut.avi", 40, "MJPG")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames = []
    with pytest.raises(InputError, match="of its 40 frames"), Video(path) as video:
        for frame in video:
            frames.append(frame)
    assert 10 < len(frames) < 30


def test_a_photograph_is_turned_as_its_exif_says(tmp_path):
    picture, exif = Image.new("RGB", (40, 20), "blue"), Image.Exif()
    picture.paste("red", (0, 0, 20, 20))
    exif[0x0112] = 6
    picture.save(tmp_path / "写真.jpg", exif=exif)
    image = read_image(tmp_path / "写真.jpg")
    assert image.shape == (40, 20, 3)
    assert (image[5, 10].argmax(), image[35, 10].argmax()) == (2, 0)


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        (np.full((4, 4), 100, np.uint8), 100),
        (np.full((4, 4), 100 * 257, np.uint16), 100),
        (np.full((4, 4), 4095, np.uint16), 255),
        (np.full((4, 4, 3), 100 * 257, np.uint16), 100),
        (np.zeros((4, 4, 4), np.uint8), 255),
    ],
    ids=["grey", "16 bits", "12 bits", "16-bit colour", "transparent"],
)
def test_every_kind_of_png_becomes_8_bit_colour(tmp_path, stored, shown):
    write_image(tmp_path / "new" / "é.png", stored)
    image = read_image(tmp_path / "new" / "é.png")
    assert (image.shape, image.dtype) == ((4, 4, 3), np.uint8)
    assert (image == shown).all()


def test_picture_errors_name_the_cause(tmp_path):
    (tmp_path / "text.png").write_text("no")
    with pytest.raises(InputError, match="not a picture"):
        read_image(tmp_path / "text.png")
    with pytest.raises(InputError, match="does not name a picture format"):
        write_image(tmp_path / "out.txt", np.zeros((2, 2), np.uint8))
    with pytest.raises(InputError, match="cannot be written"):
        write_image(tmp_path / "text.png" / "out.png", np.zeros((2, 2), np.uint8))
