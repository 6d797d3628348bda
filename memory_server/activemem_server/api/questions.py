"""The HTTP calls that ask about objects. Those that are plain functions run on a thread."""

import asyncio
from functools import partial
from typing import Annotated, Literal
from xml.sax.saxutils import quoteattr

from fastapi import APIRouter, Depends, Header, Query, Response

from activemem_schemas import answers
from activemem_schemas.fields import Label
from activemem_schemas.kinds.anchors import EpisodeType
from activemem_schemas.names import ID_PATTERN
from activemem_schemas.problems import Refusal
from activemem_server.api.services import Caller, Use
from activemem_server.api.times import At, CallersClock, During, is_future
from activemem_server.objects import asking, past
from activemem_server.objects.guessing import Search
from activemem_server.objects.provenance import trace
from activemem_server.objects.queries import ObjectQueries
from activemem_server.objects.question_reader import read_question
from activemem_server.objects.space.poses import Poses
from activemem_server.objects.space.questions import Space
from activemem_server.objects.space.worlds import Worlds

router = APIRouter(prefix="/v1", tags=["questions"])
_XML = "application/xml"


async def _queries(services: Use) -> ObjectQueries:
    return ObjectQueries(services.journal, services.fleeting)


async def _search(services: Use, client: Caller) -> Search:
    return partial(services.searching.by_words, client)


Queries = Annotated[ObjectQueries, Depends(_queries)]
CallersSearch = Annotated[Search, Depends(_search)]


async def _worlds(services: Use, queries: Queries) -> Worlds:
    poses = Poses(services.journal, services.fleeting, services.writer.adjustments.warps)
    return Worlds(queries.present, services.candidates, poses)


AllWorlds = Annotated[Worlds, Depends(_worlds)]
_World = Annotated[str | None, Query(max_length=200, description="Give positions in this world, where linked to it.")]


async def _in_world(services: Use, queries: Queries, world: _World = None) -> ObjectQueries:
    if world:
        queries.present.world = await (await _worlds(services, queries)).find(world)
    return queries


async def _space(queries: Queries, worlds: AllWorlds, search: CallersSearch) -> Space:
    return Space(queries, worlds, search)


InWorld = Annotated[ObjectQueries, Depends(_in_world)]
InSpace = Annotated[Space, Depends(_space)]
Exact = Annotated[bool, Query(description="Take the label as it is: match no other, and guess nothing.")]


@router.get("/objects")
def list_objects(queries: InWorld) -> answers.ObjectsAnswer:
    """Every label that was taught or seen, with its anchors."""
    return answers.ObjectsAnswer(objects=queries.present.objects(queries.now))


@router.get("/objects/{label:path}")
async def where(
    queries: InWorld, search: CallersSearch, label: Label, at: At, clock: CallersClock, exact: Exact = False
) -> answers.WhereAnswer:
    """Where an object is, or was at a time. For a name that was never taught, search gives `guesses`."""
    return await asking.where(queries, search, label, at, clock, exact=exact)


@router.get("/anchors")
def list_anchors(queries: InWorld, at: At, place: str | None = None) -> answers.AnchorsAnswer:
    """All objects, or those on one sub-scene, now or at a time."""
    return queries.anchors(at, place)


@router.get("/changes")
def list_changes(queries: InWorld, period: During, place: str | None = None) -> answers.ChangesAnswer:
    """What is different now from `since`, which is needed; or what was different at `until`."""
    if period.since is None:
        raise Refusal("bad-request", "since: say from when, as in since=yesterday")
    return queries.changes(period.since, period.until, place)


@router.get("/episodes", response_model=answers.EpisodesAnswer, responses={200: {"content": {_XML: {}}}})
def list_episodes(
    queries: InWorld,
    services: Use,
    period: During,
    label: Label | None = None,
    exact: Exact = False,
    anchor: Annotated[str | None, Query(pattern=ID_PATTERN)] = None,
    type: EpisodeType | None = None,
    place: str | None = None,
    order: Literal["oldest", "newest"] = "oldest",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: str | None = None,
    format: Literal["json", "xml"] | None = None,
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> answers.EpisodesAnswer | Response:
    """A page of what happened. XML, as stored, is given for `format=xml` or `Accept: application/xml`."""
    labels = queries.present.meant(label, exact=exact) or [label] if label else []
    wanted = past.EpisodeFilter(
        labels, anchor, (type,) if type else (), queries.planes(place), *period, order == "newest"
    )
    if format == "xml" or (format is None and accept.startswith((_XML, "text/xml"))):
        if queries.present.world:
            raise Refusal("bad-request", "world: XML is given as it is stored; ask for JSON")
        found, following = past.page(services.journal, wanted, limit, cursor)
        more = f" next={quoteattr(following)}" if following else ""
        return Response(f"<episodes{more}>{''.join(stored.xml for _, stored in found)}</episodes>", media_type=_XML)
    return queries.episodes(wanted, limit, cursor)


@router.get("/ask")
async def ask(
    queries: Queries,
    worlds: AllWorlds,
    search: CallersSearch,
    services: Use,
    clock: CallersClock,
    q: Annotated[str, Query(max_length=1000, description="A question in English.")],
    cursor: Annotated[str | None, Query(description="The `next` of a page of episodes.")] = None,
    world: _World = None,
) -> answers.Answer:
    """How a question was understood, and its answer. 422 names a part that was not understood."""
    present = queries.present
    question = await asyncio.to_thread(lambda: read_question(q, present.labels, present.place_names.values(), clock))
    if (moment := question.at or question.since) and await is_future(services, clock, moment):
        raise Refusal("invalid", f"{q!r} asks about {clock.spell(moment)}, which is in the future")
    if cursor and question.intent != "episodes":
        raise Refusal("bad-request", "cursor: only episodes come in pages")
    names = {await worlds.find(name) for name in (question.world, world) if name}
    if len(names) > 1:
        raise Refusal("invalid", f"world: it is {world!r}, but the question names {question.world!r}")
    if names and question.intent in ("usual", "misplaced"):
        raise Refusal("invalid", "world: what belongs where is answered by scenes, which have no positions")
    question.world = min(names, default=None)
    return await asking.answer(queries, worlds, search, question, clock, cursor)


@router.get("/documents/{id}/provenance")
def provenance(services: Use, id: str) -> answers.Provenance:
    """What a lasting document was derived from, down to the pixels."""
    stored = services.journal.get(id)
    if stored is None:
        raise Refusal("not-found", f"there is no lasting document {id!r}: it may have been removed, or be fleeting")
    return trace(services.journal, stored)
