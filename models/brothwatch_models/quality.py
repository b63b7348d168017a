"""How far a value can be trusted."""

from typing import Literal

Quality = Literal["good", "uncertain", "bad"]


def worst(*qualities: Quality) -> Quality:
    """The least trustworthy of some qualities; `good` when there are none."""
    if "bad" in qualities:
        return "bad"
    return "uncertain" if "uncertain" in qualities else "good"
