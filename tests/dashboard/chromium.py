"""Finding the browser."""

import shutil

import pytest


def chromium():
    """The shell without windows is the same engine, and takes a third less time."""
    found = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    return found or pytest.skip("Chromium is not installed")
