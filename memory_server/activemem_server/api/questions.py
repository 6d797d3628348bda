"""The HTTP calls that ask about objects."""

import asyncio
from typing import Annotated, Literal
from xml.sax.saxutils import quoteattr

from fastapi import APIRouter, Depends, Header, Query, Response

from activemem_schemas import answers
from activemem_schemas.fields import Label
from activemem_schemas.kinds.anchors import EpisodeType
from activemem_schemas.problems import Refusal
from activemem_server.api.services import Use
from activemem_server.api.times import At, During
from activemem_server.objects import past
from activemem_server.objects.inquiry import Inquiry
from activemem_server.objects.provenance import trace

router = APIRouter(prefix="/v1", tags=["questions"])
_XML = "application/xml"


async def _inquiry(services: Use) -> Inquiry:
    return Inquiry(services.journal, services.index, services.fleeting)


Ask = Annotated[Inquiry, Depends(_inquiry)]


@router.get("/objects")
async def list_objects(inquiry: Ask) -> answers.ObjectsAnswer:
    """Every label that was taught or seen, with its anchors."""
    return answers.ObjectsAnswer(objects=await asyncio.to_thread(inquiry.present.objects, inquiry.now))


@router.get("/objects/{label:path}")
async def where(inquiry: Ask, label: Label, at: At) -> answers.WhereAnswer:
    """Where an object is, or was at a time."""
    return await inquiry.where(label, at)


@router.get("/anchors")
async def list_anchors(inquiry: Ask, at: At, place: str | None = None) -> answers.AnchorsAnswer:
    """All objects, or those on one sub-scene, now or at a time."""
    return await inquiry.anchors(at, place)


@router.get("/changes")
async def list_changes(inquiry: Ask, period: During, place: str | None = None) -> answers.ChangesAnswer:
    """What is different now from `since`, which is needed; or what was different at `until`."""
    if period.since is None:
        raise Refusal("bad-request", "since: say from when, as in since=yesterday")
    return await inquiry.changes(period.since, period.until, place)


@router.get("/episodes", response_model=answers.EpisodesAnswer, responses={200: {"content": {_XML: {}}}})
async def list_episodes(
    inquiry: Ask,
    services: Use,
    period: During,
    label: Label | None = None,
    anchor: str | None = None,
    type: EpisodeType | None = None,
    place: str | None = None,
    order: Literal["oldest", "newest"] = "oldest",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: str | None = None,
    format: Literal["json", "xml"] | None = None,
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> answers.EpisodesAnswer | Response:
    """A page of what happened. XML, as stored, is given for `format=xml` or `Accept: application/xml`."""
    planes = await inquiry.planes(place)
    wanted = past.Wanted(label, anchor, type, planes, *period, order == "newest")
    found, following = await past.episodes(services.index, wanted, limit, cursor)
    if format == "xml" or (format is None and accept.startswith((_XML, "text/xml"))):
        more = f" next={quoteattr(following)}" if following else ""
        return Response(f"<episodes{more}>{''.join(found)}</episodes>", media_type=_XML)
    answer = answers.EpisodesAnswer(episodes=await asyncio.to_thread(inquiry.records, found), next=following)
    if label and not found and not await asyncio.to_thread(inquiry.present.is_known, label):
        answer.suggestions = await asyncio.to_thread(inquiry.present.suggestions, label)
    return answer


@router.get("/documents/{id}/provenance")
async def provenance(services: Use, id: str) -> answers.Provenance:
    """What a lasting document was derived from, down to the pixels."""
    stored = services.journal.get(id)
    if stored is None:
        raise Refusal("not-found", f"there is no lasting document {id!r}: it may have been removed, or be fleeting")
    return await asyncio.to_thread(trace, services.journal, stored)
