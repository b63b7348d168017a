"""What the table commands print: results on standard output, remarks on standard error."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from brothwatch.wording import counted as counted
from brothwatch.wording import printable as printable


@contextmanager
def results() -> Iterator[None]:
    """Print in UTF-8 whatever the locale, and stop quietly when the reader does, as `head` will."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more at exit, which must find somewhere to write.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def remark(text: str) -> None:
    """Tell the user something that is no part of the result."""
    print(printable(text), file=sys.stderr)


def aligned(rows: Sequence[Sequence[str]], *, left: int = 1) -> list[str]:
    """Indented lines in columns. The first `left` columns are words, and the others numbers."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "".join(
            "  " + (cell.ljust(width) if i < left else cell.rjust(width))
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def toml_lines(keys: Mapping[str, object]) -> list[str]:
    """`key = value` for each, as in a plant file."""
    return [
        f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else _toml(key)} = {_toml(value)}"
        for key, value in keys.items()
    ]


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(toml_lines(value))} }}"
    return json.dumps(value, ensure_ascii=False)


@contextmanager
def progress_bar(task: str) -> Iterator[Callable[..., None]]:
    """A function that takes the share done, and a new task if any. It shows only on a terminal."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        own = bar.add_task(task, total=1)
        yield lambda share, text=task: bar.update(
            own, completed=share, description=escape(printable(text))
        )
