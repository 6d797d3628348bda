"""Fits the candidates that a new model has recognised into an object's stays. It does no I/O.

A crop proves less than a camera that watches. So a candidate is left out whenever a better one, or what is known
already, has the object elsewhere at that time, and a move needs evidence that the earlier place was left.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import pairwise
from operator import attrgetter

from activemem import Anchor, Candidate, Document, stable_id
from activemem_agents.anchoring.settings import AnchoringSettings
from activemem_agents.anchoring.timeline import Stay, Timeline, is_foreign, restored, same_place, stays_of
from activemem_schemas.kinds.anchors import Site, Withdrawal
from activemem_vision.geometry import area, overlap, shared_area

_SAME_BOX = 0.5
_ONE_LOOK = timedelta(minutes=1)
"""Two things that a camera passes within this time, with no empty place to show for it, are two things."""


@dataclass(eq=False)
class MatchedStay:
    """A candidate's stay, or with none a stored one."""

    stay: Stay
    score: float = 1
    candidate: Candidate | None = None

    @property
    def first(self) -> datetime:
        return self.stay.seen[0].time

    @property
    def last(self) -> datetime:
        return self.stay.seen[-1].time

    @property
    def site(self) -> Site:
        return self.stay.seen[-1].site

    def is_during(self, other: "MatchedStay") -> bool:
        return self.first <= other.last and other.first <= self.last

    def has_left_before(self, later: "MatchedStay") -> bool:
        """Its place was seen empty, or it no longer showed in a view in which the later one did."""
        return self.stay.gone is not None or _in_one_view(self.site, later.site)


@dataclass
class _Instance:
    """The stays of one anchor, in the order of time."""

    stays: list[MatchedStay]
    stored: Timeline | None = None
    maybe: "_Instance | None" = None
    changed: bool = True
    id: str = field(init=False)

    def __post_init__(self) -> None:
        self.id = self.stored.anchor.id if self.stored else stable_id(Anchor.KIND, self.stays[0].stay.seen[0].stay)

    def around(self, new: MatchedStay) -> tuple[MatchedStay | None, list[MatchedStay], MatchedStay | None]:
        """The stay before it, those during it, and the one after it."""
        stays = self.stays
        start = bisect_left(stays, new.first, key=attrgetter("last"))
        end = bisect_right(stays, new.last, key=attrgetter("first"))
        return stays[start - 1] if start else None, stays[start:end], stays[end] if end < len(stays) else None


