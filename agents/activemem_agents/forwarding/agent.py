"""Hands each change of an episode to one receiver, in order, and moves on only when that has taken it."""

import asyncio
import ssl
from collections.abc import Awaitable
from contextlib import suppress
from ipaddress import ip_address

from activemem import Agent, Episode, Event, Gap, InputError, Tuning, every, on
from activemem_agents.forwarding.receivers import Broker, Message, Receiver, Rejected, Webhook
from activemem_agents.forwarding.settings import Destination, ForwardingSettings

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 30.0


class Forwarding(Agent):
    """Sends episodes to an MQTT broker or a webhook, at least once and in order."""

    def __init__(self, settings: Tuning[ForwardingSettings | None] = None) -> None:
        self.settings = settings or ForwardingSettings()
        self.variant = self.settings.name
        self._receiver: Receiver | None = None

    async def start(self) -> None:
        if self.cameras:
            raise InputError("the forwarding agent sends the episodes of all cameras: leave --camera out")
        await self.stop()  # the connection of an earlier lease
        self._destination = to = Destination.of(self.settings)
        self._receiver = Broker(to, self.settings) if to.is_mqtt else Webhook(to)
        self._memory_id = (await self.memory.status()).memory
        if not to.tls and not _is_loopback(to.host):
            self.log.warning("all that goes to %s, passwords too, can be read on the way: use TLS", to.shown)

    async def stop(self) -> None:
        if self._receiver:
            await self._receiver.close()

    @on("/episode", resume=True)
    async def forward(self, event: Event) -> None:
        # An erased document replays as a `remove` whatever its kind.
        if event.revision is None or (event.action == "remove" and event.kind != Episode.KIND):
            return
        id, fields = f"{self._memory_id}:{event.revision}", {"revision": event.revision, "id": event.id}
        if event.gone:
            await self._deliver(Message(id, ["retractions"], {"action": "remove", **fields}))
        else:
            episode = event.read(Episode)
            content = {"action": event.action, **fields, "document": episode.model_dump(mode="json")}
            await self._deliver(Message(id, ["episodes", episode.label, episode.type], content), event)

    async def on_gap(self, gap: Gap) -> None:
        if gap.reason == "trimmed":
            id = f"{self._memory_id}:{gap.after}-{gap.until}"
            await self._deliver(Message(id, ["gaps"], {"action": "gap", "gap": gap.model_dump()}))

    @every(5)
    async def stay_connected(self) -> None:
        """Trouble thus shows before there is anything to send."""
        assert self._receiver
        await self._succeeds(self._receiver.connect())

    async def _deliver(self, message: Message, event: Event | None = None) -> None:
        """An episode that is erased while it waits is never sent."""
        assert self._receiver
        pause_s = _FIRST_PAUSE_S
        while not (event and await self.is_erased(event)):
            if await self._succeeds(self._receiver.send(message)):
                return
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    async def _succeeds(self, attempt: Awaitable[None]) -> bool:
        try:
            async with asyncio.timeout(self.settings.timeout_s):
                await attempt
        except Rejected:
            self.blocked_by(None)
            raise
        except OSError as error:
            await self.stop()
            cause = _cause(error) or f"no answer within {self.settings.timeout_s:g} s"
            self.blocked_by(f"cannot send to {self._destination.shown}: {cause}")
            return False
        self.blocked_by(None)
        return True


def _cause(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); name its authority's in ca_file"
    if isinstance(error, ssl.SSLError) and error.reason == "TLSV13_ALERT_CERTIFICATE_REQUIRED":
        return "it asks for this client's certificate; name it in certificate_file"
    return error.strerror or str(error)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
