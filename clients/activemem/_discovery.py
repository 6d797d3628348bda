"""Finds the server that holds a certain certificate, at known addresses or by its announcement on the network."""

import asyncio
import ssl
from collections.abc import Iterable
from contextlib import suppress

from activemem._asyncio import timeout
from activemem_schemas.invitation import SERVICE_TYPE, fingerprint, service_name

_SEARCH_MS = 2000
_HANDSHAKE_S = 5


async def shown_at(addresses: Iterable[str], port: int, expected: str) -> tuple[str, str] | None:
    """The URL and the certificate of the first address that shows the `expected` fingerprint. Nothing is sent."""
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    for address in addresses:
        with suppress(OSError):
            async with timeout(_HANDSHAKE_S):
                _, writer = await asyncio.open_connection(address, port, ssl=unverified)
            certificate = ssl.DER_cert_to_PEM_cert(writer.get_extra_info("ssl_object").getpeercert(binary_form=True))
            writer.close()
            if fingerprint(certificate) == expected:
                return f"https://{address}:{port}", certificate
    return None


async def announced(expected: str) -> tuple[str, str] | None:
    """Anybody can announce anything, so each address is checked as `shown_at` does."""
    from zeroconf import IPVersion
    from zeroconf.asyncio import AsyncZeroconf

    try:
        async with AsyncZeroconf(ip_version=IPVersion.V4Only) as network:
            found = await network.async_get_service_info(SERVICE_TYPE, service_name(expected), _SEARCH_MS)
    except (OSError, RuntimeError):  # this machine is on no network
        return None
    return await shown_at(found.parsed_addresses(), found.port, expected) if found and found.port else None
