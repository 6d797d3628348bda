"""Opens one camera's pictures, or a pair's, with their times."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import islice
from pathlib import Path

import numpy as np

from activemem_agents.camera.address import Address
from activemem_agents.camera.capture import Capture
from activemem_agents.camera.footage.file_lists import FileList
from activemem_agents.camera.footage.layout import Layout
from activemem_agents.camera.footage.sequence import Sequence, rate_of, read_picture
from activemem_agents.camera.footage.stamps import read_stamps, time_column
from activemem_agents.camera.footage.tables import Table
from activemem_agents.camera.live import LiveFeed
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, Size
from activemem_vision.media.video import USUAL_FPS, Video

_Feed = Video | LiveFeed | Sequence


class Feeds:
    def __init__(self, layout: Layout, fps: float | None, wanted: Size | None) -> None:
        """A webcam is asked for the size that is `wanted`."""
        self.warnings: list[str] = []
        self._table = None if fps else layout.times
        self._listed_s = _read_times(self._table) if self._table else None
        self._fps, self._wanted, self._pictures = fps, wanted, layout.pictures
        with ExitStack() as stack:
            self._left = left = stack.enter_context(closing(self._open(layout.pictures)))
            self._right = stack.enter_context(closing(self._open(layout.right))) if layout.right else None
            self.size, self.is_live, self.is_pair = (left.width, left.height), _is_live(left), bool(self._right)
            self.files = left.files if isinstance(left, Sequence) else []
            self.dated_by = self._table.name if self._table else ""
            """Where the times come from, if the pictures have a clock."""
            self.fps = left.fps if self._listed_s is None else rate_of(self._listed_s)
            self.times_s = np.arange(left.frame_count) / self.fps if self._listed_s is None else self._listed_s
            """For a video, an estimate."""
            if isinstance(left, Sequence) and isinstance(layout.pictures, FileList):
                self.times_s = left.times_s
                self.dated_by = self.dated_by or ("" if fps else layout.pictures.dated_by)
                if not (fps or self.dated_by):
                    self.warnings.append(f"the pictures have no times, so they come {self.fps:g} a second; see --fps")
            if self._listed_s is not None and left.frame_count and abs(len(self._listed_s) - left.frame_count) > 2:
                self.warnings.append(f"{self._table} has {len(self._listed_s)} times, for {left.frame_count} frames")
            if self._right:
                self._check_pair(self._right)
            self.close = stack.pop_all().close

    def _open(self, pictures: Address | Path | FileList) -> _Feed:
        if not isinstance(pictures, FileList):
            return LiveFeed(pictures, self._wanted) if isinstance(pictures, Address) else Video(pictures)
        count = len(pictures.files)
        if self._listed_s is not None:
            if len(self._listed_s) != count:
                raise InputError(f"{self._table} has {len(self._listed_s)} times, for {count} pictures")
            return Sequence(pictures.files, self._listed_s)
        if pictures.stamps and not self._fps:
            return Sequence(pictures.files, pictures.stamps.values)
        return Sequence(pictures.files, np.arange(count) / (self._fps or USUAL_FPS))

    def _check_pair(self, right: _Feed) -> None:
        if (right.width, right.height) != self.size:
            sizes = f"{self.size[0]}x{self.size[1]} and {right.width}x{right.height}"
            raise InputError(f"the left and right pictures must have one size, but they are {sizes}")
        if _is_live(right) != self.is_live:
            raise InputError("the left and right sources must both be live, or both be files")
        if abs(right.frame_count - self._left.frame_count) > (0 if self.files else 1):
            counts = f"{self._left.frame_count} and {right.frame_count}"
            raise InputError(f"the left and right sources must match frame by frame, but they have {counts} frames")

    def pictures(self, numbers: Collection[int]) -> Iterator[Array]:
        """Those of a file's left ones, apart from the reading proper, which is left to report any damage."""
        with suppress(InputError):
            if self.files:
                yield from (read_picture(self.files[number]) for number in numbers)
            elif isinstance(self._pictures, Path):
                with Video(self._pictures) as video:
                    yield from (image for number, _, image in islice(video, max(numbers) + 1) if number in numbers)

    def __iter__(self) -> Iterator[Capture]:
        rights = iter(self._right) if self._right else None
        for number, time_s, image in self._left:
            right = next(rights, None) if rights else None
            if rights and right is None:
                return
            if self._listed_s is not None:
                if number >= len(self._listed_s):
                    raise InputError(f"{self._table} has {number} times, but the video has more frames")
                time_s = float(self._listed_s[number])
            yield Capture(time_s, image, right.image if right else None)


def _read_times(path: Path) -> Array:
    table = Table(path)
    times_s = read_stamps(table, time_column(table) or 0).values
    if (back := np.diff(times_s) < 0).any():
        raise InputError(f"{table.place(int(back.argmax()) + 1)}: each frame must be later than the one before")
    return times_s


def _is_live(feed: _Feed) -> bool:
    return isinstance(feed, LiveFeed) and not feed.frame_count
