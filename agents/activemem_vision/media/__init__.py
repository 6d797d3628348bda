"""Picture and video files."""
