"""Makes models from stored pictures, and remembers the work done on each, so that one more view costs little."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from activemem import InputError
from activemem.pictures import decode_image
from activemem_agents.learning.pictures import BoxedPicture, PictureWork
from activemem_agents.learning.teacher import TeacherSettings
from activemem_agents.learning.variations import VariationSettings, vary
from activemem_schemas.fields import Probability
from activemem_schemas.kinds.objects import LEAST_SIDE_PX
from activemem_vision.arrays import Image, Vectors
from activemem_vision.features.appearance import Appearance, describe
from activemem_vision.features.colours import brightened
from activemem_vision.features.crops import cut
from activemem_vision.features.networks import Networks
from activemem_vision.features.networks.proposals import Proposal, ProposalSettings
from activemem_vision.geometry import Array, Box, area, full_box, intersection, overlap, shared_area
from activemem_vision.media.pixels import greyed, is_grey
from activemem_vision.recognition.models import Model, Template, spread_out
from activemem_vision.recognition.subject import subject_box
from activemem_vision.recognition.verification import likeness

__all__ = ["BoxedPicture", "Learner", "LearningSettings"]

_CLOSE_PATCHES = 400
_MOST_STUDIED = 128
"""Views whose appearance is kept. Each takes 100 KB."""
_MOST_WAITING = 4096
"""Views whose proposals are kept from their quick model to their consolidated one. Each takes 5 KB, and saves 0.2 s."""


@dataclass(frozen=True)
class LearningSettings:
    variations: Annotated[int, Field(ge=2)] = 24
    """For an object, shared among its views. Each costs 20 ms to make, and a little at every naming."""
    most_views: PositiveInt = 48
    """Beyond this many views, those that differ most stand for the rest."""
    searched_views: NonNegativeInt = 3
    """Views whose other things become negatives."""
    neighbours: NonNegativeInt = 16
    """Those in each view that resemble the object most."""
    twin: Probability = 0.72
    """A neighbour with this likeness is not held against the object: it may be a second one of the same."""
    variation: VariationSettings = field(default_factory=VariationSettings)
    """How far a variation departs from its view, as standard deviations."""
    teacher: TeacherSettings = field(default_factory=TeacherSettings)
    """When a track adds a view by itself."""


@dataclass(frozen=True)
class _Surroundings:
    """What the proposer found in a picture of an object."""

    cues: Vectors
    others: Array
    """The boxes of the things beside it that resemble it most."""


@dataclass(frozen=True)
class ViewFeatures:
    """What one picture of an object contributes."""

    appearance: Appearance
    cues: Vectors
    grey: bool


class Learner:
    def __init__(self, networks: Networks, settings: LearningSettings | None = None) -> None:
        self.networks, self._settings = networks, settings or LearningSettings()
        self._image = PictureWork(_decode, 4)
        self._proposals = PictureWork(self._propose, 4)
        self._subject = PictureWork(self._find_subject, _MOST_WAITING)
        self._surroundings = PictureWork(self._survey, _MOST_WAITING)
        self.example = PictureWork(self._study, _MOST_STUDIED)
        self._variation = PictureWork(self._vary, 96)
        self._neighbours = PictureWork(self._describe_others, 6)

    def quick(self, views: Sequence[BoxedPicture], corrections: Sequence[BoxedPicture] = ()) -> Model:
        """Straight from the views, in one pass of each network for each."""
        examples = [self.example(view) for view in views]
        template, grey = Template.of([each.appearance for each in examples]), all(each.grey for each in examples)
        wrong = [self.example(replace(each, as_grey=grey)).appearance for each in corrections]
        cues = np.concatenate([each.cues for each in examples])
        return Model(template, cues, template.descriptors[:0], Template.of(wrong) if wrong else None, grey)

    def consolidated(self, views: Sequence[BoxedPicture], corrections: Sequence[BoxedPicture] = ()) -> Model:
        """With variations, and with what is seen beside the object. The same pictures always give the same model."""
        kept, grey = self._distinct(views), all(self.example(view).grey for view in views)
        template, wrong = self._varied(kept), [replace(each, as_grey=grey) for each in corrections]
        searched = [view for view in kept if view.by_user][: self._settings.searched_views]
        beside = [each.descriptor for view in searched for each in self._strangers(view, views, template)]
        return Model(
            template,
            np.concatenate([self.example(view).cues for view in kept]),
            np.array(beside, np.float32).reshape(-1, template.descriptors.shape[1]),
            self._varied(self._distinct(wrong)) if wrong else None,
            grey,
        )

    def _distinct(self, pictures: Sequence[BoxedPicture]) -> list[BoxedPicture]:
        """Those that differ most come first."""
        descriptors = np.stack([self.example(each).appearance.descriptor for each in pictures])
        return [pictures[index] for index in spread_out(descriptors, self._settings.most_views)]

    def _varied(self, pictures: Sequence[BoxedPicture]) -> Template:
        most = self._settings.variations
        taught = [each for each in pictures if each.by_user][: most // 2]
        counts = dict.fromkeys(taught, most // (len(taught) or 1)) | {each: 2 for each in pictures if not each.by_user}
        # Seeded by the view's rank and not by its pixels, so that a picture gives one model however it was saved.
        variations = [
            self._variation(each, number, seed)
            for seed, (each, count) in enumerate(counts.items())
            for number in range(count)
        ]
        return Template.of([self.example(each).appearance for each in pictures], variations)

    def _strangers(self, view: BoxedPicture, views: Sequence[BoxedPicture], template: Template) -> list[Appearance]:
        """The view's neighbours, without the object's twins and their parts."""
        things = self._neighbours(view)
        own = [self.example(other).appearance.box for other in views if other.data == view.data]
        own += [each.box for each in things if likeness(template, each) > self._settings.twin]
        return [each for each in things if all(_apart(each.box, box) for box in own)]

    def _open(self, picture: BoxedPicture) -> tuple[Image, Box]:
        image = self._image(picture.whole)
        height, width = image.shape[:2]
        box = intersection(picture.box or full_box(image), full_box(image))
        if min(box[2:]) < LEAST_SIDE_PX:
            raise InputError(f"less than {LEAST_SIDE_PX} pixels each way of its box lie in its {width}x{height} image")
        return image, box if picture.box else self._subject(picture)

    def _find_subject(self, picture: BoxedPicture) -> Box:
        return subject_box(self.networks.proposer, decode_image(picture.data))

    def _propose(self, picture: BoxedPicture) -> list[Proposal]:
        return self.networks.proposer.propose(self._image(picture))

    def _survey(self, picture: BoxedPicture) -> _Surroundings:
        image, box = self._open(picture)
        proposals = self._proposals(picture.whole)
        cues = self._cues(image, box, proposals)
        others = [each for each in proposals if _apart(each.box, box)]
        others.sort(key=lambda each: -float((cues @ each.embedding).max()))
        return _Surroundings(cues, np.array([each.box for each in others[: self._settings.neighbours]]))

    def _study(self, picture: BoxedPicture) -> ViewFeatures:
        image, box = self._open(picture)
        appearance = describe(self.networks.embedding, image, box)
        return ViewFeatures(appearance, self._surroundings(picture).cues, is_grey(image))

    def _cues(self, image: Image, box: Box, proposals: list[Proposal]) -> Vectors:
        """The embeddings of the proposals that fit the box. An object that gets none is looked at from closer."""
        if all(overlap(each.box, box) < 0.4 for each in proposals):
            x, y, w, h = box
            close = cut(image, (x - w, y - h, 3 * w, 3 * h), _CLOSE_PATCHES).pixels
            width, height = (side / 3 for side in full_box(close)[2:])
            proposals = self.networks.proposer.propose(close, ProposalSettings(least_log_odds=-50))
            box = width, height, width, height
        near = [each for each in proposals if overlap(each.box, box) > 0.3] or proposals
        # The box may hold a little more or less than the thing, so one cue is chosen for its fit and one as a thing.
        chosen = (max(near, key=lambda p: overlap(p.box, box) + weight * p.objectness) for weight in (0.05, 0.2))
        return np.stack([each.embedding for each in dict.fromkeys(chosen)])

    def _vary(self, picture: BoxedPicture, number: int, seed: int) -> Appearance:
        return describe(self.networks.embedding, *vary(*self._open(picture), number, seed, self._settings.variation))

    def _describe_others(self, picture: BoxedPicture) -> list[Appearance]:
        image, boxes = self._open(picture)[0], self._surroundings(picture).others.tolist()
        return [describe(self.networks.embedding, image, tuple(box)) for box in boxes]


def _decode(picture: BoxedPicture) -> Image:
    image = decode_image(picture.data)
    return brightened(greyed(image) if picture.as_grey else image)


def _apart(first: Box, second: Box) -> bool:
    return shared_area(first, second) < 0.3 * min(area(first), area(second))
