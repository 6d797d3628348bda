"""Which certificates an `https://` or `rtsps://` stream may have: by the usual authorities, or by the user's file."""

import os
import re
import socket
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import certifi

from activemem_agents.camera.address import Address
from activemem_schemas.errors import InputError

_VARIABLE = "ACTIVEMEM_STREAM_CERTIFICATE"
_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443}
_PEM = re.compile(r"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)
_TIMEOUT_S = 10


def context_for(address: Address) -> ssl.SSLContext:
    """A camera's own certificate seldom names its address, so one that is itself in the user's file need not."""
    if not (file := _users_file()):
        context = ssl.create_default_context()
        context.load_verify_locations(_authorities())
        return context
    try:
        trusted = [ssl.PEM_cert_to_DER_cert(each) for each in _PEM.findall(file.read_text("latin-1"))]
        context = _trusting(b"".join(trusted))
    except (OSError, ValueError) as error:
        cause = "it holds no certificate in PEM" if isinstance(error, ssl.SSLError | ValueError) else error.strerror
        raise InputError(f"{file}, which {_VARIABLE} names, cannot be read: {cause}") from None
    if not (server := _server(address)):
        return context
    try:
        own = ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate(server, timeout=_TIMEOUT_S))
    except OSError as error:
        raise not_reached(address, error) from None
    if own in trusted:
        context = _trusting(own)
        context.check_hostname = False
    return context


def ffmpeg_options(address: Address) -> dict[str, str]:
    """FFmpeg verifies again, but does not say why it refuses, and by itself finds no authorities."""
    if not (server := _server(address)):
        return {}
    context = context_for(address)
    try:
        with (
            socket.create_connection(server, _TIMEOUT_S) as plain,
            context.wrap_socket(plain, server_hostname=server[0]) as secure,
        ):
            certificate: Any = secure.getpeercert()
    except OSError as error:
        raise not_reached(address, error) from None
    os.environ.setdefault("SSL_CERT_FILE", _authorities())  # the options do not reach an HLS playlist's segments
    options = {"tls_verify": "1", "ca_file": str(_users_file() or _authorities())}
    if not context.check_hostname:
        subject = [value for part in certificate["subject"] for name, value in part if name == "commonName"]
        options["verifyhost"] = [*(value for _, value in certificate.get("subjectAltName", ())), *subject, server[0]][0]
    return options


def not_reached(address: Address, error: BaseException) -> InputError:
    """In the words of the system, as a library's may quote the URL."""
    while not isinstance(error, OSError) and (cause := error.__cause__ or error.__context__):
        error = cause
    if isinstance(error, ssl.SSLCertVerificationError):
        host, port = _server(address) or ("HOST", 443)
        return InputError(
            f"the certificate of {address.shown} is not trusted: {error.verify_message.rstrip('.')}. If it is the "
            f"camera's own, save it, as `openssl s_client -connect {address.host or host}:{port} < /dev/null > "
            f"camera.pem` does, and set {_VARIABLE}=camera.pem"
        )
    words = (error.strerror or str(error)) if isinstance(error, OSError) else "its answer is not HTTP, or broke off"
    return InputError(f"{address.shown} gives no picture: {words}")


def _server(address: Address) -> tuple[str, int] | None:
    """None without TLS."""
    if (scheme := str(address.target).partition(":")[0].lower()) not in _PORTS:
        return None
    try:
        url = urlsplit(str(address.target))
        return (url.hostname or "").encode("idna").decode(), url.port or _PORTS[scheme]
    except ValueError:
        raise address.gives_no_picture() from None


def _trusting(certificates: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(cadata=certificates)
    return context


def _users_file() -> Path | None:
    return Path(name).expanduser() if (name := os.environ.get(_VARIABLE)) else None


def _authorities() -> str:
    return ssl.get_default_verify_paths().cafile or certifi.where()
