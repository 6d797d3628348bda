"""The websocket `/v1/events`."""

from contextlib import ExitStack
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from activemem_schemas.names import Layer
from activemem_schemas.problems import Refusal, bad_request
from activemem_schemas.wire import Action, Gap
from activemem_server.api.services import Services
from activemem_server.api.websocket import Socket, until_first_ends
from activemem_server.auth.access import Client
from activemem_server.events.event import Interest
from activemem_server.events.filters import Filter
from activemem_server.events.latest import LatestSubscription
from activemem_server.events.subscription import EventSources, StreamStart, Subscription
from activemem_server.storage.journal import check_cursor


class EventParameters(BaseModel):
    """Of `/v1/events`."""

    model_config = ConfigDict(extra="forbid")

    xpath: str | None = None
    layer: Layer | None = None
    actions: frozenset[Action] = frozenset(get_args(Action))
    after: int | None = Field(None, ge=0)
    memory: str | None = None
    catch_up: bool = False
    snapshot: bool = False
    mode: Literal["all", "latest"] = "all"
    lease: str | None = None

    @field_validator("actions", mode="before")
    @classmethod
    def _split(cls, text: str) -> list[str]:
        return text.replace(",", " ").split()


def _subscription(services: Services, asked: EventParameters) -> Subscription:
    journal, after = services.journal, asked.after
    if after is not None and (asked.snapshot or asked.mode == "latest"):
        raise Refusal("bad-request", "after= replays every change, so it goes with neither snapshot nor mode=latest")
    if asked.catch_up and asked.mode == "latest":
        raise Refusal("bad-request", "catch_up= is for replaying changes, which mode=latest never does")
    if asked.memory not in (None, journal.memory) or (after is not None and after > journal.marks().head):
        raise Refusal(
            "cursor-lost",
            "this cursor is from another memory, or from before a restore; subscribe again with snapshot=true",
        )
    if after is not None and not asked.catch_up:
        check_cursor(after, journal.marks().floor)
    interest = Interest(Filter(asked.xpath), asked.layer, asked.actions)
    gap = Gap.away() if after is not None and _may_have_missed_fleeting(services, interest, after) else None
    kind = LatestSubscription if asked.mode == "latest" else Subscription
    sources = EventSources(journal, services.hub.log, services.matcher, services.settings.limits.queue_bytes)
    return kind(interest, sources, StreamStart(after, asked.snapshot, asked.catch_up, gap))


def _may_have_missed_fleeting(services: Services, interest: Interest, after: int) -> bool:
    kinds = interest.filter.kinds
    if "insert" not in interest.actions:
        return False
    if services.hub.had_fleeting(kinds, after):
        return True
    # Of the server's earlier runs, only the schemas say anything.
    lasting = kinds and all((schema := services.catalogue.get(kind)) and not schema.fleeting for kind in kinds)
    return after <= services.hub.first_revision and not lasting


async def stream_events(services: Services, client: Client, socket: Socket) -> None:
    try:
        asked = EventParameters.model_validate(
            {name: text for name, text in socket.connection.query_params.items() if text}
        )
    except ValidationError as error:
        raise bad_request(error.errors()) from None
    subscription = _subscription(services, asked)

    async def listen() -> None:
        async for message in socket.messages():
            subscription.hear(message if isinstance(message, str) else "")

    with ExitStack() as stack:
        stack.enter_context(services.hub.feeding(subscription))
        if asked.lease:
            stack.enter_context(services.agents.following(asked.lease, subscription))
        await until_first_ends(services, client, subscription.run(socket.send), listen())
