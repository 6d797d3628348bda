"""The subscriptions of `/v1/events`, and its websocket."""

from contextlib import ExitStack
from typing import Literal, get_args

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from activemem_schemas.names import Layer
from activemem_schemas.problems import Refusal, bad_request
from activemem_schemas.wire import Action, Gap
from activemem_server.api.json_documents import Format, typed_fields
from activemem_server.api.services import Services
from activemem_server.api.websocket import Socket, until_first_ends
from activemem_server.auth.access import Client
from activemem_server.events.event import Interest
from activemem_server.events.filters import Filter
from activemem_server.events.latest import LatestSubscription
from activemem_server.events.subscription import EventSources, Send, StreamStart, Subscription
from activemem_server.storage.journal import check_cursor

_ACTION = f"({'|'.join(get_args(Action))})"


class EventParameters(BaseModel):
    """Of `/v1/events`, as a websocket or not."""

    model_config = ConfigDict(extra="forbid")

    xpath: str | None = Field(None, description="XPath 1.0, with the prefix `m` bound.")
    layer: Layer | None = None
    actions: str = Field(",".join(get_args(Action)), pattern=f"^[, ]*{_ACTION}([, ]+{_ACTION})*[, ]*$")
    after: int | None = Field(None, ge=0, description="Replay the changes after this revision.")
    memory: str | None = Field(None, description="The id of the memory that `after` is from.")
    term: str | None = Field(None, description="That of the `ready` which `after` followed, if it had one.")
    catch_up: bool = Field(False, description="Where history has been trimmed, send what is left.")
    snapshot: bool = Field(False, description="Send the current matches first.")
    format: Format = "xml"


class SocketParameters(EventParameters):
    """These need the client to answer."""

    mode: Literal["all", "latest"] = "all"
    lease: str | None = None


def subscribe(
    services: Services, asked: EventParameters, *, latest: bool = False, snapshot_after: int | None = None
) -> Subscription:
    """It must be given to the hub before the next `await`."""
    journal, after = services.journal, asked.after
    if after is not None and (asked.snapshot or latest):
        raise Refusal("bad-request", "after= replays every change, so it goes with neither snapshot nor mode=latest")
    if asked.term and after is None:
        raise Refusal("bad-request", "term= says which term the revision after= is from: give both, or neither")
    if asked.catch_up and latest:
        raise Refusal("bad-request", "catch_up= is for replaying changes, which mode=latest never does")
    if asked.memory not in (None, journal.memory) or (after is not None and _is_lost(services, after, asked.term)):
        raise Refusal(
            "cursor-lost",
            "this cursor is from another memory, or from before a restore; subscribe again with snapshot=true",
        )
    if after is not None and not asked.catch_up:
        check_cursor(after, journal.marks().floor)
    actions = frozenset(action for action in get_args(Action) if action in asked.actions)
    interest = Interest(Filter(asked.xpath), asked.layer, actions)
    gap = Gap.away() if after is not None and _may_have_missed_fleeting(services, interest, after) else None
    queue_bytes = services.settings.limits.queue_bytes
    sources = EventSources(journal, services.hub.log, services.matcher, queue_bytes, services.terms.latest)
    start = StreamStart(after, asked.snapshot or snapshot_after is not None, asked.catch_up, gap, snapshot_after)
    return (LatestSubscription if latest else Subscription)(interest, sources, start)


def _is_lost(services: Services, after: int, term: str | None) -> bool:
    """Whether the journal has gone back to before this cursor. Only with its term can that be told for good."""
    head, terms = services.journal.marks().head, services.terms
    return after > head or bool(term and terms.latest and not terms.include(term, after, head))


def in_format(services: Services, format: Format, send: Send) -> Send:
    async def send_with_fields(message: str) -> None:
        if "xml" in (event := orjson.loads(message)):
            event["document"] = await typed_fields(services, event["kind"], event["xml"])
            message = orjson.dumps(event).decode()
        await send(message)

    return send_with_fields if format == "json" else send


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
        asked = SocketParameters.model_validate(
            {name: text for name, text in socket.connection.query_params.items() if text}
        )
    except ValidationError as error:
        raise bad_request(error.errors()) from None
    subscription = subscribe(services, asked, latest=asked.mode == "latest")

    async def listen() -> None:
        async for message in socket.messages():
            subscription.hear(message if isinstance(message, str) else "")

    with ExitStack() as stack:
        stack.enter_context(services.hub.feeding(subscription))
        if asked.lease:
            stack.enter_context(services.agents.following(asked.lease, subscription))
        send = in_format(services, asked.format, socket.send)
        await until_first_ends(services, client, subscription.run(send), listen())
