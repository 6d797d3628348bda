"""Sorts a keyframe's proposals into people, whole things, and the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

from activemem_agents.candidates.settings import CandidateSettings
from activemem_vision.geometry import Box, Size, area, intersection, overlap, padded, shared_area
from activemem_vision.recognition.proposal_table import RatedProposal

_MARGIN = 0.15
"""Of a crop, on each side, as a share of the thing's size. Teaching needs some of the surroundings."""
_WEAKEST = 0.8
"""How far under `least_thing` a proposal can still be a thing that is known."""
_SURE_PERSON = -2.5
_DOUBT = 0.5
"""In log odds. A proposal that is nearly as much a person as a thing counts as a person."""
_OUTSHONE = 2
_PERSON_MARGIN = 0.1
"""Of its shorter side: hair and fingertips reach out of a person's box."""
_SAME_BOX = 0.5
_INSIDE = 0.75
_ON_ITS_OWN = -1.8
"""The log odds from which a thing within another's box may lie on it, as keys on a book, and be no part of it."""
_LEAST_SIDE_PX = 10
_MOST = 48


@dataclass(frozen=True, eq=False)
class Selection:
    things: list[RatedProposal]
    """One box for each, likeliest first."""
    private: list[Box]
    """What no crop may show."""


def select(proposals: Sequence[RatedProposal], size: Size, settings: CandidateSettings) -> Selection:
    people = [each for each in proposals if _is_person(each, proposals, settings)]
    largest = settings.largest_crop * size[0] * size[1]
    possible = [
        each
        for each in sorted(proposals, key=lambda each: -each.thing)
        if each.thing > max(settings.least_thing - _WEAKEST, each.fixture)
        and each not in people
        and min(each.box[2:]) >= _LEAST_SIDE_PX
    ]
    wholes: list[RatedProposal] = []
    for each in possible:
        if len(wholes) < _MOST and not any(_belongs_to(each, stronger) for stronger in wholes):
            wholes.append(each)
    things = [each for each in wholes if area(crop_box(each.box, size)) <= largest]
    return Selection(things, [padded(each.box, _PERSON_MARGIN * min(each.box[2:])) for each in people])


def crop_box(box: Box, size: Size) -> Box:
    """In whole pixels."""
    x, y, width, height = box
    left, top = round(x - _MARGIN * width), round(y - _MARGIN * height)
    right, bottom = round(x + (1 + _MARGIN) * width), round(y + (1 + _MARGIN) * height)
    return intersection((left, top, right - left, bottom - top), (0, 0, *size))


def lies_in(inner: Box, outer: Box) -> bool:
    return shared_area(inner, outer) > _INSIDE * area(inner)


def coincide(first: Box, second: Box) -> bool:
    """Whether they may be two boxes for one thing."""
    return overlap(first, second) > _SAME_BOX or lies_in(first, second) or lies_in(second, first)


def _is_person(proposal: RatedProposal, others: Sequence[RatedProposal], settings: CandidateSettings) -> bool:
    if proposal.person <= max(settings.least_person, proposal.thing - _DOUBT):
        return False
    # A doubtful face or finger within a far surer thing is a toy's, or a pattern.
    surer = (each for each in others if each.thing > max(proposal.person, each.person) + _OUTSHONE)
    return proposal.person > _SURE_PERSON or not any(lies_in(proposal.box, each.box) for each in surer)


def _belongs_to(weaker: RatedProposal, stronger: RatedProposal) -> bool:
    """Whether it is another box on the same thing, a part of it, or a group that has it in it."""
    if overlap(weaker.box, stronger.box) > _SAME_BOX:
        return True
    small, large = sorted((area(weaker.box), area(stronger.box)))
    on_its_own = weaker.thing > _ON_ITS_OWN and small < large / 3
    return coincide(weaker.box, stronger.box) and not on_its_own
