"""The thresholds of stereo matching."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StereoSettings:
    dearest_nats: float = 1.1
    """What a cue's worst match costs over its best. More lets strong edges outvote faint texture beside them."""
    gradient_weight: float = 4.0
    """Of the gradient's table against one colour's. More withstands shading, and fattens edges."""
    drift_px: float = 12.0
    """The scale on which the mapping may vary over the image. Less follows gloss, and wrong matches too."""
    window_px: int = 8
    """The radius of the edge-aware filter over the costs. More steadies plain surfaces, and loses thin things."""
    unfiltered_share: float = 0.3
    """Of each pixel's own cost in what the cut sees. More follows fine detail, and noise."""
    smoothness: float = 0.7
    """The price of a step of 1 px, as a share of the typical gap between a right and a wrong match."""
    crease_px: float = 0.4
    """What any change of plane costs, as a step. More gives fewer, larger planes."""
    largest_gap_px: float = 3.0
    """Steps cost no more beyond this. More smooths over thin things."""
    edge_price: float = 0.05
    """The share of the price that is left across a strong edge of colour."""
    occlusion_pull: float = 0.2
    """What it costs a pixel without a match to lie before the background. More trims fat edges, and thin things."""
    warm_up_rounds: int = 3
    """EM rounds in which the filter alone stands in for the cut. Odd mappings need more."""
    plane_rounds: int = 2
    planes_per_round: int = 250
    """More finds smaller planes, and takes longer."""
    dominant_planes: int = 12
    """Those offered to the whole image in each round, which join pieces of one surface."""
    flat_px: float = 0.5
    """Facets that one plane fits this well are one surface. More joins low steps and gentle curves."""
    most_cells: int = 18_000_000
    """Pixels times disparities. Larger pairs are matched at a smaller size, which bounds time and memory."""
