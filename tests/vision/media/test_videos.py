"""Videos as phones and editors leave them.

FFmpeg made the clips. Most come from 40 frames at 10 Hz, which grow brighter and have a white top left corner.
"""

import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from activemem import InputError
from activemem_vision.media.video import Video

CLIPS = Path(__file__).parent / "clips"


def frames_in(path):
    with Video(path) as video:
        frames = list(video)
        assert video.frame_count == len(frames)
    return frames


@pytest.mark.parametrize("name", ["long_sound.mkv", "long_sound.flv", "long_sound.mp4"])
def test_sound_that_outlasts_the_picture_is_no_damage(name):
    assert len(frames_in(CLIPS / name)) == 40


def test_a_video_that_was_trimmed_without_encoding_begins_where_it_was_trimmed():
    trimmed, whole = frames_in(CLIPS / "trimmed.mp4"), frames_in(CLIPS / "long_sound.mkv")
    assert np.array_equal([frame.image for frame in trimmed], [frame.image for frame in whole[20:]])


@pytest.mark.parametrize(("name", "kept"), [("trimmed.mp4", 0.9), ("long_sound.mkv", 0.5), ("long_sound.flv", 0.3)])
def test_such_a_video_is_still_reported_when_it_is_cut(tmp_path, name, kept):
    data = (CLIPS / name).read_bytes()
    for rest in (b"", bytes(len(data) + 4096)):
        (tmp_path / name).write_bytes(data[: int(len(data) * kept)] + rest)
        with pytest.raises(InputError, match="cut short: only"):
            frames_in(tmp_path / name)


def test_a_phones_video_is_upright_and_keeps_its_uneven_times():
    frames = frames_in(CLIPS / "turned_variable_rate.mp4")
    assert frames[0].image.shape == (64, 48, 3) and frames[0].image[:14, -14:].min() > 200
    assert np.diff([frame.time_s for frame in frames]) == pytest.approx([0.1] * 20 + [0.3] * 19)


def test_frames_of_another_resolution_are_scaled_to_one(caplog):
    images = np.array([frame.image for frame in frames_in(CLIPS / "resized.mkv")], int)
    assert len(images) == 10 and abs(images[:5] - images[5:]).mean() < 3 and not caplog.text


def test_a_change_of_shape_is_warned_of(tmp_path, caplog):
    for size in ((64, 48), (96, 48)):
        writer = cv2.VideoWriter(str(tmp_path / "part.ts"), cv2.VideoWriter.fourcc(*"mpg2"), 25, size)
        for _ in range(9):
            writer.write(np.zeros((*size[::-1], 3), np.uint8))
        writer.release()
        with (tmp_path / "both.ts").open("ab") as both:
            both.write((tmp_path / "part.ts").read_bytes())
    with Video(tmp_path / "both.ts") as video:
        assert len({frame.image.shape for frame in video}) == 1 and "changes its shape (64x48, 96x48)" in caplog.text


@pytest.mark.parametrize("name", ["hlg.mov", "pq.mov"])
def test_hdr_has_the_colours_that_it_was_made_from(name):
    image = frames_in(CLIPS / name)[0].image
    assert image[24, [8, 56]].astype(int) == pytest.approx(np.array([[48, 48, 176], [128, 128, 128]]), abs=15)


def test_a_name_need_not_be_utf_8(tmp_path):
    (folder := tmp_path / os.fsdecode(b"k\xfcche")).mkdir()
    assert len(frames_in(shutil.copy(CLIPS / "trimmed.mp4", folder / os.fsdecode(b"\xe9.mp4")))) == 20
