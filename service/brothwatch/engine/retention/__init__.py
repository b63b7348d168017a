"""Deleting old spectra, results and events, and only when an administrator has asked."""
