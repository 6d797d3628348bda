"""The client's questions about objects."""

from abc import ABC, abstractmethod
from datetime import datetime
from typing import Any, Literal, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel

from activemem_schemas import answers
from activemem_schemas.errors import InputError
from activemem_schemas.kinds.anchors import EpisodeType
from activemem_schemas.names import format_time, normal_label

A = TypeVar("A", bound=BaseModel)
_PAGE = 1000


class Questions(ABC):
    """The part of `Memory` that asks about objects. A `place` is a sub-scene's name, or its plane's id."""

    @abstractmethod
    async def request(self, method: str, path: str, **options: Any) -> httpx.Response: ...

    async def _ask(self, answer: type[A], path: str, **parameters: str | int | datetime | None) -> A:
        given = {name: _spelt(value) for name, value in parameters.items() if value is not None}
        return answer.model_validate_json((await self.request("GET", path, params=given)).content)

    async def objects(self) -> list[answers.KnownObject]:
        """Every label that was taught or seen."""
        return (await self._ask(answers.ObjectsAnswer, "/v1/objects")).objects

    async def where(self, label: str, *, at: datetime | None = None) -> answers.WhereAnswer:
        """Its `anchors` are best first, and empty if the object had not been seen."""
        return await self._ask(answers.WhereAnswer, f"/v1/objects/{_segment(normal_label(label))}", at=at)

    async def anchors(self, *, at: datetime | None = None, place: str | None = None) -> list[answers.AnchorState]:
        """All objects that have been seen, or those that are on one place."""
        return (await self._ask(answers.AnchorsAnswer, "/v1/anchors", at=at, place=place)).anchors

    async def episodes(
        self,
        label: str | None = None,
        *,
        anchor: str | None = None,
        type: EpisodeType | None = None,
        place: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        order: Literal["oldest", "newest"] = "oldest",
        limit: int | None = None,
    ) -> list[answers.EpisodeRecord]:
        found: list[answers.EpisodeRecord] = []
        cursor = None
        while limit is None or len(found) < limit:
            page = await self._ask(
                answers.EpisodesAnswer,
                "/v1/episodes",
                label=label,
                anchor=anchor,
                type=type,
                place=place,
                since=since,
                until=until,
                order=order,
                limit=_PAGE if limit is None else min(limit - len(found), _PAGE),
                cursor=cursor,
            )
            found += page.episodes
            if (cursor := page.next) is None:
                break
        return found

    async def changes(self, since: datetime, *, place: str | None = None) -> list[answers.Change]:
        """For each object that something has happened to since then, how it was and how it is."""
        return (await self._ask(answers.ChangesAnswer, "/v1/changes", since=since, place=place)).changes

    async def provenance(self, id: str) -> answers.Provenance:
        return await self._ask(answers.Provenance, f"/v1/documents/{_segment(id)}/provenance")


def _segment(text: str) -> str:
    """Dots too are escaped, or `..` would be taken for a step up the path."""
    return quote(text, safe="").replace(".", "%2E")


def _spelt(value: str | int | datetime) -> str | int:
    if not isinstance(value, datetime):
        return value
    if value.tzinfo is None:
        raise InputError("a time needs its zone: use `memory.now()`, or `datetime.now(timezone.utc)`")
    return format_time(value)
