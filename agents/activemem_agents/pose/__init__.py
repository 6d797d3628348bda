"""Finds where a camera is, from a printed board and the natural landmarks around it."""
