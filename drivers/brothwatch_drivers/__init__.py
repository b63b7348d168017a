"""The outside world in, measurements out."""
