"""Finds taught objects in keyframes."""
