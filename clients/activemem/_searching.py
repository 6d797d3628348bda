"""The client's search."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from activemem._calls import Time
from activemem._teaching import Photo, Teaching, _spelt
from activemem.picture_files import PICTURE_ENDINGS
from activemem_schemas.errors import InputError
from activemem_schemas.searching import SearchResults

if TYPE_CHECKING:
    from activemem_schemas.arrays import Array


class Searching(Teaching):
    """The part of `Memory` that searches."""

    async def search(
        self,
        query: Photo,
        *,
        box: "Sequence[float] | Array | None" = None,
        since: Time | None = None,
        until: Time | None = None,
        place: str | None = None,
        limit: int | None = None,
        world: str | None = None,
    ) -> SearchResults:
        """Find taught and untaught things by a few words, or by a picture with perhaps a `box` round the thing.

        A string is words unless it ends like a picture's file. `results` are best first, and empty if nothing fits.
        """
        scope = {"place": place, "limit": limit, "world": world, **self._times(since=since, until=until)}
        if not isinstance(query, str) or query.lower().endswith(tuple(PICTURE_ENDINGS)):
            return await self._send_photo(SearchResults, "/v1/search", query, scope | {"box": _spelt(box)})
        if box is not None:
            raise InputError(f"a box goes with a picture, and {query!r} is taken for words")
        if not query.strip():
            raise InputError("say what to look for, as in 'red mug', or give a picture")
        return await self._verb(SearchResults, "GET", "/v1/search", scope | {"q": query})
