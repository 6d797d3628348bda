"""What the episodes say, read by the journal's indexes on label and time. It blocks, so use it on a thread."""

import base64
import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import chain, groupby, islice, pairwise
from typing import Literal, NamedTuple

from activemem_schemas.document import DocumentError
from activemem_schemas.element import Blob
from activemem_schemas.kinds.anchors import Anchor, Episode, EpisodeType, Site
from activemem_schemas.kinds.candidates import Candidate, Missed
from activemem_schemas.names import format_time
from activemem_schemas.problems import Refusal
from activemem_server.storage.journal import Journal
from activemem_server.storage.records import Selection, Stored

_MOST_AT_ONCE = 1024


@dataclass(frozen=True)
class EpisodeFilter:
    """Both ends of the time range count. With a `direction`, an episode must leave the planes, or come to them."""

    labels: Sequence[str] = ()
    anchor: str | None = None
    types: Sequence[EpisodeType] = ()
    planes: Sequence[str] | None = None
    since: datetime | None = None
    until: datetime | None = None
    newest: bool = False
    direction: Literal["from", "to"] | None = None

    @property
    def words(self) -> tuple[Sequence[str], ...]:
        """The XML of a match holds a word of each that has any."""
        return [self.anchor] if self.anchor else (), self.types, self.planes or ()

    def may_match(self, xml: str) -> bool:
        """Far quicker than parsing."""
        return all(any(word in xml for word in words) for words in self.words if words)

    def matches(self, episode: Episode) -> bool:
        if self.anchor not in (None, episode.anchor) or (self.types and episode.type not in self.types):
            return False
        if self.planes is None:
            return True
        was, is_now = (bool(site and site.plane in self.planes) for site in (episode.origin, episode.destination))
        if self.direction == "to":
            return is_now and (episode.type == "returned" or not was)
        return was and not is_now if self.direction else was or is_now


class AnchorAt(NamedTuple):
    """An anchor as it was at some moment. `seen_again` is the end of that stay, if it was later."""

    anchor: Anchor
    seen_again: datetime | None = None


def page(
    journal: Journal, wanted: EpisodeFilter, limit: int, cursor: str | None
) -> tuple[list[tuple[Episode, Stored]], str | None]:
    """Episodes by time, label and id, and the cursor of the next page."""
    if cursor:
        reached, key = _position(cursor)
        wanted = replace(wanted, until=reached) if wanted.newest else replace(wanted, since=reached)
    by_label = [_matching(journal, wanted, label, limit + 2) for label in wanted.labels or (None,)]
    found = heapq.merge(*by_label, key=_key, reverse=wanted.newest)
    if cursor:
        found = (each for each in found if (_key(each) < key if wanted.newest else _key(each) > key))
    taken = list(islice(found, limit + 1))
    following = base64.urlsafe_b64encode(_key(taken[limit - 1]).encode()).decode() if len(taken) > limit else None
    return taken[:limit], following


def _key(found: tuple[Episode, Stored]) -> str:
    episode, stored = found
    return f"{stored.time} {episode.label} {stored.id}"


def _position(cursor: str) -> tuple[datetime, str]:
    try:
        key = base64.urlsafe_b64decode(cursor).decode()
        return datetime.strptime(key.partition(" ")[0].replace("Z", "+0000"), "%Y-%m-%dT%H:%M:%S.%f%z"), key
    except ValueError:
        raise Refusal("bad-request", "this cursor is not one that a page of episodes gave as `next`") from None


def _matching(
    journal: Journal, wanted: EpisodeFilter, label: str | None, count: int
) -> Iterator[tuple[Episode, Stored]]:
    """An episode that its XSD lets through but that means nothing is passed over."""
    candidates = (stored for stored in _by_time(journal, wanted, label, count) if wanted.may_match(stored.xml))
    for _, at_one_time in groupby(candidates, lambda stored: stored.time):
        found = []
        for stored in at_one_time:
            with suppress(DocumentError):
                if wanted.matches(episode := Episode.from_xml(stored.xml)):
                    found.append((episode, stored))
        yield from sorted(found, key=_key, reverse=wanted.newest)


