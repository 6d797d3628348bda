"""What the episodes say, by XQuery. Users' values reach it only as bound variables."""

import asyncio
import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from importlib.resources import files

from activemem_schemas.document import parse_xml
from activemem_schemas.kinds.anchors import Anchor, Episode, EpisodeType
from activemem_schemas.names import M, format_time
from activemem_schemas.problems import Refusal
from activemem_server.index import Index, Scope
from activemem_server.storage.records import Selection
from activemem_server.storage.sqlite import Journal

_EPISODES, _AROUND = (files(__package__).joinpath(name).read_text("utf-8") for name in ("episodes.xq", "around.xq"))
_MOST_AT_ONCE = 512


@dataclass(frozen=True)
class Wanted:
    """Which episodes. Both ends of the time range count."""

    label: str | None = None
    anchor: str | None = None
    type: EpisodeType | None = None
    planes: Sequence[str] | None = None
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


async def anchor_at(index: Index, anchor: Anchor, moment: datetime) -> Then | None:
    """None if it did not exist then. Only one that has changed since costs a query."""
    if anchor.time and anchor.time <= moment:
        return _still(anchor, anchor.time, moment)
    time = format_time(moment)

    async def around(scope: Scope) -> Episode | None:
        found = await index.query(_AROUND, {"anchor": anchor.id, "moment": time, "later": bool(scope.oldest)}, scope)
        return Episode.from_xml(found.items[0]) if found.items else None

    last, following = await asyncio.gather(
        around(Scope("episode", anchor.label, until=time, newest=1)),
        around(Scope("episode", anchor.label, since=time, oldest=1)),
    )
    return _between(anchor, last, following, moment) if last else None


def scene_at(journal: Journal, anchors: Iterable[Anchor], moment: datetime) -> dict[str, Then]:
    """`anchor_at` for many, by the journal's index: two queries for each of hundreds would take seconds. It blocks."""
    scene = {}
    for anchor in anchors:
        then = None
        if anchor.time and anchor.time <= moment:
            then = _still(anchor, anchor.time, moment)
        else:
            its_own = Selection(kinds=frozenset({"episode"}), label=anchor.label, by_time=True)
            just_after = format_time(moment + timedelta(microseconds=1))
            if last := _first(journal, replace(its_own, until=just_after, newest=True), anchor):
                then = _between(anchor, last, _first(journal, replace(its_own, since=just_after), anchor), moment)
        if then:
            scene[anchor.id] = then
    return scene


def _first(journal: Journal, selection: Selection, anchor: Anchor) -> Episode | None:
    after, count = None, 1
    while found := journal.select(selection, count, after)[1]:
        for stored in found:
            if anchor.id in stored.xml and (episode := Episode.from_xml(stored.xml)).anchor == anchor.id:
                return episode
        after, count = found[-1].first_revision, min(8 * count, _MOST_AT_ONCE)
    return None


def _still(anchor: Anchor, since: datetime, moment: datetime) -> Then:
    if anchor.last_seen <= moment:
        return Then(anchor)
    return Then(_uncovered(anchor).changed(last_seen=since), anchor.last_seen)


def _uncovered(anchor: Anchor) -> Anchor:
    """That it is hidden or missing now says nothing about a time before it was last seen."""
    return anchor.changed(doubt=None, cover=None) if anchor.doubt in ("hidden", "missing") else anchor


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
        pictured = begun.model_dump(include={"camera", "box", "framing"})
        in_camera = None if ended.position else begun.position_in_camera
        site, seen_again = ended.changed(**pictured, position_in_camera=in_camera), ended.seen
    then = _uncovered(anchor).changed(
        **site.model_dump(exclude={"seen"}),
        state="removed" if gone else "present",
        time=last.time,
        last_seen=last_seen,
        reliability=last.reliability,
        image=image,
        episode=last.id,
    )
    return Then(then.changed(doubt="hidden", cover=last.cover) if last.cover else then, seen_again)
