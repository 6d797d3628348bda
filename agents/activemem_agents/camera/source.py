"""Opens whatever the user named, with all that is known about it."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Self
from urllib.request import url2pathname

from activemem_agents.camera import recording
from activemem_agents.camera.address import Address
from activemem_agents.camera.capture import Capture
from activemem_agents.camera.live import LiveFeed
from activemem_schemas.errors import InputError
from activemem_vision.geometry.calibration import read_calibration
from activemem_vision.media.paths import check_exists
from activemem_vision.media.video import Video

_log = logging.getLogger("activemem.camera")


class Source:
    """A webcam, stream, video or recording: `with Source("0") as source: for capture in source: ...`, once.

    `right` and `calibration` take the place of a recording's own. `pictures_only` leaves all but its videos unread.
    """

    def __init__(
        self,
        source: str | Path,
        *,
        right: str | None = None,
        calibration: Path | None = None,
        pictures_only: bool = False,
    ) -> None:
        left = locate(str(source))
        folder = left if isinstance(left, Path) and left.is_dir() else None
        if folder:
            left = recording.readable(folder / recording.COLOUR)
            if not left.exists():
                bag = any(file.suffix in (".mcap", ".db3", ".bag") for file in folder.iterdir())
                cause = "it holds a ROS bag, which cannot be read yet" if bag else f"it has no {recording.COLOUR}"
                raise InputError(f"{folder} is not a recording: {cause}")
            right = right or (str(own) if (own := recording.readable(folder / recording.RIGHT)).exists() else None)
            if not calibration and not pictures_only and (folder / recording.CALIBRATION).exists():
                calibration = folder / recording.CALIBRATION
        self.shown = left.shown if isinstance(left, Address) else str(folder or left)
        """For messages: it holds no password."""
        second = locate(right) if right else None
        self.calibration = read_calibration(calibration) if calibration else None
        self.world: str | None = None
        """The name for the world of its own poses, if it has any."""
        self._trajectory: recording.Trajectory | None = None
        self._depth: recording.DepthImages | None = None
        with ExitStack() as stack:
            self._left = stack.enter_context(closing(self._open(left)))
            self._right = stack.enter_context(closing(self._open(second))) if second else None
            self.name = left.name if isinstance(left, Address) else _name_of(left)
            self.size, self.fps = (self._left.width, self._left.height), self._left.fps
            self.frame_count, self.is_live = self._left.frame_count, _is_live(self._left)
            self.calibration = self.calibration and self.calibration.for_size(self.size)
            if self._right:
                self._check_pair(self._right)
            if folder and not pictures_only:
                self._read_extras(folder)
            self._stack = stack.pop_all()

    @property
    def is_pair(self) -> bool:
        return self._right is not None

    def _open(self, source: Address | Path) -> Video | LiveFeed:
        size = self.calibration.size if self.calibration else None
        return LiveFeed(source, size) if isinstance(source, Address) else Video(source)

    def _check_pair(self, right: Video | LiveFeed) -> None:
        if (right.width, right.height) != self.size:
            sizes = f"{self.size[0]}x{self.size[1]} and {right.width}x{right.height}"
            raise InputError(f"the left and right pictures must have one size, but they are {sizes}")
        if _is_live(right) != self.is_live:
            raise InputError("the left and right sources must both be live, or both be files")
        if abs(right.frame_count - self.frame_count) > 1:
            counts = f"{self.frame_count} and {right.frame_count}"
            raise InputError(f"the left and right videos must match frame by frame, but they have {counts} frames")

    def _read_extras(self, folder: Path) -> None:
        duration_s = self.frame_count / self.fps
        if (folder / recording.DEPTH).exists():
            self._depth = recording.DepthImages(folder / recording.DEPTH, duration_s)
        if (folder / recording.TRAJECTORY).exists():
            self._trajectory = recording.Trajectory(folder / recording.TRAJECTORY, duration_s)
            self.world = self._trajectory.world_name(recording.readable(folder / recording.COLOUR))
            if not self.calibration:
                _log.warning("%s has poses but no %s, so there will be no positions", folder, recording.CALIBRATION)

    def __iter__(self) -> Iterator[Capture]:
        """A live capture's time is `time.monotonic()` when it arrived."""
        return self._captures() if self.is_live else _with_last_marked(self._captures())

    def _captures(self) -> Iterator[Capture]:
        rights = iter(self._right) if self._right else None
        for _, time_s, image in self._left:
            right = next(rights, None) if rights else None
            if rights and right is None:
                return
            yield Capture(
                time_s,
                image,
                right.image if right else None,
                self._depth.at(time_s, 1 / self.fps, self.size) if self._depth else None,
                self._trajectory.at(time_s, 1 / self.fps) if self._trajectory else None,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


def locate(source: str) -> Address | Path:
    """A folder that is called `0` comes before the webcam."""
    if source.lower().startswith("file://"):
        return Path(url2pathname(source[len("file://") :]))
    address = Address.parse(source)
    if address and (address.is_url or not Path(source).is_dir()):
        return address
    check_exists(Path(source))
    return Path(source)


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


def _is_live(feed: Video | LiveFeed) -> bool:
    return isinstance(feed, LiveFeed) and not feed.frame_count


def _name_of(video: Path) -> str:
    """The file's name, or its folder's where many files are called the same."""
    folder = video.resolve().parent.name
    return folder if folder and video.stem in ("color", "color.unfinished", "video", "left") else video.stem
