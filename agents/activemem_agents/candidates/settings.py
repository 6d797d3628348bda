"""The thresholds for what nobody taught. Times are those of the frames, unless it says otherwise."""

from dataclasses import dataclass, field

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from activemem_schemas.fields import Probability
from activemem_vision.places.settings import PlaceSettings


@dataclass(frozen=True)
class CandidateSettings:
    # Keeping

    keep_days: PositiveFloat = 7
    """How long a candidate is kept after the memory last saw it, by the server's clock."""
    keep_mb: PositiveFloat = 200
    """The size of all candidates with their crops. Past it, those seen longest ago and least often go."""
    crop_px: PositiveInt = 256
    """The longest side of a crop. More shows finer detail, and takes more disk."""
    refresh_s: tuple[PositiveFloat, PositiveFloat] = (5, 3600)
    """A candidate that stays in view is written at intervals that grow from the first to the second."""

    # What is a thing

    least_thing: float = -3.2
    """The log odds above which a proposal is evidence of a thing. Lower keeps smaller things, and more scraps."""
    evidence: PositiveFloat = 1.5
    """The sum of that excess, of at most 1 in each keyframe, that makes a candidate. Higher misses what is glimpsed."""
    rest_s: NonNegativeFloat = 0.9
    """How long it must lie at one place. Higher misses what a moving camera passes quickly."""
    held_rest_s: NonNegativeFloat = 2.4
    """The same while a hand is at it, which may be holding it, or only resting beside it."""
    carry_s: NonNegativeFloat = 4
    """A candidate that is seen to leave within this time was only on its way, and is removed."""
    largest_crop: Probability = 0.6
    """The share of the frame that a crop may cover. Higher keeps larger things, and more of the room."""
    least_person: float = -3.5
    """The log odds from which a proposal may be a person. Lower is safer, and keeps fewer things."""

    # What is the same thing

    alike: Probability = 0.7
    """The similarity of embeddings that a thing needs with itself at its place. Higher counts more things twice."""
    same: Probability = 0.88
    """That which suffices where the place is doubtful or cannot be compared. Lower merges things of one kind."""
    places: PlaceSettings = field(default_factory=PlaceSettings)
    """Of where a thing lies."""
