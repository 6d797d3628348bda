"""Finds taught objects in clutter: proposals, a short list of them, then a name for each that is verified."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from activemem_agents.vision.appearance import describe
from activemem_agents.vision.colours import brightened
from activemem_agents.vision.crops import Image, area, greyed, is_grey
from activemem_agents.vision.gallery import Gallery, Match
from activemem_agents.vision.geometry import Box, crop, overlap, shared_area
from activemem_agents.vision.networks import Networks
from activemem_agents.vision.networks.embedding import Embedding
from activemem_agents.vision.networks.graphs import Vectors
from activemem_agents.vision.networks.proposals import Proposal

_THUMBNAIL_STEP_PX = 8
_CLEARLY_WORSE_FIT = 2
_USUAL_ALIGNMENT = 0.6


@dataclass(frozen=True)
class SearchSettings:
    looks: int = 24
    """Closer looks at one picture, which bounds the number of finds."""
    looks_at_once: int = 7
    """Those in one keyframe, which bounds its time. A scene that stays as it is gets the rest in the next ones."""
    least_resemblance: float = 0.45
    """Of a proposal to some object, for a closer look. Lower finds stranger views, in more time."""
    objectness_weight: float = 0.06
    """What log odds of being an object count beside resemblance. More prefers whole things to their parts."""
    repeat_cost: float = 0.02
    """Lowers further proposals for one label, so that an object with many look-alikes does not take every look."""
    least_score: float = 0.5
    still_levels: int = 10
    """The largest change of any cell of a thumbnail, in grey levels, under which a place is not looked at again."""


SETTINGS = SearchSettings()


@dataclass(frozen=True)
class Find:
    label: str
    score: float
    box: Box


@dataclass(frozen=True, eq=False)
class Look:
    """A closer look at one proposal."""

    proposal: Proposal
    best: Match

    @property
    def fit(self) -> float:
        """Chooses among nested boxes of one object: the whole is larger and more like an object than its parts."""
        comparison, box = self.best.comparison, self.proposal.box
        aligned = comparison.alignment.overlap if comparison.alignment.inliers > 1 else _USUAL_ALIGNMENT
        likeness = 6 * comparison.covered + 4 * aligned + 2 * self.best.known
        return likeness + 0.8 * self.proposal.objectness + 2 * math.log(area(box))


class Search:
    """Of one camera's pictures in turn. It looks again only where something has changed."""

    def __init__(self, networks: Networks, gallery: Gallery, settings: SearchSettings = SETTINGS) -> None:
        self.gallery, self._networks, self._settings = gallery, networks, settings
        self.proposals: list[Proposal] = []
        """Those of the last picture."""
        self._passes: dict[Gallery, _Pass] = {}

    def see(self, image: Image) -> list[Find]:
        """Every taught object in the image, best first. Two of the same are two finds."""
        looks: list[Look] = []
        for part, seen in _comparable(self.gallery, image):
            each = self._passes.setdefault(part, _Pass(self._networks, part, self._settings))
            looks += each.see(seen)
            self.proposals = each.proposals
        return finds_among(looks, self._settings)


