"""The websocket `/v1/events`."""

from contextlib import ExitStack
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from activemem_schemas.names import Layer
from activemem_schemas.wire import Action
from activemem_server.access import Client
from activemem_server.events.event import Interest
from activemem_server.events.subscription import LatestSubscription, Subscription
from activemem_server.filters import Filter
from activemem_server.journal.reader import check_cursor
from activemem_server.problems import Refusal, bad_request
from activemem_server.services import Services
from activemem_server.sockets import Socket, until_first_ends


class _Wish(BaseModel):
    """The parameters of `/v1/events`."""

    model_config = ConfigDict(extra="forbid")

    xpath: str | None = None
    layer: Layer | None = None
    actions: frozenset[Action] = frozenset(get_args(Action))
    after: int | None = Field(None, ge=0)
    memory: str | None = None
    snapshot: bool = False
    mode: Literal["all", "latest"] = "all"
    lease: str | None = None

    @field_validator("actions", mode="before")
    @classmethod
    def _split(cls, text: str) -> list[str]:
        return text.replace(",", " ").split()


def _subscription(services: Services, wish: _Wish) -> Subscription:
    journal = services.journal
    if wish.after is not None:
        if wish.snapshot or wish.mode == "latest":
            raise Refusal(
                "bad-request", "after= replays every change, so it goes with neither snapshot nor mode=latest"
            )
        if wish.memory not in (None, journal.memory) or wish.after > journal.head():
            raise Refusal(
                "cursor-lost",
                "this cursor is from another memory, or from before a restore; subscribe again with snapshot=true",
            )
        check_cursor(wish.after, journal.floor())
    kind = LatestSubscription if wish.mode == "latest" else Subscription
    interest = Interest(Filter(wish.xpath), wish.layer, wish.actions)
    return kind(interest, journal, services.settings.limits.queue_bytes, wish.after, wish.snapshot)


async def stream_events(services: Services, client: Client, socket: Socket) -> None:
    try:
        wish = _Wish.model_validate({name: text for name, text in socket.connection.query_params.items() if text})
    except ValidationError as error:
        raise bad_request(error.errors()) from None
    subscription = _subscription(services, wish)

    async def listen() -> None:
        async for message in socket.messages():
            subscription.hear(message if isinstance(message, str) else "")

    with ExitStack() as stack:
        stack.enter_context(services.hub.feeding(subscription))
        if wish.lease:
            stack.enter_context(services.agents.following(wish.lease, subscription))
        await until_first_ends(services, client, subscription.run(socket.send), listen())
