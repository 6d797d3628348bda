"""Finds and names taught objects."""
