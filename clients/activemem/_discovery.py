"""Finds the server that holds a certain certificate, at known addresses or by its announcement on the network."""

import asyncio
import ssl
from collections.abc import Iterable
from contextlib import suppress

from activemem._asyncio import timeout
from activemem_schemas.invitation import SERVICE_TYPE, fingerprint, service_name

_SEARCH_MS = 2000
_HANDSHAKE_S = 5
_HEAD_START_S = 0.3


async def shown_at(addresses: Iterable[tuple[str, int]], expected: str) -> tuple[str, str] | None:
    """The URL and the certificate of the first host and port that shows the `expected` fingerprint. Nothing is sent."""
    asking = [asyncio.create_task(_shown(*address, n * _HEAD_START_S)) for n, address in enumerate(addresses)]
    try:
        for answer in asyncio.as_completed(asking):
            if (found := await answer) and fingerprint(found[1]) == expected:
                return found
        return None
    finally:
        for task in asking:
            task.cancel()


async def _shown(host: str, port: int, after_s: float) -> tuple[str, str] | None:
    await asyncio.sleep(after_s)
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    with suppress(OSError):
        async with timeout(_HANDSHAKE_S):
            _, writer = await asyncio.open_connection(host, port, ssl=unverified)
        certificate = ssl.DER_cert_to_PEM_cert(writer.get_extra_info("ssl_object").getpeercert(binary_form=True))
        writer.close()
        return f"https://{host}:{port}", certificate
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
    if not (found and found.port):
        return None
    return await shown_at([(host, found.port) for host in found.parsed_addresses()], expected)
