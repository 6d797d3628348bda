import json
import logging
from ipaddress import AddressValueError, IPv4Address
from pathlib import Path
from typing import Annotated

import typer

from activemem import DEFAULT_PORT, InputError, Profile
from activemem_cli import configuration, hosting, supervision
from activemem_cli.terminal import note
from activemem_schemas.invitation import read_certificate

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
    host = _address(host or "0.0.0.0") if lan else "127.0.0.1"
    settings = configuration.server_settings(configuration.read(config)) | {"journal": journal, "blobs": blobs}
    token = hosting.owner_token()
    tls = _certificate_and_key(data, host, token, certificate, key) if lan else None
    pinned = read_certificate(tls[0]) if tls else None
    url = f"{'https' if lan else 'http'}://{'127.0.0.1' if host == '0.0.0.0' else host}:{port}"
    if share_certificate and pinned:
        share_certificate.write_text(pinned, "ascii")

    def announce() -> None:
        if supervision.supervised:
            print(json.dumps([url, str(tls[0].resolve()) if tls else ""]), flush=True)
            return
        if not hosting.given_token():
            hosting.save_profile(Profile(url=url, token=token, certificate=pinned))
        note(f"The memory in {data} is at {url}" + (". Let a device in with `activemem invite NAME`." if lan else ""))

    logging.basicConfig(format="%(asctime)s server: %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("activemem_server").setLevel(logging.WARNING if supervision.supervised else logging.INFO)
    run.serve(Settings(data, token, port, host, expected_agents=tuple(expect or ()), tls=tls, **settings), announce)


def _address(host: str) -> str:
    try:
        return str(IPv4Address(host.strip()))
    except AddressValueError:
        raise InputError(f"--host takes one of this machine's IPv4 addresses, not {host!r}") from None


def _certificate_and_key(
    data: Path, host: str, token: str, certificate: Path | None, key: Path | None
) -> tuple[Path, Path]:
    from activemem_server.auth.certificate import own_certificate
    from activemem_server.storage import folder

    if len(token) < 20:
        raise InputError("on a network, ACTIVEMEM_TOKEN needs at least 20 characters: try `openssl rand -hex 32`")
    if certificate and key:
        return certificate, key
    if certificate or key:
        raise InputError("--certificate and --key go together")
    with folder.claim(data):
        return own_certificate(data, host)
