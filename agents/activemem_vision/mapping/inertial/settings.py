"""The thresholds of inertial fusion. Each error is a standard deviation."""

from dataclasses import dataclass


@dataclass(frozen=True)
class InertialSettings:
    spacing_s: float = 0.2
    """Between the poses that are fitted, and so between fits. Less follows sooner, and costs its inverse square."""
    window_s: float = 8.0
    """Longer finds a scale in gentler motion, costs time, and suffers more from the map's drift."""
    longest_gap_s: float = 0.08
    """Between two samples. More bridges more losses, by guessing what happened in them."""
    most_offset_s: float = 0.05
    """How far the sensor's clock may be from the frames'. More needs samples from after each frame."""
    noise_factor: float = 10.0
    """Over the noise that is stated, which is measured at rest. Less trusts a shaking sensor too far."""
    force_bias_m_s2: float = 0.15
    """What is expected of the accelerometer's bias. More suits a cheap one, and leaves "up" less sure."""
    most_turn_bias_rad_s: float = 0.3
    """A gyroscope that reads more at rest is taken to be broken. More lets a wrong unit pass for longer."""
    picture_error_m: float = 0.004
    """The least error of a pose from pictures. Less lets their jitter into the velocity."""
    picture_error_deg: float = 0.25
    """Of its rotation. More notices a wrong gyroscope later."""
    most_misfit: float = 3.0
    """The fit's residuals, in expected errors, at which the sensor counts as wrong. Less blames it for a poor map."""
    most_tilt_deg: float = 2.0
    """The error of "up" at which a map is levelled. Less takes longer, and may need the camera to turn."""
    most_scale_error: float = 0.04
    """As a share, at which a map gets metres. Less takes longer, or livelier motion."""
    least_acceleration_m_s2: float = 0.15
    """Its spread in the window, below which no scale is claimed. Less may take the sensor's drift for motion."""
    proof_s: float = 3.0
    """For so long the sensor must have agreed with the pictures, to give metres. Less lets wrong axes through."""
    tilt_matters_deg: float = 1.0
    scale_matters: float = 0.02
    """Less than these is not corrected later, as every stored position would have to move."""
    least_detail: float = 0.5
    """A picture with a smaller share of the recent ones' is blurred or dark. More starves the map in fast turns."""
    blurred_error_m: float = 0.03
    """The sensor is preferred to such a picture until its own error is this. More is slower to accept a bare wall."""
    longest_blind_s: float = 1.5
    most_blind_error_m: float = 0.15
    """Past either, a camera without usable pictures is lost. More gives poses that are too vague to place things."""
    longest_guess_s: float = 3.0
    """For so long the tracker is told where to look. More may lead it astray."""
