"""Announces the server over mDNS, so that clients find it when its address has changed."""

import asyncio
import logging
from ipaddress import ip_address

from activemem_schemas.invitation import SERVICE_TYPE, fingerprint, read_certificate, service_name
from activemem_server.auth.addresses import addresses
from activemem_server.settings import Settings

log = logging.getLogger(__name__)

_LOOK_S = 2.0


async def announce(settings: Settings) -> None:
    """Runs until cancelled. A server that listens to its own machine only announces nothing."""
    if settings.tls is None or ip_address(settings.host).is_loopback:
        return
    from zeroconf import Error
    from zeroconf.asyncio import AsyncServiceInfo, AsyncZeroconf

    identity = fingerprint(read_certificate(settings.tls[0]))

    async def while_at(current: list[str]) -> None:
        while addresses(settings.host) == current:
            await asyncio.sleep(_LOOK_S)

    while True:
        if current := addresses(settings.host):
            service = AsyncServiceInfo(
                SERVICE_TYPE,
                service_name(identity),
                settings.port,
                server=f"{identity[:32]}.local.",
                parsed_addresses=current,
            )
            try:
                async with AsyncZeroconf(interfaces=current) as network:
                    # The name is this certificate's own, so there is no rival to probe for.
                    await network.async_register_service(service, cooperating_responders=True)
                    await while_at(current)
            except (OSError, Error) as error:
                log.warning("Cannot announce the server (%s); clients will not follow a change of address", error)
        await while_at(current)
