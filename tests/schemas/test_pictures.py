"""Pictures have the pixels that OpenCV gives, arrays lose nothing, and nothing too large is encoded or decoded."""

import io

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from activemem._frames import encoded
from activemem.pictures import decode_depth, decode_grey, decode_image, encode_depth, encode_image
from activemem_schemas.arrays import decode_array
from activemem_schemas.element import Blob
from activemem_schemas.errors import InputError
from activemem_schemas.pictures import read_header
from tests.pictures import claiming, turned

COLOUR = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8), (3, 3), 0)
DEEP = COLOUR.astype(np.uint16) * 251


def by_opencv(data, flags=cv2.IMREAD_COLOR):
    return cv2.imdecode(np.frombuffer(data, np.uint8), flags)


def assert_agrees(data):
    header = read_header(io.BytesIO(data))
    assert (header.height, header.width) == decode_image(data).shape[:2] == by_opencv(data).shape[:2]


def assert_same_pixels(data):
    assert np.array_equal(decode_image(data), by_opencv(data))
    assert np.abs(decode_grey(data).astype(int) - by_opencv(data, cv2.IMREAD_GRAYSCALE)).max() <= 1


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_picture_has_opencvs_pixels(format, orientation):
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(COLOUR).save(file, format, exif=exif.tobytes())
    assert_same_pixels(file.getvalue())


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA"])
def test_each_sort_of_png_has_opencvs_pixels(mode):
    Image.fromarray(COLOUR).convert(mode).save(file := io.BytesIO(), "PNG")
    assert_same_pixels(file.getvalue())


def test_sixteen_bits_are_brought_down_to_eight_as_by_opencv():
    for pixels in (COLOUR, COLOUR[..., 0]):
        assert_same_pixels(cv2.imencode(".png", pixels * np.uint16(257))[1].tobytes())


@pytest.mark.parametrize(
    "image", [COLOUR, COLOUR[::2, ::-1], COLOUR[..., 0], COLOUR[..., :1], COLOUR[..., [0, 1, 2, 0]]]
)
def test_a_frame_is_encoded_as_by_opencv_and_comes_back_fit_to_draw_on(image):
    decoded = decode_image(encode_image(image).data)
    assert np.array_equal(decoded, by_opencv(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 90])[1]))
    assert decoded.flags.writeable and decoded.flags.c_contiguous


def test_a_picture_that_is_cut_short_is_refused():
    for data in (encode_image(COLOUR).data, Blob.of(COLOUR).data):
        with pytest.raises(InputError, match="damaged"):
            decode_image(data[:-200])


@pytest.mark.parametrize("image", [COLOUR, COLOUR[..., 0], COLOUR[..., [0, 1, 2, 0]], DEEP[..., 0], COLOUR[:1, ::-1]])
def test_the_blob_of_an_image_is_a_png_of_its_very_pixels(image):
    data = Blob.of(image).data
    assert np.array_equal(by_opencv(data, cv2.IMREAD_UNCHANGED), image)
    np.testing.assert_array_equal(decode_array(data), image, strict=True)


@pytest.mark.parametrize(
    "array", [DEEP, COLOUR / 7, COLOUR > 99, COLOUR[:0], COLOUR[0, 0], np.ones((20_000, 32), np.uint8), np.array(1.5)]
)
def test_any_other_array_comes_back_with_its_shape_and_type(array):
    np.testing.assert_array_equal(decode_array(Blob.of(array).data), array, strict=True)


def test_an_array_with_more_pixels_than_a_picture_may_have_is_stored_too():
    assert decode_array(Blob.of(np.zeros((8193, 8192), np.uint8)).data).shape == (8193, 8192)


def test_the_blob_of_depth_is_read_as_metres():
    for depth in (np.array([[1.5, np.nan]]), np.array([[1500, 0]], np.uint16)):
        assert (
            decode_depth(Blob.of(depth).data).tolist() == decode_depth(encode_depth(depth).data).tolist() == [[1.5, 0]]
        )


@pytest.mark.parametrize(
    ("data", "named"), [("cup.jpg", "str"), (None, "NoneType"), (np.array([{}]), "objects"), (np.ma.array([1]), "mask")]
)
def test_other_things_make_no_blob(data, named):
    with pytest.raises(InputError, match=named):
        Blob.of(data)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM", "GIF"])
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
    image = np.broadcast_to(np.uint8(0), (4000, 6000))
    with pytest.raises(InputError, match="16,777,216"):
        encoded(image, None, None)


def test_depth_of_65535_is_unknown():
    depth = np.array([[1500, 65535]], np.uint16)
    assert decode_depth(Blob.of(depth).data).tolist() == decode_depth(encode_depth(depth).data).tolist() == [[1.5, 0]]
