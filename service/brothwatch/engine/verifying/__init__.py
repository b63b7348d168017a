"""Recomputing stored results from their measurements and models, without changing anything."""
