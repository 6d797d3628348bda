"""Documents, one at a time or in transactions."""

import re
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Request, Response

from activemem_schemas import wire
from activemem_schemas.names import Layer, format_time
from activemem_schemas.problems import Refusal
from activemem_server.api import INERT, takes
from activemem_server.api.json_documents import Format, typed_fields
from activemem_server.api.listing import Listing
from activemem_server.api.services import Key, Use, Writing
from activemem_server.api.times import During
from activemem_server.events.filters import Filter
from activemem_server.storage.records import Selection
from activemem_server.write import transactions
from activemem_server.write.transactions import RawOperation

router = APIRouter(prefix="/v1", tags=["documents"])

_XML = takes("application/xml")
_IfMatch = Annotated[str | None, Header(alias="If-Match", description="The `ETag` that the document must still have.")]


def _revision_in(if_match: str | None) -> int | None:
    if if_match is None or if_match.strip() == "*":
        return None
    if not (found := re.fullmatch(r'(?:W/)?"?([0-9]{1,18})"?', if_match.strip())):
        raise Refusal("stale", f"If-Match: {if_match} is not an ETag that this server gave; read the document again")
    return int(found[1])


@router.post("/documents", status_code=201, openapi_extra=_XML)
async def insert_document(
    services: Use, author: Writing, request: Request, response: Response, layer: Layer | None = None, key: Key = None
) -> wire.Written:
    """`layer` is for kinds that have no schema, and documents with no `m:layer`."""
    [written] = await services.apply(author, [RawOperation("insert", None, await request.body(), layer)], key)
    response.headers["Location"] = f"/v1/documents/{written.id}"
    return written


@router.get("/documents", response_model_exclude_unset=True)
async def list_documents(
    services: Use,
    period: During,
    xpath: Annotated[str | None, Query(description="XPath 1.0, with the prefix `m` bound.")] = None,
    layer: Layer | None = None,
    kind: str | None = None,
    fleeting: Annotated[bool | None, Query(description="Only fleeting documents, or none of them.")] = None,
    order: Literal["oldest", "newest"] = "oldest",
    limit: Annotated[int, Query(ge=1, description="A page has 1,000 at most.")] = 100,
    cursor: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
    format: Format = "xml",
) -> wire.Page:
    """`since` and `until` bound `m:time`. A page may be short or empty and still have a `next`: follow it."""
    matching = Filter(xpath)
    selection = Selection(
        kinds=frozenset({kind}) if kind else None,
        layer=layer,
        since=format_time(period.since) if period.since else None,
        until=format_time(period.until) if period.until else None,
        newest=order == "newest",
    )
    buffered = [] if fleeting is False else [held.stored for held in services.fleeting.documents()]
    listing = Listing(services.journal, buffered, not fleeting, matching.narrow(selection), matching)
    page = await listing.page(services.matcher, min(limit, 1000), cursor)
    for listed in page.documents if format == "json" else ():
        listed.document = await typed_fields(services, listed.kind, listed.xml)
    return page


@router.get("/documents/{id}", response_model=wire.Listed, responses={200: {"content": {"application/xml": {}}}})
async def get_document(
    services: Use,
    id: str,
    format: Format | None = None,
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> Response:
    """XML, or JSON for `format=json` or `Accept: application/json`. A lasting document's `ETag` is its revision."""
    stored = services.fleeting.get(id) or services.journal.get(id)
    if stored is None:
        raise Refusal("not-found", f"there is no document {id}: it has been removed or has expired, or never existed")
    tag = {} if stored.revision is None else {"ETag": f'"{stored.revision}"'}
    if format == "json" or (format is None and accept.strip() == "application/json"):
        fields = await typed_fields(services, stored.kind, stored.xml)
        listed = wire.Listed(
            id=id, revision=stored.revision, layer=stored.layer, kind=stored.kind, xml=stored.xml, document=fields
        )
        return Response(listed.model_dump_json(), headers=INERT | tag, media_type="application/json")
    return Response(stored.xml, headers=INERT | tag, media_type="application/xml; charset=utf-8")


@router.put("/documents/{id}", openapi_extra=_XML)
async def replace_document(
    services: Use,
    author: Writing,
    id: str,
    request: Request,
    layer: Layer | None = None,
    if_match: _IfMatch = None,
    key: Key = None,
) -> wire.Written:
    asked = RawOperation("replace", id, await request.body(), layer, _revision_in(if_match))
    return (await services.apply(author, [asked], key))[0]


@router.delete("/documents/{id}")
async def remove_document(
    services: Use, author: Writing, id: str, if_match: _IfMatch = None, key: Key = None
) -> wire.Written:
    return (await services.apply(author, [RawOperation("remove", id, if_revision=_revision_in(if_match))], key))[0]


@router.post("/transactions", response_model=wire.Receipt)
async def commit_transaction(
    services: Use,
    author: Writing,
    sent: wire.Transaction,
    imported: Annotated[bool, Query(description="Keep each document's source, creator and stored time.")] = False,
    key: Key = None,
) -> Response:
    """All of the operations, in order, or none of them."""
    if key and sent.key and key != sent.key:
        raise Refusal("bad-request", "the header Idempotency-Key and the field `key` differ; give one of them")
    sent.key = sent.key or key
    try:
        request = transactions.Request.of(author, sent, services.catalogue, services.settings.limits, imported)
    except UnicodeEncodeError:
        raise Refusal("malformed", "a string holds half of a surrogate pair, which is no character") from None
    return Response(await services.write(request), media_type="application/json")
