"""Sorts a keyframe's proposals into people, whole things, and what lies within those."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from activemem_agents.candidates.crops import crop_box
from activemem_agents.candidates.settings import CandidateSettings
from activemem_vision.geometry import Box, Size, area, padded, shared_area
from activemem_vision.recognition.proposal_table import RatedProposal

_WEAKEST = 0.5
"""How far under `least_thing` a proposal can still be a thing that is known."""
_FAINT = -2.8
"""A thing under this must be plainly no person's, and is not looked for within another."""
_ARRIVED = 1.2
"""The log odds that a proposal gains by having been put down."""
_SURE_PERSON, _SURE_TABLE = -2.5, -2
_DOUBT = 0.5
"""In log odds. A proposal that is nearly as much a person as a thing counts as a person."""
_OUTSHONE = 2
_PERSON_MARGIN = 0.015
"""Of the frame's width: hair and fingertips reach out of a person's box."""
_SAME_BOX, _INSIDE, _ASTRIDE = 0.5, 0.75, 0.3
_SMALLER, _MUCH_SMALLER = 0.6, 1 / 3
_DISTINCT, _SURE = -1.8, -0.8
_UNRELATED, _UNLIKE, _UNLIKE_AN_EQUAL = 0.35, 0.55, 0.78
"""The similarities under which a thing in another's box is no part of it, as keys on a book are not: for any thing,
for a distinct one, and for one that is about as distinct as the other."""
_MANY, _UNLIKE_ITS_BAG = 5, 0.67
_LEAST_SIDE_PX = 10
_MOST = 48


@dataclass(frozen=True, eq=False)
class Selection:
    things: list[RatedProposal]
    """One box for each, likeliest first."""
    within: dict[RatedProposal, RatedProposal]
    """Those that seem to be a part of another, with that other. Only time can show that one was put there."""
    people: list[Box]
    reach: list[Box]
    """Where the box of somebody behind a table takes in the table. Of that, a crop shows only the thing's own box."""
    arrivals: set[RatedProposal]
    """The things that have been put down lately."""


def select(
    proposals: Sequence[RatedProposal], size: Size, settings: CandidateSettings, arrived: Container[RatedProposal] = ()
) -> Selection:
    largest = settings.largest_crop * size[0] * size[1]
    people = [each for each in proposals if _is_person(each, proposals, size, settings)]
    tables = [each.box for each in proposals if each.table > max(_SURE_TABLE, each.person)]
    close = (each for each in people if not _is_scene(each, people, tables, size))
    parts = [_split(padded(each.box, _PERSON_MARGIN * size[0]), tables) for each in close]
    bodies, reach = [body for body, _ in parts], [before for _, before in parts if before]
    possible = [
        each
        for each in proposals
        if each.thing > max(settings.least_thing - _WEAKEST, each.fixture, each.person)
        and (each.thing > _FAINT or _is_nobodys(each))
        and each not in people
        and min(each.box[2:]) >= _LEAST_SIDE_PX
        and not (_may_be_worn(each) and any(shared_area(each.box, before) for before in reach))
    ]
    raised = {e: replace(e, thing=e.thing + _ARRIVED) for e in possible if e in arrived and _is_nobodys(e)}
    arrivals = set(raised.values())
    kept: list[RatedProposal] = []
    within: dict[RatedProposal, RatedProposal] = {}
    for each in sorted((raised.get(each, each) for each in possible), key=lambda each: -each.thing):
        if len(kept) == _MOST:
            break
        near = (other for other in kept if coincide(each.box, other.box) or _is_stray(each, other))
        rivals = [other for other in near if not _is_apart(each, other) and not _was_added(each, other, arrivals)]
        inner = each.thing > _FAINT and all(_is_much_smaller(each, other) for other in rivals)
        if inner or not rivals:
            kept.append(each)
            if rivals:
                within[each] = rivals[0]
    things = [each for each in kept if area(crop_box(each.box, size)) <= largest]
    return Selection(things, _without_contents(within), bodies, reach, arrivals)


def is_distinct(proposal: RatedProposal) -> bool:
    return proposal.thing > _DISTINCT and _is_nobodys(proposal)


def lies_in(inner: Box, outer: Box) -> bool:
    return shared_area(inner, outer) > _INSIDE * area(inner)


def coincide(first: Box, second: Box) -> bool:
    """Whether they may be two boxes for one thing."""
    shared, areas = shared_area(first, second), (area(first), area(second))
    return shared > min(_SAME_BOX * (sum(areas) - shared), _INSIDE * min(areas))


