"""Where a live source is, with a stream's secrets filled in from the environment, a file or a prompt."""

import getpass
import hashlib
import os
import re
import socket
import sys
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from activemem.config import read_secret
from activemem_schemas.errors import InputError

EXPOSED = (
    "Other users of this machine can see a password on a command line. Write {password} in its place, "
    "and type it when asked, or set ACTIVEMEM_STREAM_PASSWORD."
)

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_HOST = re.compile(r"[^/]+//(?:[^/?#]*@)?([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d+)?([/?#][^@]*)?")
"""Does not match where an `@` follows the host, as the supposed host may then be part of a password."""
_BLANK = re.compile(r"\{([a-z0-9_]*(?:password|token|url))\}")
_LONE_USER = re.compile(r"^([^/]+//[^/?#:]+)@(?=[^@]*$)")
_WRITTEN_OUT = re.compile(r"//[^/]*:[^{@].*@|(pass|pwd|token|key|secret)\w*=[^{&]", re.IGNORECASE)
_LONGEST_RTSP_LOGIN = 127
"""FFmpeg cuts a longer `user:password` short, and the camera would then refuse it."""


@dataclass(frozen=True)
class Address:
    """Passwords turn up in a URL's user part, path and query, so `name` and `shown` hold no more than its host."""

    target: int | str = field(repr=False)
    name: str
    shown: str
    is_url: bool = False
    host: str = ""
    exposed: bool = False
    """A secret was written out in the text, which may have been a command line."""
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    """With these variables, another process finds the same stream as the source `{url}`, and asks nothing."""

    def gives_no_picture(self) -> InputError:
        advice = "the address and password" if self.is_url else "that it is connected, allowed and not in use"
        return InputError(f"{self.shown} gives no picture: check {advice}")

    @classmethod
    def parse(cls, text: str) -> "Address | None":
        """None for what can only be a file or a folder. It may ask for a secret, so parse a source once."""
        text = text.strip()
        if re.fullmatch(r"[0-9]{1,3}|/dev/video\d+|/dev/v4l/.+", text):
            # Several laptops each have a webcam 0.
            name = f"{socket.gethostname().partition('.')[0]}-{text.rpartition('/')[2].removeprefix('video')}"
            return cls(int(text) if text.isdigit() else text, name, f"webcam {text}")
        if (whole := _BLANK.fullmatch(text)) and not Path(text).exists():
            if not _URL.match(url := _secret(whole[1], "the stream").strip()):
                raise InputError(f"{text} must stand for a stream's whole URL, such as rtsp://host/path")
            return cls._of_stream(url, exposed=False)
        return cls._of_stream(text, exposed=bool(_WRITTEN_OUT.search(text))) if _URL.match(text) else None

    @classmethod
    def _of_stream(cls, url: str, *, exposed: bool) -> "Address":
        """It is named before its blanks are filled, so the name says nothing of them, and outlasts a new password."""
        url = re.sub("[\udc80-\udcff]", lambda byte: quote(os.fsencode(byte[0])), url)  # OpenCV crashes on these
        parts = _HOST.fullmatch(url)
        host, port, rest = parts.groups("") if parts else ("", "", url.rpartition("@")[2])
        tag = hashlib.sha256((port + rest).encode(errors="replace")).hexdigest()[:4]
        shown = f"the stream at {host}{port}" if host else "the stream"
        secrets = {blank: _secret(blank, shown) for blank in dict.fromkeys(_BLANK.findall(url))}
        if _LONE_USER.match(url) and "password" not in secrets:
            # Some cameras have a user with no password.
            secrets["password"] = _secret("password", shown, optional=True)
            url = _LONE_USER.sub(r"\1:{password}@", url) if secrets["password"] else url
        target = _BLANK.sub(lambda blank: quote(os.fsencode(secrets[blank[1]]), safe=""), url)
        if (login := re.match(r"rtsps?://([^/?#]*)@", target)) and len(login[1]) > _LONGEST_RTSP_LOGIN:
            raise InputError(
                f"the user and password of {shown} are too long for FFmpeg: it takes {_LONGEST_RTSP_LOGIN} "
                "characters, in which a special one counts as three"
            )
        environment = {_variable(blank): value for blank, value in (secrets | {"url": url}).items()}
        return cls(target, f"{host or 'stream'}-{tag}", shown, True, host, exposed, environment)


def _variable(blank: str) -> str:
    """The prefix keeps a URL that was copied from somewhere from sending off any other variable."""
    return f"ACTIVEMEM_STREAM_{blank.upper()}"


def _secret(blank: str, of: str, *, optional: bool = False) -> str:
    variable = _variable(blank)
    if (value := read_secret(variable)) is not None:
        return value
    if sys.stdin and sys.stdin.isatty():
        return getpass.getpass(f"The {blank} of {of}: ")
    if optional:
        return ""
    raise InputError(f"{of} needs its {{{blank}}}: set {variable}, or {variable}_FILE, or run this at a terminal")