def _by_time(journal: Journal, wanted: EpisodeFilter, label: str | None, count: int) -> Iterator[Stored]:
    """Each read goes on from a time, and not from a document, which may have been removed meanwhile."""
    since, until = (format_time(time) if time else None for time in (wanted.since, wanted.until))
    selection = Selection(frozenset({Episode.KIND}), label=label, since=since, until=until, by_time=True)
    selection = replace(selection, newest=wanted.newest, containing=wanted.words)
    while len(found := journal.select(selection, count, max_bytes=math.inf)) == count:
        edge = found[-1].time
        yield from (stored for stored in found if stored.time != edge)
        selection = replace(selection, until=edge) if wanted.newest else replace(selection, since=edge)
        count = 2 * count if found[0].time == edge else min(4 * count, _MOST_AT_ONCE)
    yield from found


def anchors_at(journal: Journal, anchors: Iterable[Anchor], moment: datetime) -> dict[str, AnchorAt]:
    """Those that existed then, by id. Only one that has changed since costs a read."""

    def first(wanted: EpisodeFilter) -> Episode | None:
        return next((episode for episode, _ in _matching(journal, wanted, wanted.labels[0], 3)), None)

    scene = {}
    for anchor in anchors:
        its_own, then = EpisodeFilter([anchor.label], anchor.id), None
        if anchor.time and anchor.time <= moment:
            then = _still(anchor, anchor.time, moment)
        elif last := first(replace(its_own, until=moment, newest=True)):
            then = _between(anchor, last, first(replace(its_own, since=moment + timedelta(microseconds=1))), moment)
        if then:
            scene[anchor.id] = then
    return scene


def _still(anchor: Anchor, since: datetime, moment: datetime) -> AnchorAt:
    if anchor.last_seen <= moment:
        return AnchorAt(anchor)
    return AnchorAt(_uncovered(anchor).changed(last_seen=since), anchor.last_seen)


def _uncovered(anchor: Anchor) -> Anchor:
    """That it is hidden or missing now says nothing about a time before it was last seen."""
    return anchor.changed(doubt=None, cover=None) if anchor.doubt in ("hidden", "missing") else anchor


def _between(anchor: Anchor, last: Episode, following: Episode | None, moment: datetime) -> AnchorAt | None:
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
    return AnchorAt(then.changed(doubt="hidden", cover=last.cover) if last.cover else then, seen_again)


class Stay(NamedTuple):
    """A thing's time in one place. `image` shows `site`, and `gone` is when it was found to have left."""

    site: Site | Anchor | Candidate
    first_seen: datetime
    last_seen: datetime
    gone: datetime | None
    image: Blob | None


def stays(journal: Journal, anchor: Anchor, until: datetime | None) -> Iterator[Stay]:
    """Those that had begun by then, the latest first."""
    if anchor.state == "present" and (since := anchor.time or anchor.last_seen) <= (until or since):
        yield Stay(anchor, since, anchor.last_seen, None, anchor.image)
    its_own, label = EpisodeFilter([anchor.label], anchor.id), anchor.label
    after = until and replace(its_own, since=until + timedelta(microseconds=1))
    later = _matching(journal, after, label, 3) if after else iter(())
    earlier = _matching(journal, replace(its_own, until=until, newest=True), label, 3)
    for (end, _), (start, _) in pairwise(chain(islice(later, 1), earlier)):
        if start.time and start.destination and start.type != "removed":
            site, image = (end.origin, end.before) if end.origin else (start.destination, start.after)
            yield Stay(site, start.time, site.seen or start.time, end.time, image)


def candidate_stays(candidate: Candidate, until: datetime | None) -> Iterator[Stay]:
    """Those that had begun by then, the latest first."""
    for since, last_seen, gone in reversed(candidate.stays):
        if since <= (until or since):
            yield Stay(candidate, since, last_seen, gone, candidate.crop)


def doubt_about(candidate: Candidate, moment: datetime | None) -> Missed | None:
    """It says nothing about a time before the thing was last seen."""
    return candidate.doubt if moment is None or moment > candidate.last_seen else None
