"""The thresholds of anchoring. Times are those of the frames, never the wall clock's."""

from dataclasses import dataclass

from pydantic import NonNegativeFloat, PositiveFloat

from activemem_schemas.fields import Probability
from activemem_vision.places.settings import PlaceSettings


@dataclass(frozen=True)
class AnchoringSettings(PlaceSettings):
    # Belief

    evidence: PositiveFloat = 1.2
    """The sum of scores, less the misses, that makes an anchor. Higher is slower, and believes fewer errors."""
    sure_score: Probability = 0.95
    """The score at which one detection makes a label's first anchor. Lower lets single errors through."""
    miss_cost: NonNegativeFloat = 0.2
    """The evidence lost with each search that does not find a candidate. Higher ignores what is seldom recognised."""
    sure_strength: Probability = 0.85
    """The strength under which the answer says that it may be a look-alike. Higher says so of more right answers."""
    twin_ratio: Probability = 0.85
    """The share of an anchor's strength that a second of its label needs. Higher takes twins for look-alikes."""
    move_ratio: Probability = 0.6
    """The same share for being that anchor, once its place is empty. Lower lets it jump to a look-alike."""
    same_colours: Probability = 0.93
    """The similarity of colours, 0 to 1, above which two sightings may show one object. Lower confuses more."""
    tentative: bool = True
    """Whether a namesake of an anchor that is out of view waits for a search there, as a `maybe` with no episode."""

    # Change

    rest_s: NonNegativeFloat = 0.8
    """How long an object must lie at a new place. Lower reports sooner, and also where a hand only paused."""
    held_rest_s: NonNegativeFloat = 2.4
    """The same while a hand is at it, which may be lifting it, or only resting beside it."""
    carry_s: NonNegativeFloat = 3
    """Stops shorter than this are part of one move, and a carry longer than this is reported before it ends."""
    held_gone_s: NonNegativeFloat = 3
    """The same while somebody is in view, in whose hand the object may be, or if the detector does not say."""
    hidden_s: NonNegativeFloat = 2
    """How long a place must be covered before the answer is unsure. Lower costs a write for each passer-by."""

    # Restarts of a robot's odometry

    restarts: bool = True
    """Whether to look for them. Without, a pushed table is never taken for one, and a real one moves every object."""
    restart_m: PositiveFloat = 0.15
    """How far the background must seem shifted. Lower takes the errors of poses for restarts."""
    in_place_m: PositiveFloat = 0.09
    """How near to its place an object or the background vouches for the pose. Higher overlooks small restarts."""
    gap_s: PositiveFloat = 5
    """A camera that was not searched for this long may have restarted anywhere. Lower holds more episodes back."""
    doubt_s: NonNegativeFloat = 20
    """The longest that episodes wait for evidence on a restart. Lower reports sooner, and more false moves."""
    tray_m: PositiveFloat = 0.7
    """Three objects that span more than this were not carried together. Lower takes a tray for a restart."""
    table_m: PositiveFloat = 2
    """Only a wider background shows a restart without a pause or leap. Lower takes a pushed table for one."""

    # Writing

    refresh_s: tuple[PositiveFloat, PositiveFloat] = (5, 60)
    """While an object is in view, `last_seen` is written at intervals that grow from the first to the second."""
    picture_s: PositiveFloat = 600
    """The age at which an anchor's picture is renewed. Lower costs writes."""
    surer_picture: Probability = 0.05
    """The gain in score that renews it sooner, as a doubtful one may show a look-alike. Lower costs writes."""
