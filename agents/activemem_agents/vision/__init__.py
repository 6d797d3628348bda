"""Vision code that several agents share."""
