"""Videos as phones and editors leave them.

FFmpeg made the clips. Most come from 40 frames at 10 Hz, which grow brighter and have a white top left corner.
"""

import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from activemem import InputError
from activemem_schemas.hdr import Hdr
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


@pytest.mark.parametrize(("name", "before"), [("reshaped.ts", 6), ("reshaped.webm", 6), ("reshaped_trimmed.mp4", 4)])
def test_frames_of_another_shape_keep_it(name, before):
    shapes = [frame.image.shape[:2] for frame in frames_in(CLIPS / name)]
    assert shapes == [(48, 64)] * before + [(64, 48)] * 6 + [(48, 64)] * 6


def test_an_mp4_in_fragments_plays_up_to_a_cut_in_a_fragments_header(tmp_path):
    data = (CLIPS / "fragments.mp4").read_bytes()
    assert len(frames_in(CLIPS / "fragments.mp4")) == 18
    for kept in range(data.rindex(b"moof") + 4, data.rindex(b"mdat"), 8):
        (tmp_path / "cut.mp4").write_bytes(data[:kept])
        numbers = []
        with pytest.raises(InputError, match="cut short"), Video(tmp_path / "cut.mp4") as video:
            numbers.extend(frame.number for frame in video)
        assert numbers == list(range(12))


@pytest.mark.parametrize("name", ["hlg.mov", "pq.mov"])
def test_hdr_has_the_colours_that_it_was_made_from(name):
    image = frames_in(CLIPS / name)[0].image
    assert image[24, [8, 56]].astype(int) == pytest.approx(np.array([[48, 48, 176], [128, 128, 128]]), abs=15)


def test_hdr_is_tone_mapped_where_opencv_leaves_it_alone(tmp_path, monkeypatch):
    """OpenCV reads the stream's own colours, and those of this MP4 are the usual ones."""
    data = (CLIPS / "fragments.mp4").read_bytes()
    plain = frames_in(CLIPS / "fragments.mp4")[0].image
    (path := tmp_path / "pq.mp4").write_bytes(data.replace(b"nclx\0\1\0\1", b"nclx\0\x09\0\x10"))
    monkeypatch.setattr("activemem_vision.media.video._opencv_tone_maps", lambda: False)
    wanted = np.int16(Hdr(9, 16).to_srgb(Image.fromarray(plain[..., ::-1])))[..., ::-1]
    assert abs(frames_in(path)[0].image - wanted).max() < 10 and abs(plain - wanted).max() > 30


def test_an_opencv_without_ffmpeg_is_named(monkeypatch):
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda _: False)
    with pytest.raises(InputError, match="built with FFmpeg"):
        Video(CLIPS / "trimmed.mp4")


def test_a_name_need_not_be_utf_8(tmp_path):
    (folder := tmp_path / os.fsdecode(b"k\xfcche")).mkdir()
    assert len(frames_in(shutil.copy(CLIPS / "trimmed.mp4", folder / os.fsdecode(b"\xe9.mp4")))) == 20
