"""Views become object models: at once, and then more thoroughly."""
