"""Finds taught objects in clutter: patches propose regions, a closer look fits boxes, and descriptors decide."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from activemem_agents.vision.appearance import describe, patch_features
from activemem_agents.vision.crops import Crop, Image, area, cut, full_box, greyed, intersection, is_grey, resized
from activemem_agents.vision.embedding import Embedding, Vectors
from activemem_agents.vision.geometry import Box, overlap, shared_area
from activemem_agents.vision.models import Gallery, Match, Model

_LEAST_SIDE_PX = 6
_MANY_PATCHES = 24


@dataclass(frozen=True)
class SearchSettings:
    patches: int = 768
    """Patches on the whole image. An object should cover two or more each way; time grows faster than this does."""
    least_peak: float = 0.62
    """The similarity of a region's best patch that earns it a closer look. Lower finds more, in more time."""
    extents: tuple[float, float] = (0.87, 0.77)
    """Shares of the peak down to which patches belong to the object: a tight guess for crowds, and a loose one."""
    proposals: int = 16
    """Closer looks in one image, which bounds both the time and the number of finds."""
    part_lead: float = 0.06
    """The similarity by which a find must beat a larger one round it, or it is taken for a part of that."""
    twin: float = 0.76
    """The similarity that both halves of an oddly shaped find need to count as two objects that touch."""
    least_score: float = 0.5


SETTINGS = SearchSettings()


@dataclass(frozen=True)
class Find:
    label: str
    score: float
    similarity: float
    box: Box
    descriptor: Vectors


@dataclass(frozen=True)
class _Region:
    crop: Crop
    mask: NDArray[np.bool_]

    @property
    def box(self) -> Box:
        return self.crop.bounds(self.mask)

    def halves(self, model: Model) -> "list[_Region]":
        """Its two sides, if it has a waist or is far longer than the object; else nothing."""
        aspect = self.box[2] / self.box[3]
        for axis, length in ((1, aspect / model.aspects[1]), (0, model.aspects[0] / aspect)):
            widths = self.mask.sum(axis=1 - axis)
            start, middle, end = np.searchsorted(widths.cumsum(), widths.sum() * np.array([0.3, 0.5, 0.7]))
            waist = start + int(widths[start : end + 1].argmin())
            pinched = widths[waist] < 0.6 * min(widths[: waist + 1].max(), widths[waist:].max())
            if end - start >= 2 and (pinched or length > 1.7):
                first = np.indices(self.mask.shape)[axis] < (waist if pinched else middle + 1)
                return [_Region(self.crop, side) for side in (self.mask & first, self.mask & ~first) if side.any()]
        return []


@dataclass(frozen=True)
class _Proposal:
    model: Model
    peak: float
    tight: _Region
    loose: _Region


def search(embedding: Embedding, gallery: Gallery, image: Image, settings: SearchSettings = SETTINGS) -> list[Find]:
    """Every taught object in the image, best first. Two of the same are two finds."""
    finds = [find for part, seen in _comparable(gallery, image) for find in _search(embedding, part, seen, settings)]
    return _distinct([find for find in finds if find.score > settings.least_score], settings)


def rank_box(embedding: Embedding, gallery: Gallery, image: Image, box: Box) -> list[Match]:
    """The likeliest labels for the thing in a box, best first."""
    ranked = (part.rank(describe(embedding, seen, box).descriptor) for part, seen in _comparable(gallery, image))
    return sorted((match for matches in ranked for match in matches), key=lambda match: -match.score)


def _comparable(gallery: Gallery, image: Image) -> Iterator[tuple[Gallery, Image]]:
    """The objects, in groups that each see the image as they were taught: in colour or in grey."""
    coloured, grey = gallery.by_colour
    if grey.models and not is_grey(image):
        yield grey, greyed(image)
        gallery = coloured
    if gallery.models:
        yield gallery, image


def _search(embedding: Embedding, gallery: Gallery, image: Image, settings: SearchSettings) -> list[Find]:
    def name(region: _Region) -> Find:
        box = intersection(region.box, full_box(image))
        seen = describe(embedding, image, box)
        best = gallery.rank(seen.descriptor)[0]
        return Find(best.label, best.score, best.similarity, seen.extent, seen.descriptor)

    finds: list[Find] = []
    pairs: list[Find] = []
    tried: list[Box] = []
    for proposal in _propose(embedding, gallery, image, settings):
        for region in _fit(embedding, proposal, image, settings):
            if any(overlap(region.box, box) > 0.8 for box in tried):
                continue
            tried.append(region.box)
            find = name(region)
            halves = [name(half) for half in region.halves(proposal.model)] if find.similarity > settings.twin else []
            least = max(settings.twin, find.similarity - 0.02)
            if len(halves) == 2 and all(half.similarity > least for half in halves):
                pairs.append(find)
                finds += halves
            else:
                finds.append(find)
    return [find for find in finds if all(overlap(find.box, pair.box) < 0.7 for pair in pairs)]


