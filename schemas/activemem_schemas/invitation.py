"""How another device is let in: the invitation, the messages of joining, and the name that a server announces."""

import base64
import hashlib
import re
import ssl
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from pathlib import Path

from pydantic import Field, model_validator
from typing_extensions import Self

from activemem_schemas.errors import InputError
from activemem_schemas.model import Model

SERVICE_TYPE = "_activemem._tcp.local."
CLIENT_NAME_PATTERN = r"^\w[\w .-]{0,63}$"
_HOSTS = re.compile(r",?([\w.,-]+):(\d+)")
_TEXT = re.compile(r"activemem://([\w.,-]+:\d{1,5}(?:,[\w.,-]+:\d{1,5})*)/([0-9a-f]{32})/([a-z2-7]{52})")


def read_certificate(path: Path) -> str:
    """The first certificate in a PEM file: neither its issuers, nor a private key that is kept with it."""
    found = re.search(f"{ssl.PEM_HEADER}.+?{ssl.PEM_FOOTER}", path.read_text("latin-1"), re.DOTALL)
    if not found:
        raise InputError(f"{path} holds no certificate in PEM form")
    return found[0] + "\n"


def fingerprint(certificate: str) -> str:
    """The SHA-256, in base 32, of a certificate in PEM form."""
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).digest()
    return base64.b32encode(digest).decode().rstrip("=").lower()


def service_name(fingerprint: str) -> str:
    return f"{fingerprint[:32]}.{SERVICE_TYPE}"


@dataclass(frozen=True)
class Invitation:
    """Its text needs no quotes in a shell."""

    addresses: tuple[str, ...]
    port: int
    code: str
    fingerprint: str
    others: tuple[tuple[str, int], ...] = ()
    """The hosts and ports of the memory's other servers."""

    def __str__(self) -> str:
        # Hosts share the port that follows them. With one port, the first release's clients can read it too.
        runs = groupby(self.endpoints, key=lambda endpoint: endpoint[1])
        where = ",".join(f"{','.join(host for host, _ in run)}:{port}" for port, run in runs)
        return f"activemem://{where}/{self.code}/{self.fingerprint}"

    @property
    def endpoints(self) -> list[tuple[str, int]]:
        return list(dict.fromkeys([*((host, self.port) for host in self.addresses), *self.others]))

    @property
    def link(self) -> str:
        """For a browser. The code follows `#`, so it is in no request line and no log."""
        return f"https://{self.addresses[0]}:{self.port}/#invite={self.code}"

    @property
    def fingerprint_hex(self) -> str:
        """As browsers show it."""
        return base64.b32decode(self.fingerprint.upper() + "====").hex()

    @classmethod
    def parse(cls, text: str) -> Self:
        """Line breaks and quotes that it picked up on its way do no harm."""
        found = _TEXT.search("".join(text.split()).lower())
        runs = [(hosts.split(","), int(port)) for hosts, port in _HOSTS.findall(found[1] if found else "")]
        if not found or not all(0 < port < 65536 for _, port in runs):
            raise InputError("that is not a whole invitation: copy all of the activemem://... that `invite` printed")
        others = tuple((host, port) for hosts, port in runs[1:] for host in hosts)
        return cls(tuple(runs[0][0]), runs[0][1], found[2], found[3], others)


class Rights(Model):
    """With neither, a client reads, publishes, teaches and runs agents."""

    read_only: bool = False
    manage: bool = False
    """It may also erase, set policies and schemas, import, and change what others have stored."""

    @property
    def spelled(self) -> str:
        return "read" if self.read_only else "read, write, manage" if self.manage else "read, write"


class RightsRequest(Rights, extra="forbid"):
    """`PUT /v1/clients/{name}/rights`."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.read_only and self.manage:
            raise ValueError("a client that may only read cannot manage; choose one")
        return self


class InvitationRequest(RightsRequest):
    """`POST /v1/invitations`."""

    name: str = Field(pattern=CLIENT_NAME_PATTERN)


class IssuedInvitation(Model):
    addresses: list[str]
    port: int
    code: str
    fingerprint: str
    expires: datetime
    servers: list[str] = []
    """As in `Health`."""

    @property
    def others(self) -> tuple[tuple[str, int], ...]:
        named = (_HOSTS.fullmatch(url.removeprefix("https://")) for url in self.servers)
        return tuple((found[1], int(found[2])) for found in named if found)


class JoinRequest(Model, extra="forbid"):
    """`POST /v1/join`, which needs no token."""

    code: str = Field(max_length=200)


class Joined(Rights):
    token: str
    name: str


class Member(Rights):
    """`GET /v1/clients`. `since` is when it was invited, or joined."""

    name: str
    joined: bool
    since: datetime
