"""Finds a server on the local network by its certificate."""

import asyncio
import ssl
from contextlib import suppress

from activemem_schemas.invitation import SERVICE_TYPE, fingerprint, service_name
from zeroconf import IPVersion
from zeroconf.asyncio import AsyncZeroconf

_SEARCH_MS = 1500
_HANDSHAKE_S = 2


async def find_server(certificate: str, pinned: ssl.SSLContext) -> str | None:
    """The URL at which the holder of `certificate` announces itself, and proves to be there."""
    try:
        async with AsyncZeroconf(ip_version=IPVersion.V4Only) as network:
            name = service_name(fingerprint(certificate))
            found = await network.async_get_service_info(SERVICE_TYPE, name, _SEARCH_MS)
    except OSError:  # no network to search
        return None
    for address in found.parsed_addresses() if found else []:
        assert found is not None
        with suppress(OSError):
            _, writer = await asyncio.wait_for(asyncio.open_connection(address, found.port, ssl=pinned), _HANDSHAKE_S)
            writer.close()
            return f"https://{address}:{found.port}"
    return None
