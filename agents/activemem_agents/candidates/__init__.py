"""Remembers the things that nobody taught."""
