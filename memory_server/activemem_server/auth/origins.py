"""Tells the console's own requests from those that another site makes a browser send."""

import ipaddress
import re

from starlette.requests import HTTPConnection

from activemem_schemas.problems import Refusal

_HOST = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9._-]+))(?::(?P<port>[0-9]{1,5}))?")


def is_secure(connection: HTTPConnection) -> bool:
    return connection.scope["scheme"] in ("https", "wss")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def check_host(connection: HTTPConnection) -> int:
    """Returns the port that the browser used, which a tunnel or a container may have mapped to ours.

    Any site can point its own name at this machine (DNS rebinding). It cannot do so with an address or `localhost`,
    nor under TLS, where the browser holds the name against the certificate.
    """
    if host := _HOST.fullmatch(connection.headers.get("host", "").lower()):
        name = host["v6"] or host["name"]
        if is_secure(connection) or name == "localhost" or _is_address(name):
            return int(host["port"] or (443 if is_secure(connection) else 80))
    raise Refusal(
        "forbidden", "without TLS, open the console as localhost or by address; for other names, serve with --lan"
    )


def check_origin(connection: HTTPConnection) -> None:
    """Another port of the same host is another site here, although `SameSite` does not count it as one."""
    headers = connection.headers
    own = f"{'https' if is_secure(connection) else 'http'}://{headers.get('host', '').lower()}"
    # Browsers name the origin of every websocket and every write, but not of a page's own reads.
    unnamed = own if connection.scope.get("method") in ("GET", "HEAD") else None
    if headers.get("origin", unnamed) != own or headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise Refusal("forbidden", "only the console may use its sign-in; other programs send a token")