def _propose(embedding: Embedding, gallery: Gallery, image: Image, settings: SearchSettings) -> list[_Proposal]:
    crop = cut(image, full_box(image), settings.patches)
    patches = patch_features(embedding, crop)
    maps = gallery.part_maps(patches)
    # A patch speaks only for the object that it is most like, so that a crowd of look-alikes hides nothing else.
    claims = np.where(maps == maps.max(axis=0), maps, 0)
    peaks = claims.max(axis=(1, 2))
    proposals: list[_Proposal] = []
    for index in np.argsort(-peaks, kind="stable")[: settings.proposals]:
        model = gallery.models[index]
        likeness = maps[index] * (model.inside(patches) > 0)
        proposals += _regions(model, likeness, claims[index] > 0, crop, settings)
    kept: list[_Proposal] = []
    for proposal in sorted(proposals, key=lambda proposal: -proposal.peak):
        if len(kept) < settings.proposals and all(overlap(proposal.tight.box, other.tight.box) < 0.5 for other in kept):
            kept.append(proposal)
    return kept


def _regions(
    model: Model, likeness: Vectors, free: NDArray[np.bool_], crop: Crop, settings: SearchSettings
) -> Iterator[_Proposal]:
    while (peak := float(likeness.max(where=free, initial=0))) >= settings.least_peak:
        summit = np.argmax(likeness * free)
        tight, loose = (_piece(likeness >= extent * peak, summit) for extent in settings.extents)
        if free[tight].mean() > 0.5:  # or else it is the flank of a higher peak
            yield _Proposal(model, peak, _Region(crop, tight), _Region(crop, loose))
        free = free & ~tight


def _piece(mask: NDArray[np.bool_], index: np.intp) -> NDArray[np.bool_]:
    pieces = cv2.connectedComponents(mask.astype(np.uint8))[1]
    return np.asarray(pieces == pieces.flat[index])


def _fit(embedding: Embedding, proposal: _Proposal, image: Image, settings: SearchSettings) -> Iterator[_Region]:
    """Regions that may be the object, from a closer look round the proposal."""
    x, y, w, h = proposal.tight.box
    whole, model = full_box(image), proposal.model
    reach = 0.2 * (w * h) ** 0.5 + 0.035 * area(whole) ** 0.5
    crop = cut(image, intersection((x - reach, y - reach, w + 2 * reach, h + 2 * reach), whole), 144)
    patches = patch_features(embedding, crop)
    likeness = (patches @ model.parts.T).max(axis=2)
    proposed = crop.coverage(proposal.tight.box)
    peak = float(np.quantile(likeness[proposed >= 0.5 * proposed.max()], 0.9))
    if peak < settings.least_peak:
        return
    fine = (4 * crop.grid[0], 4 * crop.grid[1])
    for extent in settings.extents:
        margin = resized(np.minimum(4 * (likeness - extent * peak), model.inside(patches) - 0.2), fine)
        _, pieces = cv2.connectedComponents((margin > 0).astype(np.uint8), connectivity=4)
        masses = np.bincount(pieces.ravel(), (margin.clip(0) * resized(proposed, fine)).ravel())
        regions = [_Region(crop, pieces == piece) for piece in np.flatnonzero(masses > 0.4 * masses.max())]
        yield from (region for region in regions if min(region.box[2:]) >= _LEAST_SIDE_PX)
    # An object that is large in the image may reach beyond the closer look, and has patches enough as it is.
    yield from (region for region in (proposal.tight, proposal.loose) if region.mask.sum() >= _MANY_PATCHES)


def _distinct(finds: list[Find], settings: SearchSettings) -> list[Find]:
    """Drops a find that is a part of another, or that repeats a better one."""

    def is_part(part: Find, whole: Find) -> bool:
        larger = part.label == whole.label and area(whole.box) > 1.8 * area(part.box)
        return larger and _same_thing(part, whole) and part.similarity < whole.similarity + settings.part_lead

    kept: list[Find] = []
    for find in sorted(finds, key=lambda find: -find.score):
        if not any(is_part(find, other) for other in finds) and not any(_same_thing(find, other) for other in kept):
            kept.append(find)
    return kept


def _same_thing(a: Find, b: Find) -> bool:
    nested = shared_area(a.box, b.box) > 0.5 * min(area(a.box), area(b.box))
    return overlap(a.box, b.box) > 0.5 or (nested and a.label == b.label)
