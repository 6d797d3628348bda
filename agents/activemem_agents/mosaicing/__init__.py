"""Planar sub-scenes and their mosaics, in three stages: decompose, track, integrate."""
