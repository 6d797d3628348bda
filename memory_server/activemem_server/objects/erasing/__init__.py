"""Erasing an object: its documents, its likeness in other pictures, and its bytes on the disk."""
