"""Tells from a file's headers whether it is one video, and whether it is whole.

FFmpeg plays whatever pictures it finds in any file, and OpenCV takes the first of several streams. Neither says so,
nor tells a file's end from a cut.
"""

import mmap
import re
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from activemem_schemas.errors import InputError
from activemem_schemas.hdr import Hdr

_HEAD = 1 << 22
"""Bytes in which streams are sought, where a format has no table of them. FFmpeg looks about as far."""
_BAG = "not a video: `activemem camera BAG --record DIR --no-publish` makes one of it"
_ARCHIVE = "not a video: unpack it, and name the video in it"
_OTHERS = {
    rb"\x89MCAP": f"an MCAP bag, {_BAG}",
    rb"#ROS(BAG|RECORD)": f"a ROS 1 bag, {_BAG}",
    rb"SQLite format 3": f"a ROS 2 bag or another SQLite database, {_BAG}",
    rb".{257}ustar": f"a tar archive, {_ARCHIVE}",
    rb"PK\x03\x04": f"a zip archive, {_ARCHIVE}",
    rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!": f"a compressed archive, {_ARCHIVE}",
    rb"....ftyp(hei[cx]|mif1|avif)": "a picture, not a video",
    rb"%PDF": "a PDF document, not a video",
}
_SINGLE = (
    rb"\0*\xff\xd8\xff",  # JPEG, and raw MJPEG
    rb"(HTTP/1.{0,1000}?)?\s*--[^\n]*\n([^\n]*\n){0,8}?(?i:content-type: *image/)",  # MJPEG, as saved from HTTP
    rb"\0{2,}\x01|\x12\0\x0a",  # raw H.264, H.265, MPEG and AV1
    rb"FLV|DKIF|YUV4MPEG2|DHAV|\x1f\x07\0|\.RMF",  # with Dahua's, DV and RealMedia
    rb"#EXTM3U|ffconcat",  # lists of local videos
    rb"GIF8|\x89PNG|BM|II\*\0|MM\0\*|RIFF....WEBP|P[1-7]\s",  # pictures, which may be animated
)
_ASF_VIDEO = re.escape(bytes.fromhex("c0ef19bc4d5bcf11a8fd00805f5c442b"))
_STREAM_HEADERS = {
    b"OggS": rb"OggS\0\x02.{8}(.{4}).{9,12}?(?:\x80theora|OVP80)",
    b"\x30\x26\xb2\x75": _ASF_VIDEO + rb".{32}(.)",
    b"nut/multimedia": rb"NS\x11\x40\x5b\xf2\xf9\xdb[\x80-\xff]*[\0-\x7f]([\0-\x7f])\0",
    b"\x06\x0e\x2b\x34": rb"\x06\x0e\x2b\x34\x01\x02\x01.\x0d\x01\x03\x01([\x05\x15]...)",
}
"""How Ogg, ASF, NUT and MXF begin, and what marks a video stream in each. The group is the stream's number."""
_MP4_STARTS = (b"ftyp", b"styp", b"moov", b"mdat", b"free", b"skip", b"wide", b"pnot")
_MATROSKA = b"\x1a\x45\xdf\xa3"
_STATED_SIZES = {
    rb"RIFF(?!\xff{4})(.{4})AVI": "<I",
    rb"FLV.{0,2000}?filesize\0(.{8})": ">d",
    rb"\x30\x26\xb2\x75.{0,9000}?\xa1\xdc\xab\x8c.{36}(.{8})": "<Q",
}
"""Where AVI, FLV and ASF state the file's size, and how."""
_UNWRITTEN = bytes(1 << 12)
"""How a download ends that had its room set aside, and then broke off."""
_PACKET = re.compile(rb"\0\0\x01([\xbb-\xff])(..)", re.DOTALL)
_SEGMENT, _TRACKS, _TRACK, _TRACK_NUMBER, _TRACK_TYPE = 0x18538067, 0x1654AE6B, 0xAE, 0xD7, 0x83
_CLUSTER, _BLOCK = 0x1F43B675, 0xA3
_ENDLESS = 1 << 62
_BLOCKS = 5000
"""Of a Matroska file, in which a second picture of each track is sought."""

_Span = tuple[int, int]
_Parts = Callable[[mmap.mmap, int, int], Iterator[tuple[bytes | int, _Span]]]


class Container(NamedTuple):
    is_cut: bool = False
    """Its bytes end before its headers say."""
    counts_frames: bool = False
    """Otherwise OpenCV estimates their number from a duration, which may be the sound's."""
    shown_s: float | None = None
    """By an MP4's edit list. One that was trimmed without re-encoding holds more frames than it shows."""
    readable_bytes: int | None = None
    """Of an MP4 that is cut within a fragment's header, on which FFmpeg would refuse all of it."""
    hdr: Hdr | None = None
    """As an MP4 states it."""


