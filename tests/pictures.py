"""Small real pictures, for documents whose pictures the server looks at."""

import io
import struct
import zlib

from PIL import ExifTags, Image, PngImagePlugin


def png(note="", size=(64, 48), mode="RGB"):
    """The file holds `note` as plain bytes, which tells pictures apart and can be searched for on a disk."""
    text, file = PngImagePlugin.PngInfo(), io.BytesIO()
    text.add_text("note", note)
    Image.new(mode, size).save(file, "PNG", pnginfo=text)
    return file.getvalue()


def claiming(width, height):
    """A PNG whose header has this size, without the cost of its pixels."""
    data = png()
    chunk = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:]


def turned(format, orientation=6):
    """64x48 as it is stored, with an EXIF orientation."""
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = orientation
    Image.new("RGB", (64, 48)).save(file, format, exif=exif.tobytes())
    return file.getvalue()
