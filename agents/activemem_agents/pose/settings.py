"""The pose agent's thresholds. Pixels are those of the working image, which is at most `widest_px` wide."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from activemem_schemas.fields import Probability


@dataclass(frozen=True)
class TrajectorySettings:
    keep_s: NonNegativeFloat = 7 * 24 * 3600
    """How long the cameras' paths are kept. With 0, none is stored."""
    interval_s: NonNegativeFloat = 0.19
    """The least time between two poses that are kept. It bounds what a camera that never rests can store."""
    step_m: NonNegativeFloat = 0.02
    """A pose is kept once the camera has shifted this far. Less follows it more closely, and takes noise for motion."""
    step_deg: NonNegativeFloat = 2.0
    """The same for a turn."""


@dataclass(frozen=True)
class PoseSettings:
    widest_px: Annotated[int, Field(ge=64)] = 960
    """Larger sees the board from further away, at a cost that grows with the area."""
    feature_width_px: Annotated[int, Field(ge=64)] = 416
    """Landmarks are sought in a picture of this width. Larger finds more and finer ones, more slowly."""
    corner_noise_px: PositiveFloat = 0.2
    """How well a corner of the board is located. Lower gives the board more say against the landmarks."""
    feature_noise_px: PositiveFloat = 0.9
    """The same for a landmark."""
    agreement_px: PositiveFloat = 3.0
    """A point further than this from where a pose puts it is an outlier. Higher lets wrong matches in."""
    least_points: Annotated[int, Field(ge=6)] = 14
    """Fewer agreeing landmarks give no pose. Lower goes on for longer, and risks a chance agreement."""
    largest_error_m: PositiveFloat = 0.015
    """A pose with a larger standard deviation of its position is not reported."""
    largest_board_error_m: PositiveFloat = 0.06
    """The same with the board in view. It can be larger, as such an error hardly moves what lies near the board."""
    board_shift_m: PositiveFloat = 0.015
    """A board further than this from where the landmarks put it has been moved. The world follows a smaller shift."""

    least_similarity: Probability = 0.86
    """Cosine of two descriptors that may be one landmark. Lower bears larger changes of viewpoint."""
    distinctness: Probability = 0.82
    """The best match's distance over the second's must be below this. Higher admits repeated patterns."""
    least_views: PositiveInt = 4
    """A candidate becomes a landmark once so many views agree on it. Fewer maps faster and less surely."""
    most_candidate_misses: PositiveInt = 3
    """Views in a row in which a candidate should have been seen, after which it is dropped."""
    most_landmark_misses: PositiveInt = 16
    """Views in a row in which it should have been seen. More rides out longer occlusions, and keeps stale points."""
    most_points: PositiveInt = 4000
    """Bounds the time and memory for each camera."""
    adjusted_views: PositiveInt = 10
    """The last keyframes, whose poses are fitted together with their points. More drifts less, and takes longer."""
    most_hops: PositiveInt = 4
    """Landmarks are measured from poses that other landmarks gave. Longer chains reach further, and drift more."""

    least_detail: PositiveFloat = 0.7
    """In grey levels, of a cell of the desk round the board. Lower uses a fainter grain, and takes noise for detail."""
    unlike_bits: Probability = 0.28
    """The share of a cell's hash that may differ. Higher bears more blur and parallax, and more chance agreement."""
    least_cells: PositiveInt = 8
    """With fewer cells that have detail, a view says nothing of which desk it shows."""
    same_desk: Probability = 0.36
    """The share of the cells with detail in both views that must agree. Lower takes like desks for one."""
    plain_desk: Probability = 0.6
    """A desk is plain if a smaller share of the cells in both views has detail."""
    same_plain_desk: Probability = 0.17
    """As `same_desk`, for a plain one that the camera knows. Higher makes a new world of it from another side."""

    keyframe_m: PositiveFloat = 0.035
    """A shift that calls for a new search. Between searches, points are followed by optical flow."""
    keyframe_deg: PositiveFloat = 4.0
    """The same for a turn."""
    keyframe_s: PositiveFloat = 0.4
    """The time between searches without motion. It doubles with each, up to `rest_s`."""
    rest_s: PositiveFloat = 2.0
    """The longest time between searches."""
    search_s: PositiveFloat = 0.5
    """The time between searches once the pose has been lost for `rest_s`. Shorter costs CPU where no board is."""

    trajectories: TrajectorySettings = TrajectorySettings()
