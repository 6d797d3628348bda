"""Checks a file's name before it is opened."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from activemem_schemas.errors import InputError

_LIKE_A_URL = re.compile(r"[a-z][a-z0-9+.-]+:/|:.*@|\?.*=", re.IGNORECASE)
"""Also one that is mistyped, or that has lost a slash by being made a `Path`."""


def check_exists(path: Path) -> None:
    """The error does not repeat what may be a stream's URL, as that can hold a password."""
    try:
        path.stat()
    except OSError as error:
        if _LIKE_A_URL.search(str(path)):
            raise InputError(
                "a file was expected, but that looks like a stream's address. Those begin as rtsp:// or http:// do, "
                "and `activemem camera URL --record DIR --no-publish` makes a file of one"
            ) from None
        cause = "does not exist" if isinstance(error, FileNotFoundError) else f"cannot be read: {error.strerror}"
        raise InputError(f"{path} {cause}") from None


@contextmanager
def name_for_ffmpeg(path: Path) -> Iterator[str]:
    """To open a video by. OpenCV crashes on a name that is not UTF-8, so such a file is reached through a link.

    FFmpeg takes UTF-8 on Windows too. It would take the start of a relative name such as 12:30.mp4 for a protocol.
    """
    name = os.fsencode(path.absolute())
    if (text := name.decode(errors="ignore")).encode() == name:
        yield text
        return
    with tempfile.TemporaryDirectory() as folder:
        (link := Path(folder, "video" + Path(text).suffix)).symlink_to(path.absolute())
        yield str(link)
