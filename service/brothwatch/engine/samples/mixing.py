"""Noticing that rows which name no reactor cannot all be from the one that they were given to."""

from collections.abc import Sequence
from itertools import pairwise

from brothwatch_drivers.formats.names import fold, quoted
from brothwatch_drivers.formats.samples import Draw
from brothwatch_models.errors import InputError
from brothwatch_models.samples import Feed
from brothwatch_models.samples.pairing import TOLERANCE, duration

# Of an analyte's largest value in the file. Repeats differ by less, also near zero.
_TELLING_SHARE = 0.2


def check_one_broth(draws: Sequence[tuple[int, Draw]], feeds: Sequence[Feed]) -> None:
    """Refuse two ids that would be paired with the same broth, yet disagree.

    `draws` are one batch's, each after its time.
    """
    series: dict[tuple[str, str | None], list[tuple[int, float, str]]] = {}
    for time, draw in sorted(draws, key=lambda each: each[0]):
        for name, (result, unit) in draw.readings.items():
            if draw.label and isinstance(result, float):
                series.setdefault((name, unit), []).append((time, result, draw.label))
    for (name, _), own in series.items():
        telling = _TELLING_SHARE * max(abs(value) for _, value, _ in own)
        for (early, first, one), (late, second, other) in pairwise(own):
            if (
                late - early <= TOLERANCE
                and abs(second - first) > telling
                and fold(one) != fold(other)
                and not any(early <= feed.end and feed.start <= late for feed in feeds)
            ):
                raise InputError(
                    f"the file seems to mix reactors, as {quoted(one)} and {quoted(other)} are "
                    f"{duration(late - early)} apart with {name} at {first:g} and {second:g}: read "
                    "only one reactor's ids, or give each row its batch, or enter the feed that "
                    "came between them"
                )
