"""What search has for a name that was never taught. It is a guess, and every answer says so."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import NamedTuple

from activemem_schemas.answers import Thing
from activemem_schemas.problems import Refusal
from activemem_schemas.searching import SearchResult, SearchResults
from activemem_server.objects.present import age_s
from activemem_server.objects.search_results import Scope

Search = Callable[[str, Scope], Awaitable[SearchResults]]

_PATIENCE_S = 20
"""An agent that is still fetching its network must not hold up what can be said without it."""


class Guesses(NamedTuple):
    """Best first, but what had gone comes last. Without a search, `failure` says why."""

    things: list[Thing]
    failure: str | None = None


async def guess(search: Search, words: str, at: datetime | None, limit: int) -> Guesses:
    try:
        async with asyncio.timeout(_PATIENCE_S):
            found = await search(words, Scope(until=at, limit=limit))
    except Refusal as refusal:
        return Guesses([], str(refusal))
    except TimeoutError:
        return Guesses([], f"the search agent has not answered in {_PATIENCE_S} s; see `activemem status`")
    things = (_as_of(each, at) for each in found.results if not at or each.first_seen <= at)
    return Guesses(sorted(things, key=lambda thing: bool(thing.gone)))


def _as_of(result: SearchResult, at: datetime | None) -> Thing:
    thing = Thing(**result.model_dump(include=set(Thing.model_fields)), last_seen=result.time, guess=True)
    if at:
        thing.age_s = age_s(thing.last_seen, at)
        thing.gone = thing.gone if thing.gone and thing.gone <= at else None
    return thing
