"""Each encoding gives the picture, or the depth, that went into it."""

import struct
from itertools import groupby

import cv2
import numpy as np
import pytest

from activemem import InputError
from tests.agents.camera.bags import writing as ros

BGR = np.dstack([np.tile(np.linspace(a, b, 64), (48, 1)) for a, b in ((20, 80), (140, 90), (190, 250))]).astype(
    np.uint8
)
GREY = cv2.cvtColor(BGR[..., 2], cv2.COLOR_GRAY2BGR)
DEPTH_MM = np.random.default_rng(0).integers(500, 6000, (48, 64), np.uint16) * (np.arange(64) % 7 > 1)
DEPTH_TOPIC = "/camera/depth/image_raw"


def mosaic(pattern):
    """The name lists the colours of the first 2x2 pixels, row by row."""
    raw = np.zeros((48, 64), np.uint8)
    for (row, column), colour in zip(np.ndindex(2, 2), pattern, strict=True):
        raw[row::2, column::2] = BGR[row::2, column::2, "bgr".index(colour)]
    return raw


def semi_planar(order):
    planes = cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_I420)
    return np.vstack([planes[:48], planes[48:].reshape(2, -1)[::order].T.reshape(24, 64)])


def with_alpha(pixels):
    return np.dstack([pixels, np.full((48, 64), 7, np.uint8)])


RAW = {
    "bgr8": BGR,
    "8UC3": BGR,
    "rgb8": BGR[..., ::-1],
    "bgra8": with_alpha(BGR),
    "rgba8": with_alpha(BGR[..., ::-1]),
    "rgb16": BGR[..., ::-1] * np.uint16(257),
    "bayer_rggb16": mosaic("rggb") * np.uint16(16),
    **{f"bayer_{pattern}8": mosaic(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
    **dict.fromkeys(("yuv422", "uyvy"), cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_YUY2)),
    "nv12": semi_planar(1),
    "nv21": semi_planar(-1),
    "mono8": GREY[..., 0],
    "8UC1": GREY[..., 0],
    "mono16": GREY[..., 0] * np.uint16(4),
}


def assert_shows(captures, expected):
    (capture,) = captures
    assert capture.image.dtype == np.uint8
    assert abs(capture.image.astype(int) - expected).max() <= 4


@pytest.mark.parametrize("encoding", RAW)
def test_raw_pictures_with_padded_rows_and_big_endian(played, encoding):
    pixels = RAW[encoding]
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(len(pixels), -1).view(np.uint8)
    expected = GREY if encoding in ("mono8", "8UC1", "mono16") else BGR
    assert_shows(played(ros.image(0, pixels, encoding, height=48))[1], expected)
    padded = np.pad(rows, ((0, 0), (0, 5)))
    assert_shows(played(ros.image(0, padded, encoding, width=64, height=48, is_bigendian=1))[1], expected)


@pytest.mark.parametrize(
    ("form", "stored", "ending"),
    [
        ("rgb8; jpeg compressed bgr8", BGR, ".jpg"),
        ("jpg", BGR, ".jpg"),
        ("", BGR, ".png"),
        ("rgb8; png compressed rgb8", BGR[..., ::-1], ".png"),
        ("rgb16; png compressed bgr16", BGR * np.uint16(257), ".png"),
        ("bayer_grbg8; png compressed ", mosaic("grbg"), ".png"),
    ],
)
def test_compressed_pictures(played, form, stored, ending):
    assert_shows(played(ros.compressed(0, ros.encoded(stored, ending), form))[1], BGR)


def test_a_dark_picture_of_16_bits_stays_dark(played):
    entries = [ros.image(n / 10, np.full((48, 64), value, np.uint16), "mono16") for n, value in enumerate((4000, 200))]
    assert ros.numbers(played(*entries)[1]) == [250, 12]


def rvl(depth):
    values, previous = [], 0
    for is_known, run in groupby([0, *depth.ravel().tolist()], bool):
        run = list(run)
        values.append(len(run) - (not values))
        for value in run * is_known:
            values.append(2 * abs(value - previous) - (value < previous))
            previous = value
    nibbles = ""
    for value in values + [0] * (not is_known):
        *more, last = (int(digit) for digit in reversed(f"{value:o}"))
        nibbles += "".join(f"{digit + 8:x}" for digit in more) + str(last)
    words = [int(nibbles[at : at + 8].ljust(8, "0"), 16) for at in range(0, len(nibbles), 8)]
    return struct.pack(f"<II{len(words)}I", *depth.shape[::-1], *words)


def depth_messages():
    metres = np.where(DEPTH_MM, DEPTH_MM / 1000, np.resize([np.nan, np.inf, -np.inf], (48, 64))).astype(np.float32)
    scale, shift = 100 * 101, 1 - 100 * 101 / 10  # image_transport's defaults
    inverse = np.where(DEPTH_MM, scale / metres + shift + 0.5, 0).astype(np.uint16)
    head = struct.pack("<iff", 0, scale, shift)
    yield ros.image(0, DEPTH_MM, "16UC1", DEPTH_TOPIC)
    yield ros.image(0, np.where(DEPTH_MM, DEPTH_MM, 65535).astype(">u2"), "mono16", DEPTH_TOPIC, is_bigendian=1)
    yield ros.image(0, metres, "32FC1", "/range")
    for form, data in {
        "16UC1; compressedDepth": head + ros.encoded(DEPTH_MM),
        "16UC1; compressedDepth rvl": head + rvl(DEPTH_MM),
        "32FC1; compressedDepth png": head + ros.encoded(inverse),
        "32FC1; compressedDepth rvl": head + rvl(inverse),
        "16UC1; png compressed ": ros.encoded(DEPTH_MM),
    }.items():
        yield ros.compressed(0, data, form, f"{DEPTH_TOPIC}/compressed")


@pytest.mark.parametrize(
    "entry", list(depth_messages()), ids=lambda entry: entry.fields.get("format") or entry.fields["encoding"]
)
def test_depth(played, entry):
    _, (capture,) = played(ros.image(0, BGR), entry)
    assert abs(capture.depth_mm.astype(int) - DEPTH_MM).max() <= 2


def test_a_damaged_picture_is_left_out_and_counted(played, caplog):
    data = [b"", ros.encoded(ros.shade(1)), b"\xff\xd8\xff", ros.encoded(ros.shade(3))]
    assert ros.numbers(played(*(ros.compressed(n / 10, each, "png") for n, each in enumerate(data)))[1]) == [1, 3]
    assert "2 picture(s) are left out: the png data cannot be decoded" in caplog.text


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        (ros.image(0, BGR, "xyz8"), "the encoding 'xyz8' is not supported"),
        (ros.image(0, BGR, height=50), "the bgr8 data cannot be decoded"),
        (ros.compressed(0, b"\0\0\0\1", "h264"), "the format 'h264' is not supported"),
        (ros.compressed(0, ros.encoded(GREY[..., 0]), "16UC1; jpeg compressed mono8"), "neither pictures nor depth"),
    ],
)
def test_a_bag_without_usable_pictures_says_why(played, entry, said):
    with pytest.raises(InputError, match=f"{entry.topic} .*{said}"):
        played(entry)
