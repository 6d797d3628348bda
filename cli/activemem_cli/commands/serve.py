import json
import logging
from contextlib import suppress
from ipaddress import AddressValueError, IPv4Address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from activemem import DEFAULT_PORT, InputError, Profile
from activemem_cli import configuration, hosting, supervision
from activemem_cli.terminal import note
from activemem_schemas.invitation import read_certificate

if TYPE_CHECKING:
    from activemem_server.settings import Settings

app = typer.Typer()


@app.command()
def serve(
    data: hosting.DataOption = hosting.DEFAULT_DATA,
    port: hosting.PortOption = DEFAULT_PORT,
    config: hosting.ConfigOption = None,
    journal: hosting.JournalOption = None,
    blobs: hosting.BlobsOption = None,
    lan: hosting.LanOption = False,
    host: hosting.HostOption = None,
    certificate: hosting.CertificateOption = None,
    key: hosting.KeyOption = None,
    address: hosting.AddressOption = None,
    share_certificate: Annotated[
        Path | None, typer.Option(help="With --lan: copy the certificate here, for services that cannot join.")
    ] = None,
    expect: Annotated[list[str] | None, typer.Option(help="An agent that `status --wait` waits for.")] = None,
) -> None:
    """Run the memory server alone."""
    from activemem_server import run
    from activemem_server.settings import Settings

    if not lan and (host or certificate or key or share_certificate):
        raise InputError("--host and the options for certificates go with --lan")
    if address and not (lan and journal):
        raise InputError("--address is for one of several servers: it goes with --journal and --lan")
    host = _address(host or "0.0.0.0") if lan else "127.0.0.1"
    given = configuration.server_settings(configuration.read(config))
    given.update(journal=journal, blobs=blobs)
    if address:
        name, forwarded_port = hosting.host_and_port(address)
        given["address"] = f"{name}:{forwarded_port or port}"
    token = hosting.owner_token()
    tls = _certificate_and_key(data, host, token, certificate, key, is_shared=bool(journal)) if lan else None
    settings = Settings(data, token, port, host, expected_agents=tuple(expect or ()), tls=tls, **given)
    announcer = _Announcer(settings, share_certificate)
    logging.basicConfig(format="%(asctime)s server: %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("activemem_server").setLevel(logging.WARNING if supervision.supervised else logging.INFO)
    run.serve(settings, announcer.announce, announcer.learn)


class _Announcer:
    """Tells the user, this machine's clients, or `up`, where the memory is."""

    def __init__(self, settings: "Settings", share_certificate: Path | None) -> None:
        self._settings, self._share_certificate = settings, share_certificate
        host = "127.0.0.1" if settings.host == "0.0.0.0" else settings.host
        self._urls = [f"{'https' if settings.tls else 'http'}://{host}:{settings.port}"]
        self._profile: Profile | None = None

    def announce(self) -> None:
        settings, tls, urls = self._settings, self._settings.tls, ",".join(self._urls)
        pinned = read_certificate(tls[0]) if tls else None
        if self._share_certificate and pinned:
            self._share_certificate.write_text(pinned, "ascii")
        if supervision.supervised:
            print(json.dumps([urls, str(tls[0].resolve()) if tls else ""]), flush=True)
            return
        if not hosting.given_token():
            self._profile = Profile(url=urls, token=settings.token, certificate=pinned)
            hosting.save_profile(self._profile)
        invite = f". {hosting.how_to_invite(urls, tls[0].resolve())}" if tls else ""
        note(f"The memory in {hosting.place(settings.data, settings.journal)} is at {urls}{invite}")

    def learn(self, others: list[str]) -> None:
        self._urls[1:] = [url for url in others if url != self._urls[0]]
        with suppress(OSError, InputError):
            if self._profile and Profile.saved() == self._profile:
                self._profile = self._profile.model_copy(update={"url": ",".join(self._urls)})
                self._profile.save()


def _address(host: str) -> str:
    try:
        return str(IPv4Address(host.strip()))
    except AddressValueError:
        raise InputError(f"--host takes one of this machine's IPv4 addresses, not {host!r}") from None


def _certificate_and_key(
    data: Path, host: str, token: str, certificate: Path | None, key: Path | None, *, is_shared: bool
) -> tuple[Path, Path]:
    from activemem_server.auth.certificate import copy_of_shared_certificate, own_certificate
    from activemem_server.storage import folder

    if len(token) < 20:
        raise InputError("on a network, ACTIVEMEM_TOKEN needs at least 20 characters: try `openssl rand -hex 32`")
    if certificate and key:
        return certificate, key
    if certificate or key:
        raise InputError("--certificate and --key go together")
    with folder.claim(data):
        return (copy_of_shared_certificate if is_shared else own_certificate)(data, host)