def check_not_another_kind(head: bytes, name: str) -> None:
    if other := next((what for start, what in _OTHERS.items() if re.match(start, head, re.DOTALL)), None):
        raise InputError(f"{name} is {other}")


def check_one_video(path: Path, name: str) -> Container:
    """A pipe is left alone, as it can be read only once."""
    if not (path.is_file() and path.stat().st_size):
        return Container()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        head = data[:_HEAD]
        check_not_another_kind(head, name)
        streams, is_mp4 = _video_streams(data, head), head[4:8] in _MP4_STARTS
        container = _of_mp4(data, name) if is_mp4 else Container(_is_cut(data, head), head[8:11] == b"AVI")
    if streams is None:
        raise InputError(
            f"{name} is not a video that can be read: it does not begin as any known kind does. "
            "If it is one, convert it to MP4"
        )
    if streams > 1:
        raise InputError(
            f"{name} holds {streams} video streams, and a camera is one: take out the one that you mean, "
            "as `ffmpeg -i FILE -map 0:v:0 -c copy first.mkv` does for the first"
        )
    return container


def _of_mp4(data: mmap.mmap, name: str) -> Container:
    if not (index := next(_inside(_boxes, data, (0, len(data)), b"moov"), None)):
        raise InputError(f"{name} is damaged or cut short: it lacks the index that is written when an MP4 is closed")
    formats = _inside(_boxes, data, index, b"trak", b"mdia", b"minf", b"stbl", b"stsd")
    container = Container(_is_cut(data, data[:8]), hdr=Hdr.stated_in(b"".join(data[at:end] for at, end in formats)))
    if not any(_inside(_boxes, data, index, b"mvex")):  # not in fragments
        return container._replace(counts_frames=True, shown_s=_shown_s(data))
    whole = max(end for _, end in (index, *_inside(_boxes, data, (0, _ENDLESS), b"mdat")))
    if any(at > whole for at, _ in _inside(_boxes, data, (0, len(data)), b"moof")):  # its pictures are missing
        return container._replace(is_cut=True, readable_bytes=whole)
    return container


def _is_cut(data: mmap.mmap, head: bytes) -> bool:
    """The parts are sought in a file without end, to learn where they claim to stop."""
    if head[4:8] in _MP4_STARTS:
        ends = [end for name, (_, end) in _boxes(data, 0, _ENDLESS) if name in (b"mdat", b"moof", b"moov")]
    elif head.startswith(_MATROSKA):
        ends = [end for _, end in _inside(_elements, data, (0, _ENDLESS), _SEGMENT)]
    else:
        stated = ((re.match(where, head, re.DOTALL), form) for where, form in _STATED_SIZES.items())
        ends = [struct.unpack(form, found[1])[0] for found, form in stated if found]
    return any(end < _ENDLESS and (end > len(data) or data[-len(_UNWRITTEN) :] == _UNWRITTEN) for end in ends)


def _shown_s(data: mmap.mmap) -> float | None:
    """In version 1 of these boxes, times have 64 bits. An edit that begins at -1 is a pause."""
    whole = (0, len(data))
    for (header, _), track in product(
        _inside(_boxes, data, whole, b"moov", b"mvhd"), _inside(_boxes, data, whole, b"moov", b"trak")
    ):
        if not any(_is_video(data, media) for media in _inside(_boxes, data, track, b"mdia")):
            continue
        per_second = int.from_bytes(data[header : header + 24][20 if data[header : header + 1] == b"\1" else 12 :][:4])
        for at, end in _inside(_boxes, data, track, b"edts", b"elst"):
            edit = struct.Struct(">QqI" if data[at : at + 1] == b"\1" else ">IiI")
            edits = [edit.unpack_from(data, each) for each in range(at + 8, end - edit.size + 1, edit.size)]
            return (per_second and sum(ticks for ticks, start, _ in edits if start >= 0) / per_second) or None
    return None


def _video_streams(data: mmap.mmap, head: bytes) -> int | None:
    """None if it is no video at all."""
    if head[4:8] in _MP4_STARTS:
        return _in_mp4(data)
    if head.startswith(_MATROSKA):
        return _in_matroska(data)
    if head.startswith(b"RIFF") and head[8:11] == b"AVI":
        return len(re.findall(rb"strlstrh....vids", head.partition(b"movi")[0], re.DOTALL))
    if head.startswith((b"\0\0\x01\xba", b"IMKH")):  # the second is how Hikvision saves one
        return _in_program_stream(head)
    for start, stream in _STREAM_HEADERS.items():
        if head.startswith(start):
            return len(set(re.findall(stream, head, re.DOTALL)))
    if any(re.match(start, head, re.DOTALL) for start in _SINGLE):
        return 1
    return _in_transport_stream(head)


