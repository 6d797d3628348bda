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
from activemem_schemas.times import local_zone

A = TypeVar("A", bound=BaseModel)
Time = datetime | str
"""With its zone, or a phrase such as "10m ago" or "yesterday", which is read in this machine's zone."""
_PAGE = 1000


class Questions(ABC):
    """The part of `Memory` that asks about objects. A `place` is a sub-scene's name, or its plane's id."""

    @abstractmethod
    async def request(self, method: str, path: str, **options: Any) -> httpx.Response: ...

    @abstractmethod
    def now(self) -> datetime: ...

    def _times(self, **times: Time | None) -> dict[str, str]:
        """As parameters. They fix `now`, so that a phrase means the same on every page of an answer."""
        given = {name: _spelt(time) for name, time in times.items() if time is not None}
        if any(isinstance(time, str) for time in times.values()):
            return {"now": format_time(self.now()), "zone": local_zone()} | given
        return given

    async def _get(self, answer: type[A], path: str, **parameters: str | int | None) -> A:
        given = {name: value for name, value in parameters.items() if value is not None}
        return answer.model_validate_json((await self.request("GET", path, params=given)).content)

    async def ask(self, text: str, *, now: datetime | None = None, zone: str | None = None) -> answers.Answer:
        """Answer a question in English. `Refused` names a part that was not understood.

        Its times count from `now`, the server's by default, and are in `zone`, this machine's by default.
        """
        return await self._get(answers.Answer, "/v1/ask", q=text, zone=zone or local_zone(), **self._times(now=now))

    async def objects(self) -> list[answers.KnownObject]:
        """Every label that was taught or seen."""
        return (await self._get(answers.ObjectsAnswer, "/v1/objects")).objects

    async def where(self, label: str, *, at: Time | None = None) -> answers.WhereAnswer:
        """Its `anchors` are best first, and empty if the object had not been seen."""
        path = f"/v1/objects/{_segment(normal_label(label))}"
        return await self._get(answers.WhereAnswer, path, **{"zone": local_zone()} | self._times(at=at))

    async def anchors(self, *, at: Time | None = None, place: str | None = None) -> list[answers.AnchorState]:
        """All objects that have been seen, or those that are on one place."""
        return (await self._get(answers.AnchorsAnswer, "/v1/anchors", place=place, **self._times(at=at))).anchors

    async def episodes(
        self,
        label: str | None = None,
        *,
        anchor: str | None = None,
        type: EpisodeType | None = None,
        place: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        order: Literal["oldest", "newest"] = "oldest",
        limit: int | None = None,
    ) -> list[answers.EpisodeRecord]:
        found: list[answers.EpisodeRecord] = []
        cursor, period = None, self._times(since=since, until=until)
        while limit is None or len(found) < limit:
            page = await self._get(
                answers.EpisodesAnswer,
                "/v1/episodes",
                label=label,
                anchor=anchor,
                type=type,
                place=place,
                order=order,
                limit=_PAGE if limit is None else min(limit - len(found), _PAGE),
                cursor=cursor,
                **period,
            )
            found += page.episodes
            if (cursor := page.next) is None:
                break
        return found

    async def changes(
        self, since: Time, *, until: Time | None = None, place: str | None = None
    ) -> list[answers.Change]:
        """For each object that something has happened to since then, how it was and how it is."""
        period = self._times(since=since, until=until)
        return (await self._get(answers.ChangesAnswer, "/v1/changes", place=place, **period)).changes

    async def provenance(self, id: str) -> answers.Provenance:
        return await self._get(answers.Provenance, f"/v1/documents/{_segment(id)}/provenance")


def _segment(text: str) -> str:
    """Dots too are escaped, or `..` would be taken for a step up the path."""
    return quote(text, safe="").replace(".", "%2E")


def _spelt(time: Time) -> str:
    if isinstance(time, str):
        return time
    if not isinstance(time, datetime):
        raise InputError(f"a time is a datetime, or a phrase such as '10m ago'; not {time!r}")
    if time.tzinfo is None:
        raise InputError("a time needs its zone: use `memory.now()`, or `datetime.now(timezone.utc)`")
    return format_time(time)
