"""The thresholds of the context agent."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from activemem_schemas.fields import Probability


@dataclass(frozen=True)
class ContextSettings:
    reliable: Probability = 0.6
    """The least reliability of an anchor that counts as evidence. Less learns from mistakes too."""
    searches: PositiveInt = 4
    """Searches of a cell before an object counts as not there. Fewer outrun the anchoring of what is there."""
    coverage: Probability = 0.7
    """The share of a plane that must have been searched. More leaves absence unproved on a large one."""
    cell_m: PositiveFloat = 0.2
    """The side of the squares in which a plane counts as searched."""
    reach_m: PositiveFloat = 3.0
    """Cells further from the camera do not count as searched."""
    most_examples: PositiveInt = 50
    """For each scene; the oldest go. More remembers old habits longer."""

    smoothings: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (0.5, 4, 16, 64)
    """Imagined examples in each scene that follow an object's overall rate. Held-out ones choose; few get the first."""
    link_smoothing: PositiveFloat = 8.0
    """The same for a linked object, toward its rate in the scene. More weakens links from few examples."""
    local_smoothing: PositiveFloat = 2.0
    """The same for one sub-scene, toward the network of all. More takes longer to learn its own habits."""
    most_objects: PositiveInt = 500
    """The most informative are kept. More reaches rare names, and costs time by its square."""
    folds: Annotated[int, Field(ge=2)] = 5
    """Of the cross-validation. More chooses more surely, and takes longer."""
    fewest_for_links: PositiveInt = 30
    """Examples. With fewer, held-out ones cannot tell structures apart."""
    standard_errors: NonNegativeFloat = 2.0
    """By how much links must improve held-out examples. Fewer keeps links that are chance."""

    out_of_place_odds: PositiveFloat = 0.4
    """An object is out of place if context multiplies its odds by less. More reports the merely uncommon."""
    largest_odds_factor: Annotated[float, Field(ge=1)] = 10.0
    """The most by which context raises or lowers an object's odds."""
