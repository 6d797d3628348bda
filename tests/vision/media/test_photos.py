"""One picture, in each kind of file."""

import io
import re
import struct
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from activemem import InputError
from activemem.pictures import decode_image
from activemem_schemas.pictures import read_header
from activemem_vision.media.photos import read_any_photo

RGB = np.dstack([*np.meshgrid(np.linspace(0, 255, 64), np.linspace(0, 255, 48)), np.full((48, 64), 90)]).round()
PICTURE = Image.fromarray(RGB.astype(np.uint8))


def shown(data):
    return np.asarray(read_any_photo(io.BytesIO(data)), int)


def saved(picture, format, **options):
    picture.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("ending", [".png", ".tif", ".pnm"])
def test_ten_to_sixteen_bits_keep_all_their_levels(bits, ending):
    deep = np.rint(RGB * (2**bits - 1) / 255).astype(np.uint16)
    assert np.array_equal(shown(cv2.imencode(ending, deep[..., ::-1])[1].tobytes()), RGB)
    assert np.array_equal(shown(cv2.imencode(ending, deep[..., 0])[1].tobytes()), RGB[..., [0, 0, 0]])


@pytest.mark.parametrize("white", [1, 255])
@pytest.mark.parametrize("ending", [".tif", ".pfm"])
def test_floats_are_not_darkened_by_a_highlight_or_a_hole(white, ending):
    values = np.float32(RGB * white / 255)
    values[0, 0], values[0, 1] = np.nan, 3
    for stored, wanted in ((values[..., ::-1], RGB), (values[..., 0], RGB[..., [0, 0, 0]])):
        assert abs(shown(cv2.imencode(ending, stored)[1].tobytes()) - wanted)[1:].max() <= 1


@pytest.mark.parametrize(
    ("mode", "format"),
    [("RGB", each) for each in ("AVIF", "WEBP", "TIFF", "BMP", "GIF", "JPEG2000")]
    + [("P", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF"), ("LAB", "TIFF")],
)
def test_everyday_kinds_give_the_same_picture(mode, format):
    picture = PICTURE.quantize() if mode == "P" else PICTURE.convert(mode)
    assert abs(shown(saved(picture, format)) - RGB).mean() < 4


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_a_turned_picture_is_upright_as_a_file_and_as_a_blob(format):
    (exif := Image.Exif())[0x0112] = 6
    data = saved(PICTURE.transpose(Image.Transpose.ROTATE_90), format, exif=exif.tobytes())
    assert abs(shown(data) - RGB).mean() < 4 and read_header(io.BytesIO(data))[:2] == PICTURE.size
    assert np.array_equal(decode_image(data)[..., ::-1], shown(data))


def test_a_heic_is_turned_once_and_is_no_blob():
    data = (Path(__file__).parent / "clips/turned.heic").read_bytes()
    assert shown(data)[[10, 110], 30] == pytest.approx(np.array([[200, 40, 40], [40, 40, 200]]), abs=6)
    with pytest.raises(InputError, match="not a picture"):
        read_header(io.BytesIO(data))


def display_p3():
    """sRGB's profile with P3's primaries, as the ICC's registry gives them."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.292, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, xyz in primaries.items():
        (at,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, at + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile).replace("sRGB".encode("utf-16-be"), "DP3 ".encode("utf-16-be"))


def test_display_p3_becomes_srgb_and_a_damaged_profile_is_passed_over():
    red = Image.new("RGB", (8, 8), (234, 51, 35))  # sRGB's pure red
    assert shown(saved(red, "PNG", icc_profile=display_p3()))[0, 0] == pytest.approx([255, 0, 0], abs=4)
    assert shown(saved(red, "PNG", icc_profile=b"junk"))[0, 0].tolist() == [234, 51, 35]


@pytest.mark.parametrize(("transfer", "signals"), [(16, (0.38, 0.58, 0.9)), (18, (0.38, 0.75, 1))], ids=["PQ", "HLG"])
def test_an_hdr_photo_is_tone_mapped(transfer, signals):
    """The signals are BT.2408's grey card and paper, and a lamp."""
    greys = Image.fromarray(np.uint8(np.rint(np.repeat([signals] * 16, 16, axis=1) * 255))).convert("RGB")
    (chunks := PngImagePlugin.PngInfo()).add(b"cICP", bytes([9, transfer, 0, 1]))
    png = saved(greys, "PNG", pnginfo=chunks)
    deep = cv2.imencode(".png", np.uint16(greys) * 257)[1].tobytes()
    avif = re.sub(rb"nclx....", b"nclx\0\x09\0" + bytes([transfer]), saved(greys, "AVIF"), flags=re.DOTALL)
    for data in (png, deep[:33] + png[33:49] + deep[33:], avif):
        assert shown(data)[8, 8::16, 1] == pytest.approx([100, 231, 253], abs=5)


def test_what_is_transparent_is_white():
    clear = np.zeros((4, 4, 4), np.uint16)
    clear[0, 0, 3] = 65535
    black = Image.new("P", (4, 4))
    black.putpalette([0, 0, 0, 0, 0, 1])
    black.putpixel((0, 0), 1)
    for data in (cv2.imencode(".png", clear)[1].tobytes(), saved(black, "GIF", transparency=0)):
        assert shown(data)[0, :2, 0].tolist() == [0, 255]


def test_a_deep_picture_past_the_limit_is_not_decoded():
    with pytest.raises(InputError, match="scale it down"):
        shown(b"PF\n20000 20000\n-1\n")


def test_a_damaged_file_raises_nothing_but_an_input_error():
    dice, heic = np.random.default_rng(0), (Path(__file__).parent / "clips/turned.heic").read_bytes()
    for data in (heic, *(cv2.imencode(each, RGB.astype(np.uint16))[1].tobytes() for each in (".png", ".tif", ".ppm"))):
        for _ in range(30):
            damaged = np.frombuffer(data, np.uint8)[: dice.choice([len(data), dice.integers(9, len(data))])].copy()
            damaged[dice.integers(len(damaged), size=3)] = dice.integers(256)
            with suppress(InputError):
                shown(damaged.tobytes())
