"""The mapper's thresholds.

Pixels are those of the working picture. A single lens has no metres, so lengths are shares of the scene's distance.
"""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from activemem_schemas.fields import Probability


@dataclass(frozen=True)
class MappingSettings:
    working_pixels: Annotated[int, Field(ge=10_000)] = 370_000
    """Larger pictures are shrunk to this area. More sees finer detail, and costs time in proportion."""
    feature_pixels: Annotated[int, Field(ge=10_000)] = 130_000
    """The same for the picture in which SIFT looks, which doubles it."""
    tracks: Annotated[int, Field(ge=48)] = 290
    """About so many landmarks are followed, spread over the picture. More is steadier and slower."""
    noise_px: PositiveFloat = 0.9
    """How well a landmark is located in a picture. Lower rejects more as outliers, and trusts depth less."""
    control_noise_px: PositiveFloat = 0.2
    """The same for a corner of the board. Lower gives the board more say against the landmarks."""
    agreement_sigmas: PositiveFloat = 3.2
    """A point further than this from where a pose puts it is an outlier. Higher lets slow movers drag the map."""
    least_points: Annotated[int, Field(ge=6)] = 15
    """Fewer agreeing landmarks give no pose. Lower goes on for longer, and risks a chance agreement."""
    largest_error: PositiveFloat = 0.025
    """A pose whose position has a larger standard deviation is not given."""
    control_shift_m: PositiveFloat = 0.015
    """A board further than this from where the landmarks put it has been moved. The world follows a smaller shift."""

    least_similarity: Probability = 0.84
    """Cosine of two descriptors that may be one landmark. Lower bears larger changes of viewpoint."""
    distinctness: Probability = 0.85
    """The best match's distance over the second's must be below this. Higher admits repeated patterns."""
    place_points: Annotated[int, Field(ge=10)] = 35
    """So many landmarks must agree before a place counts as known. Lower knows it from further off, and less surely."""
    place_cover: Probability = 0.6
    """They must cover this share of what both picture and map show. Lower takes a moved poster for its place."""
    most_drift: Probability = 0.15
    """Of the way round a loop. A loop that asks for a larger correction is taken for a place that looks alike."""

    keyframe_shift: PositiveFloat = 0.05
    """A shift that calls for a new keyframe. Between keyframes, landmarks are followed by optical flow."""
    keyframe_deg: PositiveFloat = 8.0
    """The same for a turn."""
    rest_s: PositiveFloat = 2.0
    """The longest time for which the flow alone is trusted. Shorter costs CPU in a still scene."""
    search_s: PositiveFloat = 0.1
    """The time between a lost camera's searches. It grows to five times this."""
    probation_s: NonNegativeFloat = 1.5
    """A lost camera begins a new map at once, but gives its poses only if no old map has been found by then."""
    adjusted_keyframes: PositiveInt = 8
    """Those that are fitted together with their landmarks after each new one. More drifts less, and takes longer."""
    most_keyframes: Annotated[int, Field(ge=20)] = 400
    """Bounds a map's size, at about 30 kB each. Past it, those go that others best stand in for."""
