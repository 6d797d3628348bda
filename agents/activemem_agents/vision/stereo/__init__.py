"""Dense stereo."""
