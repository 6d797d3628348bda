"""The slow time scale: variations of each view, what the object is not, and where "unknown" begins."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from activemem_agents.learning.quick import Example, quick_model, study
from activemem_agents.learning.variations import vary
from activemem_agents.vision.appearance import describe
from activemem_agents.vision.crops import Image, area, full_box
from activemem_agents.vision.embedding import Embedding, Vectors
from activemem_agents.vision.geometry import Box, shared_area
from activemem_agents.vision.models import Gallery, Model
from activemem_agents.vision.search import SearchSettings, search


@dataclass(frozen=True)
class ConsolidationSettings:
    variations: int = 24
    """For an object, shared among its views. Each costs 30 ms to make, and a little at every naming."""
    most_views: int = 48
    """Beyond this many views, those that differ most stand for the rest."""
    searched_views: int = 3
    """Views whose surroundings are searched for look-alikes."""
    twin: float = 0.75
    """A look-alike this similar is not held against the object: it may be a second one of the same."""
    least_threshold: float = 0.67
    """For an object that nothing known resembles. Lower finds it in stranger light, and mistakes more for it."""
    most_threshold: float = 0.76
    """For one with look-alikes in its background. Higher rejects more of them, and more new sides of it."""
    most_for_rivals: float = 0.7
    """Taught look-alikes raise it only this far, since their votes already tell an untaught one from them."""
    clearance: float = 0.08
    """How far the threshold stays above the most similar thing that is known to be something else."""


SETTINGS = ConsolidationSettings()


def variation(embedding: Embedding, image: Image, box: Box, number: int) -> Example:
    """The same picture and number always give the same example."""
    return study(embedding, *vary(image, box, number, zlib.crc32(image[::8, ::8].tobytes())))


def variations_each(views: int, settings: ConsolidationSettings = SETTINGS) -> int:
    return min(max(settings.variations // views, 2), settings.variations // 2)


def look_alikes(
    embedding: Embedding, image: Image, box: Box, example: Example, settings: ConsolidationSettings = SETTINGS
) -> list[Vectors]:
    """Descriptors of whatever else in a view the search would take a closer look at."""
    if area(box) > 0.3 * area(full_box(image)):
        return []
    eager = SearchSettings(least_peak=0.45, proposals=8, least_score=0)
    # The outline has just learned to reject this very background, so it must not have a say.
    model = quick_model([example])
    anywhere = np.zeros_like(model.outline)
    anywhere[-1] = 1
    finds = search(embedding, Gallery({"": replace(model, outline=anywhere)}), image, eager)
    apart = [find for find in finds if shared_area(find.box, box) < 0.2 * min(area(find.box), area(box))]
    return [find.descriptor for find in apart if find.descriptor @ example.descriptor < settings.twin]


def counterexamples(embedding: Embedding, image: Image, box: Box) -> list[Vectors]:
    """Descriptors of a thing that the user says is not the object, varied as the object's own views are."""
    pictures = [(image, box), *(vary(image, box, number, 0) for number in range(6))]
    return [describe(embedding, *picture).descriptor for picture in pictures]


def consolidated_model(
    views: Sequence[Example], variations: Sequence[Example], look_alike: Sequence[Vectors], corrected: Sequence[Vectors]
) -> Model:
    """Its threshold is yet to be `calibrated` against the other objects."""
    model = quick_model([*views, *variations])
    negatives = np.array([*look_alike, *corrected], np.float32).reshape(-1, model.descriptors.shape[1])
    impostor = float((negatives[: len(look_alike)] @ model.descriptors.T).max(initial=0))
    aspects = np.quantile([view.aspect for view in views], [0, 1]).astype(np.float32)
    grey = all(view.grey for view in views)
    return replace(model, views=len(views), aspects=aspects, negatives=negatives, impostor=impostor, grey=grey)


def calibrated(model: Model, others: Sequence[Model], settings: ConsolidationSettings = SETTINGS) -> Model:
    """Puts "unknown" clear of the best that the background and the other objects' views achieve."""
    rivals = (float((other.descriptors[: other.views] @ model.descriptors.T).max()) for other in others)
    for_rivals = min(max(rivals, default=0) + settings.clearance, settings.most_for_rivals)
    wanted = max(model.impostor + settings.clearance, for_rivals)
    return replace(model, threshold=round(min(max(wanted, settings.least_threshold), settings.most_threshold), 2))
