"""Learns an object from a camera, with the user checking each view."""
