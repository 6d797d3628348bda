"""The calls that search."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Query

from activemem_schemas.searching import MOST_RESULTS, RESULTS, SearchResults
from activemem_server.api.questions import InWorld
from activemem_server.api.services import Caller, Use
from activemem_server.api.teaching import PICTURE, BoxInPicture, PictureBody
from activemem_server.api.times import During
from activemem_server.objects.queries import ObjectQueries
from activemem_server.objects.search_results import Scope

router = APIRouter(prefix="/v1", tags=["questions"])


async def _scope(
    period: During, place: str | None = None, limit: Annotated[int, Query(ge=1, le=MOST_RESULTS)] = RESULTS
) -> Scope:
    return Scope(period.since, period.until, place, limit)


_Scope = Annotated[Scope, Depends(_scope)]


@router.get("/search")
async def search(
    services: Use,
    client: Caller,
    queries: InWorld,
    scope: _Scope,
    q: Annotated[str, Query(description="A few words of English.")],
) -> SearchResults:
    """The taught and untaught things that the words name or describe. It is empty if nothing fits."""
    return await _converted(queries, await services.searching.by_words(client, q, scope))


@router.post("/search", openapi_extra=PICTURE)
async def search_by_picture(
    services: Use, client: Caller, queries: InWorld, scope: _Scope, box: BoxInPicture, picture: PictureBody
) -> SearchResults:
    """Where the very thing in a picture was seen. Without a box, the thing is what stands out."""
    return await _converted(queries, await services.searching.by_picture(client, picture, box, scope))


async def _converted(queries: ObjectQueries, found: SearchResults) -> SearchResults:
    return SearchResults(results=await asyncio.to_thread(lambda: list(map(queries.present.converted, found.results))))
