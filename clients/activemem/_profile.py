"""Where the memory is, and how to prove who is asking."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from typing_extensions import Self

from activemem._errors import Unreachable
from activemem_schemas.errors import InputError
from activemem_schemas.invitation import read_certificate

DEFAULT_PORT = 7420


class Profile(BaseModel):
    """`url` may hold several, with commas between them.

    `certificate` is the servers' own, as PEM; with it, no other is trusted. `learned` is where they say that they are.
    """

    model_config = ConfigDict(frozen=True)

    url: str
    token: str = Field(repr=False)
    certificate: str | None = Field(None, repr=False)
    learned: tuple[str, ...] = ()

    @property
    def urls(self) -> tuple[str, ...]:
        learned = filter(is_tls_url, self.learned if self.certificate else ())
        return tuple(dict.fromkeys([*_checked(self.url), *learned]))

    @staticmethod
    def path() -> Path:
        named = os.environ.get("ACTIVEMEM_PROFILE")
        return Path(named) if named else platformdirs.user_config_path("activemem") / "profile.json"

    @classmethod
    def saved(cls) -> Self | None:
        try:
            return cls.model_validate_json(cls.path().read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise InputError(f"{cls.path()} is damaged: delete it, then run `activemem up` or `join` again") from None

    @classmethod
    def find(cls, url: str | None = None, token: str | None = None) -> Self:
        """From the arguments, else the environment, else the saved profile, whose token goes only to its own URLs."""
        url = (url or os.environ.get("ACTIVEMEM_URL", "")).strip()
        token = (token or os.environ.get("ACTIVEMEM_TOKEN", "")).strip()
        if not token:
            saved = cls.saved()
            if saved and not url:
                return saved
            if saved and set(_split(url)) <= set(saved.urls):
                return saved.model_copy(update={"url": ",".join(_split(url))})
            if url:
                raise InputError(f"there is no token for {url}: set ACTIVEMEM_TOKEN, or run `activemem join`")
            raise Unreachable("no memory is set up here: start one with `activemem up`, or `python -m activemem join`")
        url = ",".join(_checked(url or f"http://127.0.0.1:{DEFAULT_PORT}"))
        if not (token.isascii() and token.isprintable()):
            raise InputError("a token holds only printable ASCII characters: check ACTIVEMEM_TOKEN")
        pinned = os.environ.get("ACTIVEMEM_CERTIFICATE")
        return cls(url=url, token=token, certificate=read_certificate(Path(pinned)) if pinned else None)

    def save(self) -> None:
        """Readable by this user alone, and never half written."""
        path = self.path()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False, encoding="utf-8") as file:
            file.write(self.model_dump_json(indent=2))
        Path(file.name).replace(path)

    def updated(self, **addresses: str | tuple[str, ...]) -> Self:
        """With other addresses, which the saved profile gets too if it is this one."""
        changed = self.model_copy(update=addresses)
        if changed != self:
            with suppress(OSError, InputError):  # without that, the next run only has to find them again
                if self.saved() == self:
                    changed.save()
        return changed

    def adopt(self) -> str | None:
        """Save it. A profile from an invitation cannot be had again, so it is kept beside this one: returns where."""
        path, saved, notice = self.path(), self.saved(), None
        own = path.with_name("owner-token")
        if saved and saved.token not in (self.token, own.exists() and own.read_text("ascii").strip()):
            kept = path.replace(path.with_name(f"profile-{secrets.token_hex(3)}.json"))
            notice = f"Commands now use {self.url}. For {saved.url}, set ACTIVEMEM_PROFILE={kept}"
        self.save()
        return notice


def _split(text: str) -> list[str]:
    return [url.strip().rstrip("/") for url in text.split(",")]


def _checked(text: str) -> list[str]:
    urls = _split(text)
    for url in urls:
        if not _is_server_url(url):
            raise InputError(f"{url!r} is not a server's address: write it as http://127.0.0.1:{DEFAULT_PORT}")
    if len(set(map(is_tls_url, urls))) > 1:
        raise InputError(f"{text} mixes https with http, so the token could go in clear: use one of them for all")
    return urls


def is_tls_url(url: str) -> bool:
    return url.startswith("https:") and _is_server_url(url)


def _is_server_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
