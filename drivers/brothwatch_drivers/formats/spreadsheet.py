"""Writing CSV that is safe to open in a spreadsheet."""

import re

_SIGNED_NUMBER = re.compile(r"[+-](?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)


def safe_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    A signed number such as `-1.5` is no formula, and is left as it is.
    """
    starts_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if starts_formula and not _SIGNED_NUMBER.fullmatch(text) else text
