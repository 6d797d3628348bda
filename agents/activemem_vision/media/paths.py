"""Checks a file's name before it is opened."""

import re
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
