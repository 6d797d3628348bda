"""What all of the client's HTTP calls share."""

from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel

from activemem._link import Link
from activemem_schemas.errors import InputError
from activemem_schemas.names import format_time
from activemem_schemas.times import local_zone

A = TypeVar("A", bound=BaseModel)
Time = datetime | str
"""With its zone, or a phrase such as "10m ago" or "yesterday", which is read in this machine's zone."""


class Calls:
    _link: Link

    @property
    def url(self) -> str:
        """The address of the server in use."""
        return self._link.url

    def now(self) -> datetime:
        """The time on the server's clock, which is the one that all documents share."""
        return self._link.now()

    async def request(self, /, method: str, path: str, **options: Any) -> httpx.Response:
        """Any call of the HTTP API, with httpx's options. It is repeated after a break, under one key."""
        return await self._link.request(method, path, **options)

    async def _call(self, answer: type[A], method: str, path: str, parameters: dict[str, Any], **options: Any) -> A:
        given = {name: value for name, value in parameters.items() if value is not None}
        return answer.model_validate_json((await self.request(method, path, params=given, **options)).content)

    async def _get(self, answer: type[A], path: str, **parameters: object) -> A:
        return await self._call(answer, "GET", path, parameters)

    def _times(self, **times: Time | None) -> dict[str, str]:
        """As parameters. They fix `now`, so that a phrase means the same on every page of an answer."""
        given = {
            name: time if isinstance(time, str) else format_time(aware(time))
            for name, time in times.items()
            if time is not None
        }
        if any(isinstance(time, str) for time in times.values()):
            return {"now": format_time(self.now()), "zone": local_zone()} | given
        return given

    async def moment(self, time: Time) -> datetime:
        """The time that a phrase such as `10m ago` means, as the server reads it."""
        if isinstance(time, str):
            return (await self._get(_Moment, "/v1/time", **self._times(time=time))).time
        return aware(time)


class _Moment(BaseModel):
    time: datetime


def aware(time: datetime) -> datetime:
    if not isinstance(time, datetime) or time.tzinfo is None:
        raise InputError(f"{time!r} is no time with a zone: use `memory.now()`, or `datetime.now(timezone.utc)`")
    return time


def segment(text: str) -> str:
    """Dots too are escaped, or `..` would be taken for a step up the path."""
    return quote(text, safe="").replace(".", "%2E")
