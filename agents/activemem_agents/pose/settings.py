"""The pose agent's thresholds. The mapper has its own."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from activemem_schemas.fields import Probability
from activemem_vision.mapping.inertial import InertialSettings
from activemem_vision.mapping.settings import MappingSettings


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
class BacklogSettings:
    step_s: PositiveFloat = 0.11
    """When it falls behind, it skips frames up to this far apart. More catches up sooner, and loses fast turns."""
    doubling_s: PositiveFloat = 1.5
    """The step doubles with each such delay. Longer keeps the track through a stall, and makes other agents wait."""


@dataclass(frozen=True)
class AtlasSettings:
    most_maps: PositiveInt = 16
    """Bounds the RAM, the disk, and the time to find a place. Past it, the map that was unused longest goes."""
    least_keyframes: PositiveInt = 5
    """A smaller map is kept only while it is in use, or its world has something in it."""
    linger_s: NonNegativeFloat = 60
    """How long such a map outlasts its use. Shorter may drop it before other agents have stored what they saw."""
    save_s: NonNegativeFloat = 10
    """The least time between two writes of a growing map. Longer loses more in a crash."""
    bytes_per_s: PositiveInt = 50_000
    """A large map waits longer, to keep to this rate. The server holds each replaced one for an hour."""
    least_shift_m: NonNegativeFloat = 0.01
    """If a map moves by less, its world's positions are left alone. Lower rewrites them all more often."""


@dataclass(frozen=True)
class LinkSettings:
    find: bool = True
    """Whether links between worlds are sought at all."""
    keep_maps: bool = True
    """Whether cameras with poses of their own are mapped. Without that, two of them can be linked only by a board."""
    interval_s: NonNegativeFloat = 1.0
    """The least time between two looks of one camera. Shorter links sooner, and costs CPU in proportion."""
    step_m: NonNegativeFloat = 0.05
    """It must have shifted this far since its last look. Less takes the same mistake twice for agreement."""
    step_deg: NonNegativeFloat = 5.0
    """The same for a turn."""
    least_views: Annotated[int, Field(ge=2)] = 4
    """So many in a row must agree on a link. More takes longer, and less often links things that are carried."""
    agreeing_m: PositiveFloat = 0.08
    """How near each must come to their mean, over what it saw. Higher bears worse poses, and gives rougher links."""
    drift_m: PositiveFloat = 0.2
    """Poses that put a known place further off are in a new frame. Lower takes their own error for a restart."""
    look_alike_m: PositiveFloat = 1.0
    """Unless the poses have leapt, a place that is further off is another. Higher follows more drift."""
    keyframe_m: PositiveFloat = 0.15
    """Between the keyframes of such a camera's map. More makes it smaller, and harder to find a place in."""
    keyframe_deg: PositiveFloat = 12.0
    """The same for a turn."""


@dataclass(frozen=True)
class PoseSettings:
    widest_px: Annotated[int, Field(ge=64)] = 960
    """The board is sought in a picture of at most this width. Larger sees it from further away, and more slowly."""
    board_search_s: NonNegativeFloat = 0.5
    """The time between searches for a board that is not in sight. Shorter costs CPU where there is none."""
    largest_board_error_m: PositiveFloat = 0.06
    """A board that gives the camera's position with a larger standard deviation counts as unseen."""
    desk_m: PositiveFloat = 1.0
    """A board this near to its world's origin has been moved there. One that lies further off is another desk's."""

    rest_px: NonNegativeFloat = 0.7
    """A picture that has shifted by less keeps the last pose. Higher bears more noise, and makes slow motion step."""
    rest_s: NonNegativeFloat = 0.4
    """For so long at most. Longer saves CPU in a still scene."""
    settle_s: NonNegativeFloat = 3.0
    """Frames that are marked as unchanged are tracked for this long. Shorter may miss a board that is hard to see."""
    recheck_s: NonNegativeFloat = 15.0
    """After that, one is tracked at this interval, and the others get its answer. Shorter costs CPU."""
    redundant_s: PositiveFloat = 0.5
    """A redundant frame gets a pose only if no frame follows it for this long. Longer holds up a waiting publisher."""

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

    mapping: MappingSettings = field(default_factory=MappingSettings)
    inertial: InertialSettings = field(default_factory=InertialSettings)
    atlas: AtlasSettings = AtlasSettings()
    backlog: BacklogSettings = BacklogSettings()
    links: LinkSettings = LinkSettings()
    trajectories: TrajectorySettings = TrajectorySettings()
