"""The client's questions about objects."""

from datetime import datetime
from typing import Literal

from activemem._calls import Calls, Time, segment
from activemem_schemas import answers
from activemem_schemas.kinds.anchors import EpisodeType
from activemem_schemas.names import normal_label
from activemem_schemas.times import local_zone

_PAGE = 1000


class Questions(Calls):
    """The part of `Memory` that asks about objects. A `place` is a sub-scene's name, or its plane's id.

    With a `world`, positions are given in that one. One in a world that is not linked to it stays in its own.
    """

    async def ask(
        self, text: str, *, now: datetime | None = None, zone: str | None = None, world: str | None = None
    ) -> answers.Answer:
        """Answer a question in English. `Refused` names a part that was not understood.

        Its times count from `now`, the server's by default, and are in `zone`, this machine's by default.
        """
        return await self._get(
            answers.Answer, "/v1/ask", q=text, world=world, zone=zone or local_zone(), **self._times(now=now)
        )

    async def objects(self, *, world: str | None = None) -> list[answers.KnownObject]:
        """Every label that was taught or seen."""
        return (await self._get(answers.ObjectsAnswer, "/v1/objects", world=world)).objects

    async def where(
        self, label: str, *, at: Time | None = None, exact: bool = False, world: str | None = None
    ) -> answers.WhereAnswer:
        """Its `anchors` are best first, and empty if the object had not been seen.

        Unless it must be `exact`, "mug" finds the "white mug"; `meant` has the labels that it was taken for.
        A name that was never taught is not `known`, and has no anchors. What search finds for it is in `guesses`.
        """
        path = f"/v1/objects/{segment(normal_label(label))}"
        return await self._get(
            answers.WhereAnswer, path, exact=exact or None, world=world, **{"zone": local_zone()} | self._times(at=at)
        )

    async def anchors(
        self, *, at: Time | None = None, place: str | None = None, world: str | None = None
    ) -> list[answers.AnchorState]:
        """All objects that have been seen, or those that are on one place."""
        times = self._times(at=at)
        return (await self._get(answers.AnchorsAnswer, "/v1/anchors", place=place, world=world, **times)).anchors

    async def episodes(
        self,
        label: str | None = None,
        *,
        exact: bool = False,
        anchor: str | None = None,
        type: EpisodeType | None = None,
        place: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        order: Literal["oldest", "newest"] = "oldest",
        limit: int | None = None,
        world: str | None = None,
    ) -> list[answers.EpisodeRecord]:
        found: list[answers.EpisodeRecord] = []
        cursor, period = None, self._times(since=since, until=until)
        while len(found) != limit:
            page = await self._get(
                answers.EpisodesAnswer,
                "/v1/episodes",
                label=label,
                exact=exact or None,
                anchor=anchor,
                type=type,
                place=place,
                order=order,
                limit=_PAGE if limit is None else min(limit - len(found), _PAGE),
                cursor=cursor,
                world=world,
                **period,
            )
            found += page.episodes
            if (cursor := page.next) is None:
                break
        return found

    async def changes(
        self, since: Time, *, until: Time | None = None, place: str | None = None, world: str | None = None
    ) -> list[answers.Change]:
        """For each object that something has happened to since then, how it was and how it is."""
        period = self._times(since=since, until=until)
        return (await self._get(answers.ChangesAnswer, "/v1/changes", place=place, world=world, **period)).changes

    async def provenance(self, id: str) -> answers.Provenance:
        return await self._get(answers.Provenance, f"/v1/documents/{segment(id)}/provenance")
