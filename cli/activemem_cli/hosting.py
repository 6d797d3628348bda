"""What `serve` and `up` share: their options, the owner's token, and the profile that they leave for clients."""

import os
import secrets
from pathlib import Path
from typing import Annotated

import platformdirs
import typer

from activemem import Profile
from activemem_cli.terminal import note

DEFAULT_DATA = platformdirs.user_data_path("activemem") / "memory"

DataOption = Annotated[Path, typer.Option(help="The folder that holds the memory.")]
PortOption = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]
LanOption = Annotated[bool, typer.Option("--lan", help="Let invited devices on the network in, over TLS.")]
HostOption = Annotated[str | None, typer.Option(metavar="IP", help="With --lan: listen on this address only.")]
CertificateOption = Annotated[
    Path | None, typer.Option(help="With --lan and --key: your own certificate, as PEM. Otherwise one is made.")
]
KeyOption = Annotated[Path | None, typer.Option(help="That certificate's private key, as PEM.")]
ConfigOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Settings, as `activemem config` prints them. By default, $ACTIVEMEM_CONFIG."),
]


def given_token() -> str:
    return os.environ.get("ACTIVEMEM_TOKEN", "").strip()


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
