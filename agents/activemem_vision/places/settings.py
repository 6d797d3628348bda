"""The thresholds for telling one place from another, and an empty place from a hidden one."""

from dataclasses import dataclass

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from activemem_schemas.fields import Probability


@dataclass(frozen=True)
class PlaceSettings:
    centre_noise: PositiveFloat = 0.16
    """How far a box's centre strays, as a share of the object's size. Higher overlooks small moves."""
    pose_noise_m: PositiveFloat = 0.01
    """The error of a camera's position. Higher suits rough odometry, and overlooks small moves."""
    pose_noise_rad: PositiveFloat = 0.01
    """The error of a camera's direction, with the same trade-off."""
    gate: PositiveFloat = 9
    """The squared Mahalanobis distance up to which a detection is at a known place. Higher overlooks small moves."""
    vicinity: PositiveFloat = 36
    """The same, up to which a new angle or a sloppy box can explain it. Higher merges twins that stand close."""
    parallax_rad: PositiveFloat = 0.12
    """The angle between rays that gives a position without depth. Lower gives one sooner, and a worse one."""
    gone_s: NonNegativeFloat = 1.4
    """How long a place must be seen empty. Lower reports sooner, and takes a slow move for a removal."""
    gone_searches: PositiveInt = 3
    """How many searches must have seen it empty. Lower lets a few bad frames remove an object."""
    familiar_rad: PositiveFloat = 0.6
    """Without depth, a place counts as empty only this near to a direction that the object was recognised from."""
    remains: Probability = 0.4
    """The share of an object's pixels that shows it to be still there. Higher trusts the recogniser more."""
    surroundings: Probability = 0.55
    """The share of the pixels round an object that must be as before, or something covers it. Lower removes more."""
