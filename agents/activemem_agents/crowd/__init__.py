"""Tracking by detection for fixed cameras, with cascaded confidence filtering (Stalder et al., ECCV 2010)."""
