"""The search agent's thresholds."""

from dataclasses import dataclass

from pydantic import NonNegativeInt, PositiveInt

from activemem_schemas.fields import Probability


@dataclass(frozen=True)
class SearchSettings:
    least_for_words: Probability = 0.3
    """The score of a result. Lower finds more things, and answers more often for what is not there."""
    least_for_pictures: Probability = 0.5
    """The same, for an example picture. Lower finds a thing from stranger sides, and its look-alikes too."""
    verified: PositiveInt = 16
    """The crops that are compared with an example picture in detail. Each takes about 30 ms."""
    same_thing: Probability = 0.8
    """The similarity from which results that were seen one after the other are one thing, so the latest goes first."""
    views: NonNegativeInt = 3
    """Of each taught object, by which it is found by its look. Each takes 0.1 s at the first search."""
