"""The thresholds of mosaicing."""

from dataclasses import dataclass

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from activemem_schemas.fields import Probability


@dataclass(frozen=True)
class MosaicSettings:
    keyframe_s: NonNegativeFloat = 0.5
    """The least time between a camera's keyframes. Less follows fast turns, and costs more."""
    depth_wait_s: NonNegativeFloat = 2.0
    """A camera counts as a plain one after this long without depth. Less mistakes slow depth for none."""
    pose_wait_s: NonNegativeFloat = 5.0
    """A calibrated camera counts as unposed after this long. Less mosaics the search for the board."""
    write_every_s: NonNegativeFloat = 10.0
    """While a mosaic keeps changing. Less shows it sooner, and stores more pictures."""
    write_share: Probability = 0.02
    """How much of a mosaic must be new or sharper to be worth a write. A change in the scene always is."""
    undo_s: NonNegativeFloat = 120.0
    """How long views can be undone, should the odometry prove to have restarted. More keeps more pictures in RAM."""

    thickness_m: PositiveFloat = 0.012
    """How far a point may lie from its plane, besides the depth's noise. More lets clutter tilt it."""
    flat_m: PositiveFloat = 0.028
    """What rises less than this is part of the mosaic. More takes in books, and smears the feet of objects."""
    depth_noise: PositiveFloat = 0.004
    """Of a depth camera, in metres at 1 m. It grows with the square of the distance."""
    disparity_noise_px: PositiveFloat = 0.3
    """The same for a stereo pair."""
    baseline_m: PositiveFloat = 0.06
    """How far a camera without depth must move to tell what is off a plane. Less tells sooner, and less surely."""
    farthest_m: PositiveFloat = 4.0
    """What lies further from the camera is left out."""
    least_view_share: Probability = 0.03
    """Of a frame, for a patch. Less finds shelves sooner, and the sides of objects too."""
    least_area_m2: PositiveFloat = 0.08
    """Of a sub-scene. Less makes one of each box's lid."""
    planes_per_view: PositiveInt = 4
    """The most that are sought in one frame."""
    same_angle_deg: PositiveFloat = 12.0
    """See `same_height_m`."""
    same_height_m: PositiveFloat = 0.03
    """A patch within this angle and height of a plane is that plane. More forgives poses, and joins close levels."""
    same_gap_m: PositiveFloat = 0.1
    """Level patches further apart than this are separate sub-scenes, as two desks are."""
    explained_share: Probability = 0.6
    """A patch with more than this on known planes starts no new one. More lets in chamfers; less loses low steps."""
    sightings: PositiveInt = 3
    """The keyframes that must show a plane before it is stored. Fewer store passing things."""

    largest_correction: Probability = 0.08
    """How far tracking may move a view, as a share of its width. More forgives poses, and accepts false matches."""
    change_levels: PositiveFloat = 22.0
    """Of 255: a difference that is neither noise nor exposure. Less follows faint changes, and shadows."""
    change_s: NonNegativeFloat = 2.0
    """How long a difference must hold still to replace what was there. Less lets a resting hand in."""
    sharper: PositiveFloat = 1.2
    """How much better a view must be to replace one that agrees with it. Less rewrites a still scene."""

    oversampling: PositiveFloat = 1.5
    """A mosaic's pixels for each of the camera's. More keeps small print through the warp, and costs its square."""
    most_pixels: PositiveInt = 2_500_000
    """Of a mosaic. A larger plane is kept more coarsely."""
    most_open: PositiveInt = 6
    """Mosaics that are held decoded; the others are held as JPEG."""
    most_planes: PositiveInt = 128
    """Sub-scenes in all."""
    most_unposed_planes: PositiveInt = 8
    """For each camera without a pose, where every new direction of view could start one."""
