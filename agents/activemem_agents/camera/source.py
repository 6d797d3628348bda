"""Opens whatever the user named, with all that is known about it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self
from urllib.request import url2pathname

import numpy as np

from activemem_agents.camera.address import Address
from activemem_agents.camera.bags.files import is_bag
from activemem_agents.camera.capture import Capture
from activemem_agents.camera.footage import folders
from activemem_agents.camera.footage.layout import Layout
from activemem_agents.camera.footage.reader import Footage
from activemem_agents.camera.reader import Reader, ReadOptions
from activemem_schemas.errors import InputError
from activemem_schemas.names import printable
from activemem_vision.geometry.calibration import Calibration, read_calibration
from activemem_vision.media.paths import check_exists
from activemem_vision.media.video import VideoFrame

_log = logging.getLogger("activemem.camera")


class Source:
    """A webcam, stream, video, folder or bag: `with Source("0") as source: for capture in source: ...`, once.

    The options are those of `ReadOptions`. `pictures_only` leaves a folder's calibration and tables unread.
    """

    def __init__(self, source: str | Path, *, pictures_only: bool = False, **options: Any) -> None:
        self.options = ReadOptions.of(**options)
        located = locate(str(source))
        self.shown = located.shown if isinstance(located, Address) else printable(located)
        """For messages: it holds no password."""
        given = read_calibration(self.options.calibration) if self.options.calibration else None
        self._reader = _reader_for(located, self.options, given, pictures_only=pictures_only)
        found = self._reader.contents
        try:
            self.calibration = (calibration := given or found.calibration) and calibration.for_size(found.size)
        except InputError:
            self._reader.close()
            raise
        details = found.details | ({"calibration": f"from {self.options.calibration}"} if given else {})
        self.contents = replace(found, name=printable(found.name), calibration=self.calibration, details=details)
        self.name, self.size, self.fps, self.frame_count = self.contents.name, found.size, found.fps, found.frame_count
        self.is_live, self.is_pair, self.world = found.is_live, found.is_pair, found.world

    def __iter__(self) -> Iterator[Capture]:
        """Begins by logging what was assumed or left out."""
        for warning in self.contents.warnings:
            _log.warning("%s", warning)
        captures = iter(self._reader)
        return captures if self.is_live else _with_last_marked(captures)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()


@contextmanager
def frames_from(source: str, first: int, **options: Any) -> Iterator[Iterator[VideoFrame]]:
    """For `Memory.teach`: the pictures from that frame on."""
    if first < 0:
        raise InputError(f"frames count from 0, so there is no frame {first}")

    def frames() -> Iterator[VideoFrame]:
        number = -1
        for number, capture in enumerate(opened):
            if number >= first:
                yield VideoFrame(number, capture.time_s, capture.image)
        if number < first:
            raise InputError(f"{opened.shown} has {number + 1} frames, counted from 0; frame {first} is past its end")

    with Source(source, pictures_only=True, **options) as opened:
        yield frames()


def locate(source: str) -> Address | Path:
    """A folder that is called `0` comes before the webcam."""
    if source.lower().startswith("file://"):
        return Path(url2pathname(source[len("file://") :]))
    address = Address.parse(source)
    if address and (address.is_url or not Path(source).is_dir()):
        return address
    check_exists(Path(source))
    return Path(source)


def _reader_for(
    located: Address | Path, options: ReadOptions, given: Calibration | None, *, pictures_only: bool
) -> Reader:
    if isinstance(located, Path) and is_bag(located):
        from activemem_agents.camera.bags.reader import BagReader  # rosbags is slow to import

        return BagReader(located, options, pictures_only=pictures_only)
    layout = _layout_of(located)
    if pictures_only:
        layout = Layout(layout.kind, layout.name, layout.pictures, layout.right, layout.times)
    if options.right:
        layout = replace(layout, right=_layout_of(locate(options.right)).pictures)
    if options.poses:
        layout = replace(layout, poses=options.poses, quaternion=None, posed_from_camera=np.eye(4))
    return Footage(layout, options, given)


def _layout_of(located: Address | Path) -> Layout:
    if isinstance(located, Address):
        return Layout("a stream" if located.is_url else "a webcam", located.name, located)
    return folders.layout_of(located) if located.is_dir() else Layout("a video", _name_of(located), located)


def _with_last_marked(captures: Iterator[Capture]) -> Iterator[Capture]:
    """Reads one ahead, as a file's frame count is an estimate. One that is cut short ends at its last good frame."""
    current = next(captures, None)
    while current:
        try:
            following = next(captures, None)
        except InputError:
            yield replace(current, last=True)
            raise
        yield replace(current, last=following is None)
        current = following


def _name_of(video: Path) -> str:
    """The file's name, or its folder's where many files are called the same."""
    folder = video.resolve().parent.name
    return folder if folder and video.stem in ("color", "color.unfinished", "video", "left") else video.stem
