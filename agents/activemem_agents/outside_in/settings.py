"""The thresholds of outside-in tracking."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from activemem_schemas.fields import Probability


@dataclass(frozen=True)
class OutsideInSettings:
    brightness: Annotated[int, Field(gt=0, lt=255)] = 110
    """Grey level above which a pixel belongs to a blob. Lower finds dimmer markers, and more that are none."""
    widest_blob_px: PositiveInt = 60
    """Anything larger is a lamp or a window."""
    elongation: PositiveFloat = 1.7
    """Longer blobs are two markers that touch. A wide lens stretches a sphere by up to 1.4, and motion adds to it."""
    most_blobs: PositiveInt = 150
    """In each image. Past it the smallest are dropped, which bounds the time for a frame."""
    row_px: PositiveFloat = 1.2
    """How far off its epipolar line a match may lie. Higher bears a worse calibration, and makes more ghosts."""
    nearest_m: PositiveFloat = 0.3
    """The least distance of a marker."""
    farthest_m: PositiveFloat = 8.0
    """The greatest."""
    distance_m: PositiveFloat = 0.004
    """By how much the distance between two markers may be off. Higher makes devices harder to tell apart."""
    markers_to_find: Annotated[int, Field(ge=3)] = 5
    """To find a device afresh; one that only one camera sees counts half. Lower risks a wrong identity."""
    markers_to_trust: PositiveInt = 6
    """A device that is found by fewer is reported only once the next frame agrees."""
    reach_m: PositiveFloat = 0.02
    """How far from its prediction the marker of a device at rest is sought."""
    acceleration_m_s2: PositiveFloat = 15.0
    """With `reach_m`, bounds how far from its prediction a marker is sought. Higher lets more strays in."""
    reach_px: PositiveFloat = 6.0
    """How far from its predicted pixel a marker is sought when too few are seen by both cameras."""
    fit_px: PositiveFloat = 1.0
    """Blobs that end further than this from the fitted marker are left out."""
    coast_s: NonNegativeFloat = 0.3
    """How long a hidden device is predicted before it is lost."""
    velocity_gain: Probability = 0.6
    """The weight of the newest motion. Higher follows turns sooner, and predicts with more noise."""

    def __post_init__(self) -> None:
        if self.nearest_m >= self.farthest_m:
            raise ValueError("nearest_m must be less than farthest_m")