def _in_mp4(data: mmap.mmap) -> int:
    """A track of one picture is a cover, which does no harm unless it comes first."""
    count = 0
    for media in _inside(_boxes, data, (0, len(data)), b"moov", b"trak", b"mdia"):
        if _is_video(data, media):
            sizes = _inside(_boxes, data, media, b"minf", b"stbl", b"stsz")
            count += not (count and any(int.from_bytes(data[at + 8 : at + 12]) == 1 for at, _ in sizes))
    return count


def _is_video(data: mmap.mmap, media: _Span) -> bool:
    return any(data[at + 8 : at + 12] == b"vide" for at, _ in _inside(_boxes, data, media, b"hdlr"))


def _in_matroska(data: mmap.mmap) -> int:
    """As for MP4. A block begins with its track's number, in which the top bit marks a length of one byte."""

    def number(track: _Span, name: int) -> int:
        return next((int.from_bytes(data[start:end]) for start, end in _inside(_elements, data, track, name)), 0)

    tracks = _inside(_elements, data, (0, len(data)), _SEGMENT, _TRACKS, _TRACK)
    videos = [number(track, _TRACK_NUMBER) for track in tracks if number(track, _TRACK_TYPE) == 1]
    blocks = _inside(_elements, data, (0, len(data)), _SEGMENT, _CLUSTER, _BLOCK)
    pictures = Counter(int.from_bytes(data[start : start + 1]) - 0x80 for start, _ in islice(blocks, _BLOCKS))
    return len(videos) - sum(pictures[each] == 1 for each in videos[1:])


def _in_program_stream(head: bytes) -> int:
    """Steps from packet to packet, as sound can hold what looks like the start of one."""
    ids, at = set(), 0
    while packet := _PACKET.search(head, at):
        ids.add(packet[1][0])
        at = packet.end() + int.from_bytes(packet[2])
    return len(ids.intersection(range(0xE0, 0xF0)))


def _in_transport_stream(head: bytes) -> int | None:
    """Counts the packet ids under which video begins. A capture may start in the middle of a packet."""
    for size in (188, 192, 204):
        for first in range(size):
            if head[first : first + 4 * size : size] == b"GGGG":
                ids = set()
                for at in range(first, len(head) - size, size):
                    payload = at + 4 + (head[at + 4] + 1 if head[at + 3] & 0x20 else 0)
                    if head[at + 1] & 0x40 and b"\0\0\x01\xe0" <= head[payload : payload + 4] <= b"\0\0\x01\xef":
                        ids.add(int.from_bytes(head[at + 1 : at + 3]) & 0x1FFF)
                return len(ids)
    return None


def _inside(parts: _Parts, data: mmap.mmap, span: _Span, *path: bytes | int) -> Iterator[_Span]:
    """The contents of each part at that path, in a format of nested parts."""
    for name, contents in parts(data, *span):
        if name == path[0]:
            yield from _inside(parts, data, contents, *path[1:]) if path[1:] else [contents]


def _boxes(data: mmap.mmap, at: int, end: int) -> Iterator[tuple[bytes, _Span]]:
    """MP4's parts. A size of 1 is followed by a long one, and one of 0 reaches to the end."""
    while at + 8 <= min(end, len(data)):
        size, header = int.from_bytes(data[at : at + 4]) or end - at, 8
        if size == 1:
            size, header = int.from_bytes(data[at + 8 : at + 16]), 16
        if size < header:
            return
        yield data[at + 4 : at + 8], (at + header, min(at + size, end))
        at += size


def _elements(data: mmap.mmap, at: int, end: int) -> Iterator[tuple[int, _Span]]:
    """Matroska's parts: an id and a size, each as many bytes longer than one as it has leading zero bits."""
    last = min(end, len(data))
    while at < last and data[at] and (size_at := at + 9 - data[at].bit_length()) < last and data[size_at]:
        length = 9 - data[size_at].bit_length()
        start, all_ones = size_at + length, (1 << 7 * length) - 1
        size = int.from_bytes(data[size_at:start]) & all_ones
        stop = end if size == all_ones else min(start + size, end)
        yield int.from_bytes(data[at:size_at]), (start, stop)
        at = stop