class MatchedPast:
    """One object's past, with the matches that fit into it. `taken` are those."""

    def __init__(
        self,
        stored: Iterable[Timeline],
        withdrawals: Iterable[Withdrawal],
        matches: Sequence[MatchedStay],
        settings: AnchoringSettings,
    ) -> None:
        self._settings, self._matches = settings, matches
        self._instances = [
            _Instance([*map(MatchedStay, stays_of(each.waypoints))], each, changed=False) for each in stored
        ]
        points = ([point for point in each.waypoints if each.since <= point.time <= each.until] for each in withdrawals)
        wrong = [MatchedStay(Stay(each)) for each in points if each]
        self.taken: dict[MatchedStay, None] = {}
        self._at_its_place: dict[MatchedStay, list[MatchedStay]] = {}
        waiting = [new for new in matches if not any(new.is_during(e) and _is_near(new.site, e.site) for e in wrong)]
        waiting.sort(key=lambda each: (-each.score, each.first))
        # One that is taken may be the link that an earlier one lacked. Another anchor is the last resort.
        ways = self._lengthen, self._join, self._begin
        while new := next((each for way in ways for each in waiting if way(each)), None):
            waiting.remove(new)
            self.taken[new] = None

    def _lengthen(self, new: MatchedStay) -> bool:
        return any(self._extend(each, new) for each in self._instances)

    def _join(self, new: MatchedStay) -> bool:
        return not self._is_rival(new) and any(self._insert(each, new) for each in self._instances)

    def _is_sure(self, new: MatchedStay) -> bool:
        return new.score >= self._settings.sure_strength

    def _extend(self, instance: _Instance, new: MatchedStay) -> bool:
        """Whether it is another account of one of the stays, which it may then lengthen."""
        before, during, after = instance.around(new)
        same = next((each for each in during if _is_near(each.site, new.site)), None)
        if not during:
            pairs = [(before, new, before), (new, after, after)]
            same = next((old for a, b, old in pairs if a and b and self._goes_on(a, b, new)), None)
        if same is None:
            return False
        index, stay = instance.stays.index(same), same.stay
        arrival, end = new.stay.seen[0], new.stay.seen[-1]
        if same.candidate and same_place(same.site, new.site) is not None:  # the better picture stands for both
            arrival, end = stay.seen[0].changed(time=arrival.time), stay.seen[-1].changed(time=end.time)
        earlier = instance.stays[index - 1].stay.waypoints[-1].time if index else None
        if new.first < same.first and (earlier is None or (same.candidate and earlier < new.first)):
            stay.seen.insert(0, arrival)
            instance.changed = True
        later = instance.stays[index + 1].first if same is not instance.stays[-1] else None
        is_open = (later is None and stay.gone is None) or (same.candidate and (later is None or new.last < later))
        if is_open and new.last > same.last:
            stay.seen.append(end)
            stay.gone, instance.changed = new.stay.gone, True
        return True

    def _goes_on(self, earlier: MatchedStay, later: MatchedStay, new: MatchedStay) -> bool:
        if gone := earlier.stay.gone:
            brief = (later.first - gone.time).total_seconds() < self._settings.gone_s
            return bool(brief and earlier.candidate and _is_same(earlier.site, later.site))
        unrelated = _is_same(earlier.site, later.site) is None and self._is_sure(new) and not self._is_rival(new)
        return unrelated or _is_near(earlier.site, later.site)

    def _is_rival(self, new: MatchedStay) -> bool:
        """Whether something that matches lay at its place while the object was elsewhere: a look-alike, or a twin."""
        if new not in self._at_its_place:
            self._at_its_place[new] = [each for each in self._matches if _is_same(each.site, new.site)]
        there = (new, *(each for each in self._at_its_place[new] if each not in self.taken))
        pairs = ((a, b) for a in there for instance in self._instances for b in instance.around(a)[1])
        return any(not _is_near(a.site, b.site) for a, b in pairs)

    def _insert(self, instance: _Instance, new: MatchedStay) -> bool:
        before, during, after = instance.around(new)
        if during or (instance.stored and instance.stored.anchor.maybe):
            return False
        if instance.maybe or not (self._is_sure(new) or any(_is_same(e.site, new.site) for e in instance.stays)):
            return False
        if before and not before.candidate and before.stay.waypoints[-1].time >= new.first:
            return False
        if (before and not before.has_left_before(new)) or (after and not new.has_left_before(after)):
            return False
        instance.stays.insert(instance.stays.index(after) if after else len(instance.stays), new)
        instance.changed = True
        return True

    def _begin(self, new: MatchedStay) -> bool:
        """The first anchor, one in another world, or one that may be the object at a later place."""
        if self._instances and not self._is_sure(new):
            return False
        local = [each for each in self._instances if any(not is_foreign(e.site, new.site) for e in each.stays)]
        if self._is_rival(new) or (local and new.stay.gone):
            return False
        if any(new.first - each.stays[-1].last < _ONE_LOOK for each in local):
            return False
        certain = (each for each in local if not (each.maybe or (each.stored and each.stored.anchor.maybe)))
        self._instances.append(_Instance([new], maybe=next(certain, None)))
        return True

    def documents(self, label: str) -> list[Document]:
        """All its anchors and episodes."""
        return [document for each in self._instances for document in self._timeline(each, label).documents]

    def _timeline(self, instance: _Instance, label: str) -> Timeline:
        if instance.stored and not instance.changed:
            return instance.stored
        for earlier, later in pairwise(instance.stays):
            if earlier.candidate or later.candidate:
                self._link(earlier, later)
        stays, maybe = [each.stay for each in instance.stays], instance.maybe.id if instance.maybe else None
        if instance.stored:
            timeline, maybe = instance.stored.revised(stays, merging=True), instance.stored.anchor.maybe
        else:
            strength = max(each.score for each in instance.stays)
            timeline = restored(stays, id=instance.id, label=label, strength=strength)
        assert timeline
        anchor = timeline.anchor
        for each in (each.candidate for each in self.taken if anchor.state == "present"):
            if (
                each
                and each.doubt
                and each.last_seen == anchor.last_seen
                and _is_near(each.site, instance.stays[-1].site)
            ):
                timeline = replace(timeline, anchor=anchor.changed(doubt=each.doubt))
        return Timeline(timeline.anchor.changed(maybe=maybe, episode=None)) if maybe else timeline

    def _link(self, earlier: MatchedStay, later: MatchedStay) -> None:
        """A thing that is soon seen again elsewhere was carried there, and not removed."""
        gone, same = earlier.stay.gone, _is_same(earlier.site, later.site)
        if gone and earlier.candidate:
            away_s = (later.first - gone.time).total_seconds()
            earlier.stay.gone = gone if away_s > (0 if same else self._settings.carry_s) else None
        type = "returned" if same and earlier.stay.gone else "moved"
        later.stay.seen[0] = later.stay.seen[0].changed(type=type, follows=next(iter(earlier.stay.names)))


def _in_one_view(first: Site, second: Site) -> bool:
    return first.camera == second.camera and first.framing is not None and first.framing == second.framing


def _is_same(first: Site, second: Site) -> bool | None:
    """Each agent has its own names for framings. Boxes that coincide show a camera that stood all the same."""
    same = same_place(first, second)
    return True if same is None and not first.world and overlap(first.box, second.box) > _SAME_BOX else same


def _is_near(first: Site, second: Site) -> bool:
    """As near as two accounts of one thing may be: of its two sides, or of a part and the whole."""
    if first.position and second.position:
        return bool(same_place(*(each.changed(size_m=2 * (each.size_m or 0)) for each in (first, second))))
    nested = shared_area(first.box, second.box) > _SAME_BOX * min(area(first.box), area(second.box))
    return bool(_is_same(first, second)) or (nested and _in_one_view(first, second))
