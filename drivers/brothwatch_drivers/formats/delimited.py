"""CSV, TSV and their relatives: finding the separator and splitting the rows."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice, takewhile

from brothwatch_drivers.formats.content import Content
from brothwatch_drivers.formats.numbers import is_number
from brothwatch_drivers.formats.sheet import MAX_COLUMNS, MAX_ROWS, Line, Row, Sheet
from brothwatch_models.errors import InputError

_SEPARATORS = "\t;|,"
_DECLARED_SEPARATOR = re.compile(r'"?sep=([\t;|,])"?', re.IGNORECASE)
_SAMPLE_LINES = 400
_SAMPLE_WIDTH = 400
_MAX_LINE = 40 * MAX_COLUMNS
_ZEROS = " (it holds zero bytes, as UTF-16 and binary files do)"


def delimited_sheet(content: Content, errors: str = "strict") -> Sheet:
    """The sheet in a text file. `errors` is as for `bytes.decode`."""
    source, held = content.source, content.held
    if b"\0" in content.start:
        raise _not_text(source, _ZEROS)
    if held and _has_too_many_lines(held):
        raise InputError(f"{source} has more than {MAX_ROWS:,} lines: split the file")
    starts = (line[:_SAMPLE_WIDTH].strip("\r\n") for line in _lines(content, errors))
    sample = list(islice(filter(str.strip, starts), _SAMPLE_LINES))

    def split_at(separator: str, one_column: Sheet | None = None) -> Sheet:
        return Sheet(
            source,
            separator,
            lambda: _split(source, _lines(content, errors), separator),
            one_column,
            limited=held is not None,
        )

    if sample and (declared := _DECLARED_SEPARATOR.fullmatch(sample[0])):
        return split_at(declared[1])
    return split_at(_separator(sample), split_at("\t") if _is_one_column(sample) else None)


def _has_too_many_lines(held: bytes) -> bool:
    ends = (end for end in (b"\n", b"\r") if end in held)
    return any(held.count(end) > MAX_ROWS for end in ends)


def _lines(content: Content, errors: str) -> Iterator[str]:
    with content.stream() as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors=errors)
        try:
            while line := text.readline(_MAX_LINE):
                if len(line) == _MAX_LINE:
                    raise InputError(
                        f"{content.source} has a line of more than {_MAX_LINE:,} characters: "
                        "give a table with one row to a line"
                    )
                if "\0" in line:
                    raise _not_text(content.source, _ZEROS)
                yield line
        except UnicodeDecodeError:
            raise _not_text(content.source) from None


def _not_text(source: str, found: str = "") -> InputError:
    return InputError(f'{source} is not UTF-8 text{found}: save it as "CSV UTF-8" or as .xlsx')


def _split(source: str, lines: Iterator[str], separator: str) -> Iterator[Row | Line]:
    if separator == " ":
        lines = map(_spaced_cells, lines)
    number = 1
    for line in lines:
        if '"' not in line:  # Plain splitting gives the same cells in a third of the time.
            yield Line(number, line.rstrip("\n"))
            number += 1
            continue
        rest = chain([line], lines)  # A quoted cell may run on over several lines.
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            yield Row(number, next(reader))
        except csv.Error as error:
            raise InputError(
                f"{source}, line {number}: a cell cannot be read ({error}): "
                "check that each opening quote is closed at the end of its cell"
            ) from None
        number += reader.line_num


def _spaced_cells(line: str) -> str:
    """A line of a file set apart by spaces. After `#`, numbers are a header and words a comment."""
    text = line.strip().removeprefix("#")
    is_comment = line.lstrip().startswith("#") and not all(map(is_number, text.split()))
    return "" if is_comment else " ".join(text.split())


def _is_one_column(sample: list[str]) -> bool:
    """Whether numbers stand under a single name, so that any comma in them is a decimal comma."""
    title = list(takewhile(lambda line: not is_number(line), sample))
    if not 0 < len(title) < len(sample):
        return False
    words = [line for line in sample[len(title) - 1 :] if not is_number(line)]
    return not any(mark in line for line in words for mark in _SEPARATORS)


def _separator(sample: list[str]) -> str:
    """The separator that leaves the most digits in whole numbers; a wrong one cuts or joins them.

    Spaces count only on lines of nothing but numbers, since words are set apart by them too.
    """

    def merit(separator: str) -> tuple[int, int]:
        if separator == " ":
            rows = [cells for line in sample if all(map(is_number, cells := line.split()))]
        else:
            rows = [
                next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                for line in sample
            ]
        rows = [cells for cells in rows if len(cells) > 1]
        return sum(len(c.strip()) for cells in rows for c in cells if is_number(c)), len(rows)

    merits = {separator: merit(separator) for separator in _SEPARATORS + " "}
    best = max(merits, key=merits.__getitem__)
    return best if any(merits[best]) else ","
