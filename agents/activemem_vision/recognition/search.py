"""Finds taught objects in clutter: proposals, a short list of them, then a name for each that is verified."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from activemem_schemas.fields import Probability
from activemem_vision.arrays import Image, Vectors
from activemem_vision.features.appearance import describe
from activemem_vision.features.colours import brightened
from activemem_vision.features.networks import Networks
from activemem_vision.features.networks.embedding import Embedding
from activemem_vision.features.networks.proposals import Proposal, ProposalSettings
from activemem_vision.geometry import Box, area, crop, overlap, padded, shared_area
from activemem_vision.media.pixels import greyed, is_grey, resized
from activemem_vision.recognition.detections import Detection, DetectionSettings, ScoredProposal, detections_among
from activemem_vision.recognition.gallery import Gallery, LabelMatch

_THUMBNAIL_STEP_PX = 8


@dataclass(frozen=True)
class SearchSettings:
    most_verified: PositiveInt = 24
    """Proposals that are verified in one picture, which bounds the number of detections."""
    verified_at_once: PositiveInt = 7
    """Those in one keyframe, which bounds its time. A scene that stays as it is gets the rest in the next ones."""
    least_promise: float = 0.18
    """Resemblance to some object and weighted objectness, to be verified. Lower finds stranger views, slower."""
    promising: Probability = 0.6
    """The resemblance from which an unverified object comes first next time, and does not count as missed."""
    objectness_weight: NonNegativeFloat = 0.06
    """What log odds of being an object count beside resemblance. More prefers whole things to their parts."""
    repeat_cost: NonNegativeFloat = 0.02
    """Lowers further proposals for one label, so that an object with many look-alikes does not fill the short list."""
    still_levels: NonNegativeInt = 10
    """The largest change of any cell of a thumbnail, in grey levels, under which a place is not looked at again."""
    faint_levels: NonNegativeInt = 6
    """The same for the mean of 4x4 cells, to propose anew. More misses white paper on a white table."""
    still_pictures: NonNegativeInt = 80
    """After so many it looks again all the same, for what is fainter still. Fewer cost CPU in a still scene."""
    hurried_levels: NonNegativeInt = 25
    """Both limits, in a hurry. More passes over shadows, and delays what stands out little until there is time."""
    hurried_verified: PositiveInt = 4
    """`verified_at_once`, in a hurry."""
    proposals: ProposalSettings = field(default_factory=ProposalSettings)
    """Of the boxes that could be objects."""
    detections: DetectionSettings = field(default_factory=DetectionSettings)
    """Of what is reported."""

    def hurried(self) -> "SearchSettings":
        levels, verified = self.hurried_levels, min(self.hurried_verified, self.verified_at_once)
        return replace(self, still_levels=levels, faint_levels=levels, verified_at_once=verified)


class Shortlisted(NamedTuple):
    """A proposal, and the object that it resembles most."""

    proposal: Proposal
    label: str
    resemblance: float


class Search:
    """Of one camera's pictures in turn. It looks again only where something has changed."""

    def __init__(self, networks: Networks, gallery: Gallery, settings: SearchSettings | None = None) -> None:
        self.gallery, self.networks, self._settings = gallery, networks, settings or SearchSettings()
        self.proposals: list[Proposal] = []
        """Those of the last picture."""
        self.sought = gallery.labels
        """The labels that it was searched for: all, unless there were more likely places than could be verified."""
        self._searches: dict[Gallery, _GallerySearch] = {}
        self._last: list[_GallerySearch] = []
        self._detections: list[Detection] = []

    def see(self, image: Image, *, hurry: bool = False) -> list[Detection]:
        """Every taught object in the image, best first. Two of the same are two detections.

        What a `hurry` leaves out is made up for by the next search that has none.
        """
        verified: list[ScoredProposal] = []
        put_off: set[str] = set()
        self._last = []
        for part, seen in [*comparable(self.gallery, image)] or [(self.gallery, image)]:
            each = self._searches.setdefault(part, _GallerySearch(self.networks, part, self._settings))
            verified += each.see(seen, hurry=hurry)
            self.proposals, put_off = each.proposals, put_off | each.put_off
            self._last.append(each)
        self.sought = [label for label in self.gallery.labels if label not in put_off]
        self._detections = detections_among(verified, self._settings.detections)
        return self._detections

    @property
    def is_finished(self) -> bool:
        """Whether nothing in the last picture is left to verify."""
        return all(each.is_finished for each in self._last)

    def repeat(self) -> list[Detection] | None:
        """In place of `see`, for a picture that is known to show the same as the last. None if it must be seen."""
        if not (self._last and self.is_finished) or any(each.is_outdated for each in self._last):
            return None
        for each in self._last:
            each.number += 1
        return self._detections


@dataclass(frozen=True)
class _Thumbnail:
    """Of the picture that a piece of work was done in, and that picture's number."""

    number: int
    shape: tuple[int, ...]
    pixels: Image

    def is_like(self, then: "_Thumbnail", settings: SearchSettings, box: Box | None = None) -> bool:
        if self.shape != then.shape or self.number - then.number > settings.still_pictures:
            return False
        difference = cv2.absdiff(self.pixels, then.pixels)
        if box:
            x, y, w, h = (side / _THUMBNAIL_STEP_PX for side in box)
            difference = crop(difference, padded((x, y, w, h), 1))
        else:
            signed = self.pixels.astype(np.float32) - then.pixels
            if np.abs(cv2.blur(signed - signed.mean(axis=(0, 1)), (4, 4)).mean(axis=2)).max() > settings.faint_levels:
                return False
        return int(np.max(difference, initial=0)) <= settings.still_levels


