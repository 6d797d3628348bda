"""Makes models from stored pictures, and remembers the work done on each, so that one more view costs little."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from activemem import InputError
from activemem.pictures import decode_image
from activemem_agents.learning import consolidation
from activemem_agents.learning.quick import Example, quick_model, spread_out, study
from activemem_agents.vision.crops import Image, full_box, greyed, intersection
from activemem_agents.vision.embedding import Embedding, Vectors
from activemem_agents.vision.geometry import Box
from activemem_agents.vision.models import Model
from activemem_agents.vision.subject import subject_box

LEAST_SIDE_PX = 8


@dataclass(frozen=True)
class Picture:
    """An encoded image, and where the object is in it."""

    data: bytes
    box: Box | None = None
    by_user: bool = True
    as_grey: bool = False
    """Its colour is ignored, as it will be in a search for an object that was taught in grey."""


class Learner:
    def __init__(self, embedding: Embedding) -> None:
        self.embedding = embedding
        self._open = lru_cache(4)(self._decode)
        self.example = lru_cache(128)(self._example)
        self._variation = lru_cache(160)(self._vary)
        self._look_alikes = lru_cache(64)(self._search)
        self._counterexamples = lru_cache(64)(self._oppose)

    def quick(self, views: Sequence[Picture], corrections: Sequence[Picture] = ()) -> Model:
        model = quick_model([self.example(view) for view in views])
        wrong = (self.example(replace(each, as_grey=model.grey)).descriptor for each in corrections)
        return replace(model, negatives=np.vstack([model.negatives, *wrong]))

    def consolidated(self, views: Sequence[Picture], corrections: Sequence[Picture] = ()) -> Model:
        """The same pictures always give the same model."""
        settings = consolidation.SETTINGS
        examples = [self.example(view) for view in views]
        distinct = spread_out(np.stack([example.descriptor for example in examples]), settings.most_views)
        taught = [views[index] for index in distinct if views[index].by_user][: settings.variations // 2]
        tracked = [view for view in views if not view.by_user]
        counts = dict.fromkeys(taught, consolidation.variations_each(len(taught) or 1)) | dict.fromkeys(tracked, 2)
        grey = all(example.grey for example in examples)
        return consolidation.consolidated_model(
            [examples[index] for index in sorted(distinct)],
            [self._variation(view, number) for view, count in counts.items() for number in range(count)],
            [found for view in taught[: settings.searched_views] for found in self._look_alikes(view)],
            [found for each in corrections for found in self._counterexamples(replace(each, as_grey=grey))],
        )

    def _decode(self, picture: Picture) -> tuple[Image, Box]:
        image = decode_image(picture.data)
        height, width = image.shape[:2]
        box = intersection(picture.box or full_box(image), full_box(image))
        if min(box[2:]) < LEAST_SIDE_PX:
            raise InputError(f"less than {LEAST_SIDE_PX} pixels each way of its box lie in its {width}x{height} image")
        box = box if picture.box else subject_box(self.embedding, image)
        return greyed(image) if picture.as_grey else image, box

    def _example(self, picture: Picture) -> Example:
        return study(self.embedding, *self._open(picture))

    def _vary(self, picture: Picture, number: int) -> Example:
        return consolidation.variation(self.embedding, *self._open(picture), number)

    def _search(self, picture: Picture) -> list[Vectors]:
        return consolidation.look_alikes(self.embedding, *self._open(picture), self.example(picture))

    def _oppose(self, picture: Picture) -> list[Vectors]:
        return consolidation.counterexamples(self.embedding, *self._open(picture))
