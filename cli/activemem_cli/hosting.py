"""What `serve` and `up` share: their options, the owner's token, and the profile that they leave for clients."""

import os
import re
import secrets
import shlex
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import platformdirs
import typer

from activemem import InputError, Profile
from activemem_cli.terminal import note

DEFAULT_DATA = platformdirs.user_data_path("activemem") / "memory"
JOURNAL_VARIABLE, BLOBS_VARIABLE = "ACTIVEMEM_JOURNAL", "ACTIVEMEM_BLOBS"

DataOption = Annotated[Path, typer.Option(help="The folder that holds the memory.")]
PortOption = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]
LanOption = Annotated[bool, typer.Option("--lan", help="Let invited devices on the network in, over TLS.")]
HostOption = Annotated[str | None, typer.Option(metavar="IP", help="With --lan: listen on this address only.")]
CertificateOption = Annotated[
    Path | None, typer.Option(help="With --lan and --key: your own certificate, as PEM. Otherwise one is made.")
]
KeyOption = Annotated[Path | None, typer.Option(help="That certificate's private key, as PEM.")]
AddressOption = Annotated[
    str | None,
    typer.Option(metavar="HOST[:PORT]", help="With --journal and --lan: where others reach it, if it cannot know."),
]
ConfigOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Settings, as `activemem config` prints them. By default, $ACTIVEMEM_CONFIG."),
]


def checked_journal(given: str | None) -> str | None:
    """No error quotes it, as it may hold a password."""
    if given is None:
        return None
    example = "write it as postgresql://USER:PASSWORD@HOST:5432/DATABASE"
    if not (url := given.strip()).startswith(("postgresql://", "postgres://")):
        raise InputError(f"--journal and {JOURNAL_VARIABLE} take a PostgreSQL URL: {example}")
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = None
    hosts = parts.netloc.rpartition("@")[2].split(",") if parts else []
    places = [re.fullmatch(r"(?:\[.+\]|[^:]*)(?::(\d{1,5}))?", host) for host in hosts]
    if not parts or "#" in url or "@" in parts.path or not all(at and 0 < int(at[1] or 1) < 65536 for at in places):
        raise InputError(
            f"the URL in --journal or {JOURNAL_VARIABLE} cannot be read: {example}, and percent-encode any of "
            "@ : / ? # [ ] in the password"
        )
    return url


def checked_blobs(given: str | None) -> str | None:
    """A folder is made absolute."""
    if given is None:
        return None
    where = given.strip()
    if where and "://" not in where:
        return str(Path(where).expanduser().resolve())
    if not re.fullmatch(r"s3://[\w.-]+(/[^?#@]*)?", where):
        raise InputError(
            f"--blobs and {BLOBS_VARIABLE} take a folder or s3://BUCKET[/PREFIX]; the server's address and the keys "
            "go in AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    return where


def journal_option(help: str) -> Any:
    return typer.Option(metavar="URL", envvar=JOURNAL_VARIABLE, callback=checked_journal, help=help)


def blobs_option(help: str) -> Any:
    return typer.Option(metavar="URL|FOLDER", envvar=BLOBS_VARIABLE, callback=checked_blobs, help=help)


JournalOption = Annotated[
    str | None,
    journal_option(
        "Keep the journal in this postgresql:// database. Of the servers that share it, all but one stand by."
    ),
]
BlobsOption = Annotated[str | None, blobs_option("Keep the blobs in s3://BUCKET/PREFIX, or in this folder.")]


def storage_variables(journal: str | None = None, blobs: str | None = None) -> dict[str, str]:
    """For a child's environment. Any user can read its arguments, and the journal's URL may hold a password."""
    return {JOURNAL_VARIABLE: journal or "", BLOBS_VARIABLE: blobs or ""}


def place(data: Path, journal: str | None) -> str:
    return "PostgreSQL" if journal else str(data)


def host_and_port(address: str) -> tuple[str, int | None]:
    named = re.fullmatch(r"(?:\w+://)?([A-Za-z0-9_.-]+)(?::([1-9]\d{0,4}))?/?", address.strip())
    if not named or int(named[2] or 0) >= 65536:
        raise InputError(f"--address takes a host's name or IPv4 address, and perhaps :PORT; not {address!r}")
    return named[1], int(named[2]) if named[2] else None


def given_token() -> str:
    return os.environ.get("ACTIVEMEM_TOKEN", "").strip()


def how_to_invite(url: str, certificate: Path | str) -> str:
    """With a given token there is no saved profile, so commands must be told of the server and its certificate."""
    advice = "Let a device in with `activemem invite NAME`"
    if not given_token():
        return f"{advice}."
    variables = f"ACTIVEMEM_URL={shlex.quote(url)} ACTIVEMEM_CERTIFICATE={shlex.quote(str(certificate))}"
    return f"{advice}. Besides ACTIVEMEM_TOKEN, commands need:\n  export {variables}"


def owner_token() -> str:
    """The one in the environment, else this user's own, which is made once and stays valid across restarts."""
    if token := given_token():
        return token
    path = Profile.path().with_name("owner-token")
    if not path.exists() or not path.stat().st_size:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        path.write_text(secrets.token_hex(32), "ascii")
    return path.read_text("ascii").strip()


def save_profile(profile: Profile) -> None:
    if notice := profile.adopt():
        note(notice)
