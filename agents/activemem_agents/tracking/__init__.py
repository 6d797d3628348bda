"""Follows objects at frame rate between the recogniser's keyframes."""
