"""What the episodes say, by XQuery. Users' values reach it only as bound variables."""

import asyncio
import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files

from activemem_schemas.document import parse_xml
from activemem_schemas.kinds.anchors import Anchor, Episode, EpisodeType
from activemem_schemas.names import M, format_time
from activemem_server.index import Index, Scope
from activemem_server.problems import Refusal

_EPISODES, _AROUND = (files(__package__).joinpath(name).read_text("utf-8") for name in ("episodes.xq", "around.xq"))
_AT_ONCE = 4
"""Anchors looked up together, so that one question does not fill the index's queue."""


@dataclass(frozen=True)
class Wanted:
    """Which episodes. Both ends of the time range count."""

    label: str | None = None
    anchor: str | None = None
    type: EpisodeType | None = None
    planes: Sequence[str] | None = None
    placed: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None
    newest: bool = False


@dataclass(frozen=True)
class Then:
    """An anchor as it was. `seen_again` is the end of that stay, if it was later."""

    anchor: Anchor
    seen_again: datetime | None = None


async def episodes(index: Index, wanted: Wanted, limit: int, cursor: str | None) -> tuple[list[str], str | None]:
    """A page as XML, and the cursor of the next."""
    key = _key_in(cursor) if cursor else ""
    since, until = (format_time(time) if time else None for time in (wanted.since, wanted.until))
    if reached := key.partition(" ")[0]:
        since, until = (since, reached) if wanted.newest else (reached, until)
    count = limit + 1
    scope = Scope("episode", wanted.label, since, until, *((count, None) if wanted.newest else (None, count)))
    variables: dict[str, str | bool | int] = {
        "type": wanted.type or "",
        "anchor": wanted.anchor or "",
        "by-place": wanted.planes is not None,
        "planes": " ".join(wanted.planes or ()),
        "placed": " ".join(wanted.placed),
        "newest": wanted.newest,
        "cursor": key,
        "limit": count,
    }
    found = (await index.query(_EPISODES, variables, scope)).items
    return found[:limit], _cursor_after(found[limit - 1]) if len(found) > limit else None


def _cursor_after(xml: str) -> str:
    root = parse_xml(xml)
    key = " ".join(root.get(name, "") for name in (M + "time", "label", M + "id"))
    return base64.urlsafe_b64encode(key.encode()).decode()


def _key_in(cursor: str) -> str:
    try:
        key = base64.urlsafe_b64decode(cursor).decode()
        datetime.fromisoformat(key.partition(" ")[0])
    except ValueError:
        raise Refusal("bad-request", "this cursor is not one that a page of episodes gave as `next`") from None
    return key


async def anchors_at(index: Index, anchors: Iterable[Anchor], moment: datetime) -> dict[str, Then]:
    """Those that existed then. Only one that has changed since costs a query."""
    slots = asyncio.Semaphore(_AT_ONCE)

    async def look_up(anchor: Anchor) -> Then | None:
        if anchor.time and anchor.time <= moment and anchor.last_seen <= moment:
            return Then(anchor)
        if anchor.time and anchor.time <= moment:
            return Then(anchor.changed(last_seen=anchor.time), anchor.last_seen)
        async with slots:
            last, following = await asyncio.gather(*(_around(index, anchor, moment, later) for later in (False, True)))
        return _between(anchor, last, following, moment) if last else None

    found = await asyncio.gather(*map(look_up, anchors))
    return {then.anchor.id: then for then in found if then}


async def _around(index: Index, anchor: Anchor, moment: datetime, later: bool) -> Episode | None:
    time = format_time(moment)
    scope = Scope("episode", anchor.label, since=time, oldest=1)
    if not later:
        scope = Scope("episode", anchor.label, until=time, newest=1)
    found = await index.query(_AROUND, {"anchor": anchor.id, "moment": time, "later": later}, scope)
    return Episode.from_xml(found.items[0]) if found.items else None


def _between(anchor: Anchor, last: Episode, following: Episode | None, moment: datetime) -> Then | None:
    """The stay that `last` began. Where `following` ends it, that knows its position better."""
    gone = last.type == "removed"
    begun = last.origin if gone else last.destination
    if begun is None:
        return None
    ended = following.origin if following and not gone else None
    site, image, last_seen, seen_again = begun, last.after, last.time, None
    if gone:
        image, last_seen = last.before, begun.seen or last.time
    elif following and ended and ended.seen and ended.seen <= moment:
        site, image, last_seen = ended, following.before, ended.seen
    elif ended:
        site, seen_again = ended.changed(camera=begun.camera, box=begun.box), ended.seen
    then = anchor.changed(
        **site.model_dump(exclude={"seen"}),
        state="removed" if gone else "present",
        time=last.time,
        last_seen=last_seen,
        reliability=last.reliability,
        image=image,
        episode=last.id,
    )
    return Then(then, seen_again)
