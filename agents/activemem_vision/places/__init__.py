"""Where a thing rests, in the world or in an image, and whether it still lies there."""
