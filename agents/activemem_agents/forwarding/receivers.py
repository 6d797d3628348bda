"""An MQTT broker and a webhook. `send` returns only once the receiver has taken the message."""

import asyncio
import ssl
from collections.abc import Sequence
from http.client import responses
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote

import httpx
import orjson
from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from activemem import ActiveMemError, InputError
from activemem_agents.forwarding.settings import Destination, ForwardingSettings

_POLL_S = 0.005
_ABOUT_THE_MESSAGE = (400, 413, 415, 422)
"""Any other status says that the webhook is down or wrongly set up, which somebody can mend."""


class Message(NamedTuple):
    id: str
    levels: Sequence[str]
    """Of its MQTT topic."""
    fields: dict[str, Any]

    @property
    def body(self) -> bytes:
        return orjson.dumps({"event": self.id, **self.fields})


class Rejected(ActiveMemError):
    """The receiver works, but will never take this message. Any other trouble is an `OSError`."""


class Receiver(Protocol):
    async def connect(self) -> None:
        """Opens the connection, or keeps it alive."""

    async def send(self, message: Message) -> None: ...

    async def close(self) -> None:
        """It can be used again afterwards."""


class Webhook:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        try:
            self._url = httpx.URL(destination.url)
        except httpx.InvalidURL:
            raise InputError(f"the URL of {destination.shown} is not valid") from None

    async def connect(self) -> None:
        """A webhook has no call that changes nothing."""

    async def send(self, message: Message) -> None:
        to = self._destination
        headers = {"Content-Type": "application/json", "Idempotency-Key": message.id}
        headers |= {"Authorization": f"Bearer {to.token}"} if to.token else {}
        auth = (to.user, to.password) if to.user else None
        try:
            async with (
                httpx.AsyncClient(auth=auth, verify=to.tls or False, trust_env=False, timeout=None) as client,
                client.stream("POST", self._url, content=message.body, headers=headers) as reply,
            ):
                status = reply.status_code
        except httpx.HTTPError as error:
            if untrusted := _untrusted(error):
                raise untrusted from None
            # Only a failure to connect is sure to quote no secret.
            cause = str(error) if isinstance(error, httpx.ConnectError) else "it broke off before it had answered"
            raise ConnectionError(cause) from None
        answer = f"{status} {responses.get(status, '')}".strip()
        if status in _ABOUT_THE_MESSAGE:
            raise Rejected(f"{to.shown} rejected the message with {answer}")
        if not reply.is_success:
            raise ConnectionError(f"it answers {answer}" + ", and redirects are not followed" * reply.is_redirect)

    async def close(self) -> None:
        """Each message has a connection of its own."""


class Broker:
    """Each connection has a clean session and one message under way: the memory is the queue."""

    def __init__(self, destination: Destination, settings: ForwardingSettings) -> None:
        self._destination, self._settings = destination, settings
        self._client: mqtt.Client | None = None
        self._answers: list[ReasonCode] = []

    async def connect(self) -> None:
        if self._client and _exchange(self._client):
            return
        await self.close()
        to, protocol = self._destination, mqtt.MQTTv5 if self._settings.mqtt_version == "5" else mqtt.MQTTv311
        client = mqtt.Client(CallbackAPIVersion.VERSION2, protocol=protocol, reconnect_on_failure=False)
        client.connect_timeout = self._settings.timeout_s
        if to.user:
            client.username_pw_set(to.user, to.password or None)
        if to.tls:
            client.tls_set_context(to.tls)
        client.on_connect = lambda _client, _data, _flags, reason, _properties: self._answers.append(reason)
        client.on_publish = lambda _client, _data, _mid, reason, _properties: self._answers.append(reason)
        await asyncio.to_thread(client.connect, to.host, to.port)
        self._client = client
        await self._await_answer(client, "connection")

    async def send(self, message: Message) -> None:
        await self.connect()
        assert self._client
        topic = "/".join([self._settings.topic.rstrip("/"), *map(topic_level, message.levels)])
        self._client.publish(topic, message.body, qos=1)
        await self._await_answer(self._client, "message")

    async def _await_answer(self, client: mqtt.Client, what: str) -> None:
        while _exchange(client) and not self._answers:
            await asyncio.sleep(_POLL_S)
        if not self._answers:
            advice = "; it may need mqtts:// or a certificate_file" * (what == "connection")
            raise ConnectionError(f"it hung up before it had accepted the {what}{advice}")
        if (reason := self._answers.pop()).is_failure:
            advice = '; try mqtt_version = "3.1.1"' * (reason == "Unsupported protocol version")
            raise ConnectionError(f"it refuses the {what}: {reason}{advice}")

    async def close(self) -> None:
        client, self._client = self._client, None
        if client and (socket := client.socket()):
            client.disconnect()
            socket.close()
        self._answers.clear()


def _untrusted(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error


def _exchange(client: mqtt.Client) -> bool:
    """Reads and writes what it can without waiting. False once the connection has ended."""
    try:
        return client.loop(0) == mqtt.MQTT_ERR_SUCCESS
    except OSError:
        raise
    except Exception:  # paho raises errors of many types for bytes that it cannot read
        raise ConnectionError("its answer is not MQTT; check the port, and whether it needs mqtts://") from None


def topic_level(text: str) -> str:
    """One level of a topic, from which `urllib.parse.unquote` gives the text back."""
    return "".join(each if each.isprintable() and each not in "%+#/" else quote(each, safe="") for each in text)
