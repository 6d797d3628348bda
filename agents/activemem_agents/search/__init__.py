"""Finds taught and untaught things by words or by an example picture."""