class _Pass:
    """The search for those objects that see the picture in one way: in colour, or in grey."""

    def __init__(self, networks: Networks, gallery: Gallery, settings: SearchSettings) -> None:
        self._networks, self._gallery, self._settings = networks, gallery, settings
        self.proposals: list[Proposal] = []
        self._proposed_in: tuple[tuple[int, ...], Image] | None = None
        self._looks: list[tuple[Look, Image]] = []
        """Each with the thumbnail of the picture that it was taken in."""

    def see(self, image: Image) -> list[Look]:
        budget = self._settings.looks_at_once
        size = [max(round(side / _THUMBNAIL_STEP_PX), 1) for side in image.shape[1::-1]]
        thumbnail, lit = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8), brightened(image)
        if self._proposed_in is None or self._proposed_in[0] != image.shape:
            self._proposed_in, self._looks = None, []
        if self._proposed_in is None or not self._same(self._proposed_in[1], thumbnail):
            self.proposals, self._proposed_in = self._networks.proposer.propose(lit), (image.shape, thumbnail)
        listed = short_list(self.proposals, self._gallery, self._settings)
        self._looks = [pair for pair in self._looks if self._holds(*pair, thumbnail, listed)]
        for proposal, label in listed:
            if budget and not any(self._answers(look, proposal, label) for look, _ in self._looks):
                best = self._gallery.rank(describe(self._networks.embedding, lit, proposal.box))[0]
                self._looks.append((Look(proposal, best), thumbnail))
                budget -= 1
        return [look for look, _ in self._looks]

    def _same(self, then: Image, now: Image) -> bool:
        return int(np.max(cv2.absdiff(then, now), initial=0)) <= self._settings.still_levels

    def _holds(self, look: Look, then: Image, now: Image, listed: Sequence[tuple[Proposal, str]]) -> bool:
        """Whether its pixels are as they were, and it is still of use."""
        box = look.proposal.box
        wanted = look.best.known > self._settings.least_score or any(overlap(box, p.box) > 0.7 for p, _ in listed)
        x, y, w, h = (side / _THUMBNAIL_STEP_PX for side in box)
        return wanted and self._same(*(crop(each, (x - 1, y - 1, w + 2, h + 2)) for each in (then, now)))

    def _answers(self, look: Look, proposal: Proposal, label: str) -> bool:
        """Whether a proposal is one that was looked at, or a lesser part of an object that was found."""
        box, found = proposal.box, look.proposal
        inside = shared_area(box, found.box) > 0.9 * area(box) and proposal.objectness < found.objectness - 1
        return overlap(box, found.box) > 0.8 or (inside and look.best.label == label and look.best.known > 0.9)


def short_list(
    proposals: Sequence[Proposal], gallery: Gallery, settings: SearchSettings = SETTINGS
) -> list[tuple[Proposal, str]]:
    """The proposals that deserve a closer look, best first, with the object that each resembles."""
    if not proposals:
        return []
    resemblances = gallery.resemblances(np.stack([each.embedding for each in proposals]))
    labels, best = resemblances.argmax(axis=1), resemblances.max(axis=1)
    promise: Vectors = best + settings.objectness_weight * np.array([each.objectness for each in proposals])
    earlier = Counter[int]()
    for index in np.argsort(-promise, kind="stable"):
        promise[index] -= settings.repeat_cost * math.log1p(earlier[labels[index]])
        earlier[labels[index]] += 1
    order = (index for index in np.argsort(-promise, kind="stable") if best[index] >= settings.least_resemblance)
    return [(proposals[index], gallery.labels[labels[index]]) for index in order][: settings.looks]


def finds_among(looks: Sequence[Look], settings: SearchSettings = SETTINGS) -> list[Find]:
    """One for each thing, best first."""
    kept: list[Look] = []
    for look in sorted((look for look in looks if look.best.known > settings.least_score), key=lambda look: -look.fit):
        if not any(_same_thing(look, other) for other in kept):
            kept.append(look)
    finds = (Find(look.best.label, look.best.score, look.proposal.box) for look in kept)
    return sorted(finds, key=lambda find: -find.score)


def _same_thing(look: Look, kept: Look) -> bool:
    """A box that takes in some of an object borrows its looks. A twin that touches it is about as sure."""
    a, b = look.proposal.box, kept.proposal.box
    shared, weaker = (
        shared_area(a, b) / min(area(a), area(b)),
        look.best.known < 0.98 and look.fit < kept.fit - _CLEARLY_WORSE_FIT,
    )
    return overlap(a, b) > 0.6 or (look.best.label == kept.best.label and shared > (0.2 if weaker else 0.4))


def search(networks: Networks, gallery: Gallery, image: Image) -> list[Find]:
    """What a camera that stayed on this picture would come to find."""
    return Search(networks, gallery, SearchSettings(looks_at_once=SETTINGS.looks)).see(image)


def rank_box(embedding: Embedding, gallery: Gallery, image: Image, box: Box) -> list[Match]:
    """The likeliest labels for the thing in a box, best first."""
    ranked = (part.rank(describe(embedding, brightened(seen), box)) for part, seen in _comparable(gallery, image))
    return sorted((match for matches in ranked for match in matches), key=lambda match: (-match.known, -match.score))


def _comparable(gallery: Gallery, image: Image) -> Iterator[tuple[Gallery, Image]]:
    """The objects, in groups that each see the image as they were taught: in colour or in grey."""
    coloured, grey = gallery.by_colour
    if grey.models and not is_grey(image):
        yield grey, greyed(image)
        gallery = coloured
    if gallery.models:
        yield gallery, image