class _GallerySearch:
    """The search for those objects that see the picture in one way: in colour, or in grey."""

    def __init__(self, networks: Networks, gallery: Gallery, settings: SearchSettings) -> None:
        self._networks, self._gallery, self._settings = networks, gallery, settings
        self.proposals: list[Proposal] = []
        self.put_off: set[str] = set()
        self.is_finished = False
        self.number = 0
        """That of the next picture."""
        self._proposed_in: _Thumbnail | None = None
        self._verified: dict[ScoredProposal, _Thumbnail] = {}

    def see(self, image: Image, *, hurry: bool) -> list[ScoredProposal]:
        settings, lit = self._settings.hurried() if hurry else self._settings, brightened(image)
        size = [max(round(side / _THUMBNAIL_STEP_PX), 1) for side in image.shape[1::-1]]
        now = _Thumbnail(self.number, image.shape, resized(lit, size))
        self.number += 1
        if self._proposed_in is None or not now.is_like(self._proposed_in, settings):
            self.proposals, self._proposed_in = self._networks.proposer.propose(lit, settings.proposals), now
        listed = short_list(self.proposals, self._gallery, settings)
        self._verified = {
            scored: then
            for scored, then in self._verified.items()
            if self._is_wanted(scored, listed) and now.is_like(then, settings, scored.proposal.box)
        }
        firsts = [each for n, each in enumerate(listed) if all(other.label != each.label for other in listed[:n])]
        overdue = [each for each in firsts if each.label in self.put_off][: math.ceil(settings.verified_at_once / 2)]
        waiting = (each for each in sorted(listed, key=lambda each: each not in overdue) if self._is_open(each))
        for each in itertools.islice(waiting, settings.verified_at_once):
            query = describe(self._networks.embedding, lit, each.proposal.box)
            self._verified[ScoredProposal(each.proposal, self._gallery.rank(query))] = now
        self.put_off = {each.label for each in firsts if each.resemblance > settings.promising and self._is_open(each)}
        self.is_finished = not (hurry or any(map(self._is_open, listed)))
        return list(self._verified)

    @property
    def is_outdated(self) -> bool:
        return not self._proposed_in or self.number - self._proposed_in.number > self._settings.still_pictures

    def _is_wanted(self, scored: ScoredProposal, listed: Sequence[Shortlisted]) -> bool:
        found = scored.best.known > self._settings.detections.least_support
        return found or any(overlap(scored.proposal.box, each.proposal.box) > 0.7 for each in listed)

    def _is_open(self, listed: Shortlisted) -> bool:
        return not any(self._answers(scored, listed.proposal, listed.label) for scored in self._verified)

    def _answers(self, scored: ScoredProposal, proposal: Proposal, label: str) -> bool:
        """Whether a proposal is one that was verified, or a lesser part of an object that was found."""
        box, found = proposal.box, scored.proposal
        inside = shared_area(box, found.box) > 0.9 * area(box) and proposal.objectness < found.objectness - 1
        return overlap(box, found.box) > 0.8 or (inside and scored.best.label == label and scored.best.known > 0.9)


def short_list(proposals: Sequence[Proposal], gallery: Gallery, settings: SearchSettings) -> list[Shortlisted]:
    """The proposals that deserve to be verified, best first."""
    if not proposals or not gallery.models:
        return []
    resemblances = gallery.resemblances(np.stack([each.embedding for each in proposals]))
    labels, best = resemblances.argmax(axis=1), resemblances.max(axis=1)
    promise: Vectors = best + settings.objectness_weight * np.array([each.objectness for each in proposals])
    worthy, earlier = promise >= settings.least_promise, Counter[int]()
    for index in np.argsort(-promise, kind="stable"):
        promise[index] -= settings.repeat_cost * math.log1p(earlier[labels[index]])
        earlier[labels[index]] += 1
    order = [index for index in np.argsort(-promise, kind="stable") if worthy[index]][: settings.most_verified]
    return [Shortlisted(proposals[i], gallery.labels[labels[i]], float(best[i])) for i in order]


def search(
    networks: Networks, gallery: Gallery, image: Image, settings: SearchSettings | None = None
) -> list[Detection]:
    """What a camera that stayed on this picture would come to find."""
    settings = settings or SearchSettings()
    return Search(networks, gallery, replace(settings, verified_at_once=settings.most_verified)).see(image)


def rank_box(embedding: Embedding, gallery: Gallery, image: Image, box: Box) -> list[LabelMatch]:
    """The likeliest labels for the thing in a box, best first."""
    ranked = (part.rank(describe(embedding, brightened(seen), box)) for part, seen in comparable(gallery, image))
    return sorted((match for matches in ranked for match in matches), key=lambda match: (-match.known, -match.score))


def comparable(gallery: Gallery, image: Image) -> Iterator[tuple[Gallery, Image]]:
    """The objects, in groups that each see the image as they were taught: in colour or in grey."""
    coloured, grey = gallery.by_colour
    if grey.models and not is_grey(image):
        yield grey, greyed(image)
        gallery = coloured
    if gallery.models:
        yield gallery, image
