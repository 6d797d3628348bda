"""The tracker's thresholds."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from activemem_schemas.fields import Probability


@dataclass(frozen=True)
class TrackerSettings:
    """Strengths are the filter's peak as a share of its usual height on this object."""

    cells: Annotated[int, Field(ge=8)] = 40
    """Feature cells along the search window. More place the box more finely, at quadratic cost."""
    context: Annotated[float, Field(gt=1)] = 4.0
    """The window's side, in object sizes. More follows faster motion, and leaves fewer cells on the object."""
    learn_every: PositiveInt = 3
    """Frames between updates. Fewer cost more, and over-fit to the last moment."""
    learning_rate: Probability = 0.04
    """The weight of one update. More adapts sooner, and forgets sooner."""
    prior_share: Probability = 0.1
    """The weight that the first view keeps for ever. More resists drift, and real change too."""
    shape_prior_share: Probability = 0.3
    """The same for scale, aspect and turn, whose errors would otherwise add up."""
    prior_floor: Probability = 0.2
    """The first view's filter must give this share of its first answer for a full update; at half of it, none."""
    prior_floor_recoloured: Probability = 0.55
    """The same once the colours, too, are unlike the first view's."""
    doubted_frames: PositiveInt = 15
    """How long the first view may disown the object before it counts as hidden. Fewer drop a thing that turns round."""
    colour_weight: Probability = 0.3
    """Of colour against shape in placing the box. More suits things that bend, and strays to like colours."""
    hidden_below: Probability = 0.35
    """Strength under which the object counts as hidden. More gives up on objects that turn quickly."""
    learn_above: Probability = 0.5
    """Strength needed for a update. Less learns occluders."""
    found_above: Probability = 0.6
    """Strength needed to take the object up again somewhere else. Less jumps to look-alikes."""
    inferred_frames: NonNegativeInt = 90
    """How long supporters may stand in for the object before it counts as lost."""
    skipped_frames: NonNegativeInt = 0
    """How many frames in a row an unchanged object may be skipped. More is cheaper, and a little coarser."""
    search_every: PositiveInt | None = 1
    """Frames between searches for an object that is out of sight, if any. More is cheaper, and slower to find it."""
    use_prior: bool = True
    """Whether the first view guards against drift."""
    use_supporters: bool = True
    """Whether points that move with a hidden object stand in for it."""
