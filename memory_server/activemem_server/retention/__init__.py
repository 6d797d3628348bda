"""What the memory forgets by itself."""
