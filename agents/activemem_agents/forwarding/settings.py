"""Where episodes are sent. Any user can read a command line, so secrets come from the environment."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import unquote, urlsplit

import certifi
from pydantic import Field

from activemem import InputError
from activemem.config import read_secret

URL, PASSWORD, TOKEN = (f"ACTIVEMEM_FORWARD_{name}" for name in ("URL", "PASSWORD", "TOKEN"))
_PORTS = {"mqtt": 1883, "mqtts": 8883, "http": 80, "https": 443}


@dataclass(frozen=True)
class ForwardingSettings:
    url: str = ""
    """mqtt[s]://[USER@]HOST[:PORT], or a webhook's http[s]://[USER@]HOST/PATH. Put a password in
    ACTIVEMEM_FORWARD_PASSWORD, a bearer token in ACTIVEMEM_FORWARD_TOKEN, a secret URL in ACTIVEMEM_FORWARD_URL."""
    name: Annotated[str, Field(pattern=r"^[\w.-]{0,100}$")] = ""
    """Tells apart the agents of several receivers. Each name has its own place in the episodes."""
    topic: Annotated[str, Field(max_length=1000)] = "activemem"
    """What MQTT topics begin with."""
    mqtt_version: Literal["5", "3.1.1"] = "5"
    """With 3.1.1, a broker cannot say that it has refused a message."""
    ca_file: str = ""
    """The certificates to trust, as PEM, in place of the usual authorities."""
    certificate_file: str = ""
    """This client's certificate, as PEM, for a receiver that asks for one."""
    key_file: str = ""
    """Its unencrypted key, unless that is in the same file."""
    timeout_s: Annotated[float, Field(gt=0, le=600)] = 10
    """How long an answer may take before the message is sent again."""

    def __post_init__(self) -> None:
        if not self.topic.isprintable() or not self.topic.strip("/") or {"+", "#"} & set(self.topic):
            raise ValueError("topic must be printable text, with neither of the wildcards + and #")
        if "@" in self.url and ":" in self.url.partition("//")[2].rpartition("@")[0].partition("/")[0]:
            raise ValueError(f"others could read a password in url: leave it out, and set {PASSWORD} or {URL}")


@dataclass(frozen=True)
class Destination:
    """Webhooks have secrets in their paths too, so no message shows more of one than `shown`."""

    is_mqtt: bool
    host: str
    port: int
    tls: ssl.SSLContext | None
    url: str = field(repr=False)
    """Without the user and password."""
    user: str = field(repr=False)
    password: str = field(repr=False)
    token: str = field(repr=False)

    @property
    def shown(self) -> str:
        return f"the {'broker' if self.is_mqtt else 'webhook'} at {self.host}:{self.port}"

    @classmethod
    def of(cls, settings: ForwardingSettings) -> "Destination":
        secret_url, password, token = (read_secret(variable) or "" for variable in (URL, PASSWORD, TOKEN))
        if bool(secret_url) == bool(settings.url):
            raise InputError(
                f"name one receiver for the episodes: with --url, as url under [agents.forwarding], or in {URL}"
            )
        try:
            parts = urlsplit((secret_url or settings.url).strip())
            host, port = parts.hostname or "", parts.port or _PORTS[parts.scheme]
            if not host.encode("idna") or parts.scheme not in _PORTS or not parts.geturl().isprintable():
                raise ValueError
        except (KeyError, ValueError):
            raise InputError("the receiver's URL must be mqtt://, mqtts://, http:// or https:// and a host") from None
        is_mqtt, is_tls, usual = parts.scheme.startswith("mqtt"), parts.scheme.endswith("s"), ForwardingSettings()
        for is_wrong, remedy in (
            (is_mqtt and (parts.path.strip("/") or parts.query), "a broker's URL has no path: set topic instead"),
            (token and (is_mqtt or parts.username), f"{TOKEN} is for a webhook whose URL names no user"),
            (not (token.isascii() and token.isprintable()) or " " in token, f"{TOKEN} must be one word of ASCII"),
            (password and not parts.username, f"{PASSWORD} needs a user, as in {parts.scheme}://USER@HOST"),
            (password and parts.password, f"give the password once: in {URL} or in {PASSWORD}"),
            (settings.key_file and not settings.certificate_file, "key_file needs its certificate_file"),
            (not is_tls and (settings.ca_file or settings.certificate_file), f"certificates need {parts.scheme}s://"),
            (
                not is_mqtt and (settings.topic, settings.mqtt_version) != (usual.topic, usual.mqtt_version),
                "topic and mqtt_version are for a broker, and not for a webhook",
            ),
        ):
            if is_wrong:
                raise InputError(remedy)
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        login = unquote(parts.username or ""), password or unquote(parts.password or "")
        return cls(is_mqtt, host, port, _tls(settings) if is_tls else None, url, *login, token)


def _tls(settings: ForwardingSettings) -> ssl.SSLContext:
    for file in filter(None, (settings.ca_file, settings.certificate_file, settings.key_file)):
        if not Path(file).is_file():
            raise InputError(f"cannot use {file} for TLS: there is no such file")
    try:
        context = ssl.create_default_context(cafile=settings.ca_file or None)
    except ssl.SSLError:
        raise InputError(f"{settings.ca_file} holds no certificate in PEM") from None
    if not settings.ca_file:  # on a Mac, the Python of python.org finds none of the system's
        context.load_verify_locations(certifi.where())
    if settings.certificate_file:
        try:
            context.load_cert_chain(settings.certificate_file, settings.key_file or None, password="")
        except ssl.SSLError:
            raise InputError(
                f"{settings.certificate_file} must hold a certificate in PEM, and it or key_file the unencrypted key"
            ) from None
    return context
