"""Outside-in tracking of marker devices from a calibrated stereo pair."""
