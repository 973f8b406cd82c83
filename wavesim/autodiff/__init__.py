"""Derivatives in both modes, for eager code and for graphs alike."""
