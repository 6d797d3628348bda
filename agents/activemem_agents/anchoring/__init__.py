"""Links hypotheses into anchors, one for each physical object, and records what happens to them."""
