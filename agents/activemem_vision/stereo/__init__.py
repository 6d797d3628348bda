"""Dense stereo by graph cuts, with a mutual-information cost and slanted planes. Start at `matching.match`."""
