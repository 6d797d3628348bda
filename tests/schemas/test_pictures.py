"""A header says what OpenCV would decode, and nothing too large is encoded or decoded."""

import io
from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image

from activemem._frames import make_frame
from activemem.pictures import decode_depth, decode_grey, decode_image, encode_depth, encode_image
from activemem_schemas.errors import InputError
from activemem_schemas.pictures import read_header
from tests.pictures import claiming, turned


def assert_agrees(data):
    header = read_header(io.BytesIO(data))
    assert (header.height, header.width) == decode_image(data).shape[:2]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM", "GIF", "AVIF"])
def test_a_header_gives_the_size_that_is_decoded(format):
    for orientation in range(1, 9):
        assert_agrees(turned(format, orientation))


def test_exif_counts_after_a_pngs_pixels_and_xmp_does_not():
    data = turned("PNG")
    start = data.index(b"eXIf") - 4
    end = start + 12 + int.from_bytes(data[start : start + 4])
    assert_agrees(data[:start] + data[end:-12] + data[start:end] + data[-12:])
    Image.new("RGB", (64, 48)).save(file := io.BytesIO(), "JPEG", xmp=b'<x tiff:Orientation="6"/>')
    assert_agrees(file.getvalue())


def test_a_header_without_an_end_is_not_read_through():
    file = io.BytesIO(b"\xff\xd8\xff\x00" + bytes(5_000_000))
    with pytest.raises(InputError, match="not a picture"):
        read_header(file)
    assert file.tell() < 100_000


@pytest.mark.parametrize("decode", [decode_image, decode_grey, decode_depth])
@pytest.mark.parametrize("size", [(16000, 12000), (8193, 8192), (20000, 1)])
def test_a_picture_past_the_limit_is_not_decoded(decode, size):
    with pytest.raises(InputError, match="scale it down"):
        decode(claiming(*size))


def test_a_picture_past_the_limit_is_not_encoded():
    for encode, kind in ((encode_image, np.uint8), (encode_depth, np.float32)):
        with pytest.raises(InputError, match="16000x12000"):
            encode(np.broadcast_to(kind(0), (12000, 16000)))
    absent = dict.fromkeys(("depth", "right", "baseline_m", "intrinsics", "world_from_camera"))
    image = np.broadcast_to(np.uint8(0), (4000, 6000))
    with pytest.raises(InputError, match="16,777,216"):
        make_frame(image, camera="a", time=datetime.now(UTC), world="a", last=False, **absent)
