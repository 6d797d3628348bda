"""Finds where a camera is, in maps of natural landmarks that it keeps in the memory."""