def _is_scene(person: RatedProposal, people: Sequence[RatedProposal], tables: Sequence[Box], size: Size) -> bool:
    """Whether it is a doubtful box round a table and somebody at it, who has a surer box of their own."""
    box = person.box
    return (
        person.person < _SURE_TABLE
        and area(box) > size[0] * size[1] / 2
        and any(shared_area(box, table) > area(box) / 2 for table in tables)
        and any(each.person > person.person + 2 * _DOUBT and lies_in(each.box, box) for each in people)
    )


def _split(person: Box, tables: Sequence[Box]) -> tuple[Box, Box | None]:
    """Whoever is behind a table reaches onto it with hands and arms, which have boxes of their own."""
    x, y, width, height = person
    for left, top, across, down in tables:
        behind = y + height / 2 < top < y + height < top + down / 2
        if behind and left < x + width / 4 and x + 3 * width / 4 < left + across:
            edge = top + _PERSON_MARGIN * across
            return (x, y, width, edge - y), (x, edge, width, max(y + height - edge, 0))
    return person, None


def _may_be_worn(proposal: RatedProposal) -> bool:
    return proposal.thing < _SURE_PERSON or not _is_nobodys(proposal)


def _is_nobodys(proposal: RatedProposal) -> bool:
    return proposal.thing > max(proposal.clothing + _DOUBT, proposal.person + 2 * _DOUBT)


def _is_person(
    proposal: RatedProposal, others: Sequence[RatedProposal], size: Size, settings: CandidateSettings
) -> bool:
    # A box round a whole scene is a little of everything.
    doubt = _DOUBT if area(proposal.box) < size[0] * size[1] / 2 else 0
    at_edge = shared_area(padded(proposal.box, 2), (0, 0, *size)) < area(padded(proposal.box, 2)) - 1
    if at_edge and proposal.clothing > max(_SURE_PERSON, proposal.thing - doubt):
        return True  # who wears it may be out of the frame
    if proposal.person <= max(settings.least_person, proposal.thing - doubt):
        return False
    # A doubtful face or finger within a far surer thing is a toy's, or a pattern.
    surer = (each for each in others if each.thing > max(proposal.person, each.person) + _OUTSHONE)
    return proposal.person > _SURE_PERSON or not any(lies_in(proposal.box, each.box) for each in surer)


def _is_much_smaller(first: RatedProposal, second: RatedProposal) -> bool:
    return area(first.box) < _MUCH_SMALLER * area(second.box)


def _likeness(first: RatedProposal, second: RatedProposal) -> float:
    return float(first.descriptors.embedding @ second.descriptors.embedding)


def _is_stray(weaker: RatedProposal, stronger: RatedProposal) -> bool:
    """Whether it is a sloppy box on the other's edge. A small or blurred picture gives several for one thing."""
    shared = shared_area(weaker.box, stronger.box) / min(area(weaker.box), area(stronger.box))
    return weaker.thing < _DISTINCT and shared > _ASTRIDE and _likeness(weaker, stronger) > _UNLIKE_AN_EQUAL


def _is_apart(weaker: RatedProposal, stronger: RatedProposal) -> bool:
    """Whether one lies on the other, and is neither its part nor a group that has it in it."""
    in_group = weaker.thing > max(_SURE, stronger.thing - _DOUBT) and area(weaker.box) < _SMALLER * area(stronger.box)
    inner = in_group or _is_much_smaller(weaker, stronger)
    if inner and weaker.thing > max(stronger.thing - _DOUBT, _DISTINCT - _DOUBT):
        most = _UNLIKE_AN_EQUAL
    else:
        most = _UNLIKE if weaker.thing > _DISTINCT else _UNRELATED
    return (inner or _is_much_smaller(stronger, weaker)) and _likeness(weaker, stronger) < most


def _was_added(first: RatedProposal, second: RatedProposal, arrivals: Container[RatedProposal]) -> bool:
    """Whether the much smaller one has arrived on the other, and so is no part of it."""
    small, large = sorted((first, second), key=lambda each: area(each.box))
    return small in arrivals and large not in arrivals and _is_much_smaller(small, large)


def _without_contents(within: dict[RatedProposal, RatedProposal]) -> dict[RatedProposal, RatedProposal]:
    """What has many unlike things in it is a bag, a box or a heap of them."""
    unlike = {each for each, host in within.items() if _likeness(each, host) < _UNLIKE_ITS_BAG}
    counts = Counter(within[each] for each in unlike)
    return {each: host for each, host in within.items() if each not in unlike or counts[host] < _MANY}
