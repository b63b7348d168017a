"""Pairing a calibration's references with its spectra by when they were drawn."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import isnan
from statistics import median

from brothwatch.cli.pairing import Pairing, loose, pair
from brothwatch.engine.clock import SECOND, SECONDS_IN, to_micros
from brothwatch.transfer.batch_tables import durations, truths
from brothwatch.transfer.keys import key_column, stated_time_unit
from brothwatch.wording import counted
from brothwatch_drivers.formats import Table
from brothwatch_drivers.formats.names import fold, listed, quoted
from brothwatch_drivers.formats.numbers import is_missing, is_number
from brothwatch_drivers.formats.samples.columns import Names, key_in, texts_of
from brothwatch_drivers.formats.samples.reading import with_whole_times
from brothwatch_models.errors import InputError
from brothwatch_models.samples import AtFeed, Feed, pair_by_time
from brothwatch_models.samples.pairing import TOLERANCE, duration

_LONGEST_ELAPSED_S = 1e11
_NOT_FEEDS = ("text", "temperature_shift", "temperature shift")


@dataclass(frozen=True)
class TimeOptions:
    """With `insist`, ids and the order of the rows are not looked at."""

    insist: bool = False
    tolerance: int = TOLERANCE
    feeds: Table | None = None
    at_feed: AtFeed = "unknown"
    timezone: str | None = None


def pair_rows(
    spectra: Table, references: Table, options: TimeOptions, *, as_history: bool
) -> Pairing:
    """By id or by order where that works, and else by time if both tables have one."""
    if not options.insist:
        try:
            return pair(spectra, references, as_history=as_history)
        except InputError:
            ours, theirs = (set(map(loose, each.ids() or ())) for each in (spectra, references))
            if ours & theirs - {""} or not (_states_times(spectra) and _states_times(references)):
                raise
    return _by_time(spectra, references, options)


def _by_time(spectra: Table, references: Table, options: TimeOptions) -> Pairing:
    tables = [spectra, references, *filter(None, [options.feeds])]
    if len({_is_dated(each) for each in tables}) > 1:
        raise InputError(
            f"of {listed([each.source for each in tables])}, some give dates and some the time "
            "since the batch's start: give the same kind in all"
        )
    times, draws = (_times(each, options.timezone) for each in (spectra, references))
    batches = _Batches(spectra, times, options.tolerance)
    batches.check_apart(references, draws)
    feeds = _feeds(options, batches)
    usable = [fold(each) in ("", "good") for each in _optional(spectra, "quality")]

    samples: dict[str, list[tuple[int, int]]] = defaultdict(list)
    unpaired: dict[int, str] = {}
    for row, (draw, found) in enumerate(zip(draws, batches.of(references, draws), strict=True)):
        if draw is None:
            unpaired[row] = "it has no time"
        elif isinstance(found, str):
            unpaired[row] = found
        elif len(found) > 1:
            unpaired[row] = f"it may be from {listed(batches.shown(found))}: give its batch"
        else:
            samples[found[0]].append((row, draw))
    shared: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for batch, own in samples.items():
        rows, moments = zip(*batches.spectra[batch], strict=True)
        pairings = pair_by_time(
            [draw for _, draw in own],
            moments,
            tolerance=options.tolerance,
            feeds=feeds[batch],
            usable=[usable[row] for row in rows],
            at_feed=options.at_feed,
        )
        for (row, draw), (nearest, _, reason) in zip(own, pairings, strict=True):
            if nearest:
                shared[rows[nearest[0]]].append((abs(moments[nearest[0]] - draw), row))
            else:
                unpaired[row] = reason or ""
    return _pairing(spectra, references, options, shared, unpaired)


def _pairing(
    spectra: Table,
    references: Table,
    options: TimeOptions,
    shared: Mapping[int, list[tuple[int, int]]],
    unpaired: Mapping[int, str],
) -> Pairing:
    labels = texts_of(references, "id")
    lines = [
        f"{references.place(row)}{f' ({labels[row]})' if labels[row] else ''}: {unpaired[row]}"
        for row in sorted(unpaired)
    ]
    if not shared:
        raise InputError(
            f"no sample of {references.source} has a spectrum in {spectra.source} ({lines[0]}): "
            "check --timezone, --tolerance and the batches' names"
        )
    gaps = [gap for own in shared.values() for gap, _ in own]
    notes = [
        f"Paired {len(gaps)} of {counted(len(references), 'sample')} by time, "
        f"{duration(round(median(gaps)))} apart in the median and {duration(max(gaps))} at most."
    ]
    if options.feeds is None:
        notes.append("No --feeds are given, so a feed may lie between a sample and its spectrum.")
    notes += [f"Unpaired, {line}." for line in lines]
    ordered = {spectrum: sorted(own) for spectrum, own in shared.items()}
    rows = [ordered[at][0][1] if at in ordered else None for at in range(len(spectra))]
    return Pairing(rows, f"paired by time within {duration(options.tolerance)}", notes, ordered)


class _Batches:
    """The spectra by batch, or by reactor where they name no batch; under "" if neither."""

    def __init__(self, spectra: Table, times: Sequence[int | None], tolerance: int) -> None:
        self._source, self._tolerance = spectra.source, tolerance
        batches, reactors = _batches_in(spectra), texts_of(spectra, "reactor")
        self._roles = {"batch": any(batches), "reactor": any(reactors)}
        self.spectra: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._named: dict[str, dict[str, set[str]]] = {"batch": {}, "reactor": {}}
        self._shown: dict[str, str] = {}
        for row, (time, batch, reactor) in enumerate(zip(times, batches, reactors, strict=True)):
            name = (batch if self._roles["batch"] else reactor) or ""
            if time is not None and (name or not any(self._roles.values())):
                self.spectra[key := loose(name)].append((row, time))
                self._shown.setdefault(key, name)
                for role, own in (("batch", batch), ("reactor", reactor)):
                    if own:
                        self._named[role].setdefault(loose(own), set()).add(key)
        if not self.spectra:
            raise InputError(f"{spectra.source} has no times to pair by: add them, or use ids")
        self._spans = {
            key: (min(t for _, t in own), max(t for _, t in own))
            for key, own in self.spectra.items()
        }
        self._names = {role: Names(named) for role, named in self._named.items()}

    def shown(self, keys: Sequence[str]) -> list[str]:
        return [self._shown[key] for key in keys]

    def check_apart(self, references: Table, draws: Sequence[int | None]) -> None:
        """Spectra that name no reactor cannot go with samples of several that ran together."""
        if any(self._roles.values()):
            return
        for names in (_batches_in(references), texts_of(references, "reactor")):
            times = defaultdict(list)
            for name, draw in zip(names, draws, strict=True):
                if name and draw is not None:
                    times[loose(name)].append(draw)
            spans = sorted((min(own), max(own)) for own in times.values())
            if any(one[1] >= other[0] for one, other in pairwise(spans)):
                raise InputError(
                    f"{references.source} has samples of {listed(list(times))} at one time, and "
                    f"{self._source} does not say which it watched: give it a `batch` column"
                )

    def of(self, table: Table, times: Sequence[int | None]) -> list[list[str] | str]:
        """For each row, the batches that it may be from, or why it is from none."""
        rows = (times, _batches_in(table), texts_of(table, "reactor"), texts_of(table, "id"))
        return [self._find(*row) for row in zip(*rows, strict=True)]

    def _find(
        self, time: int | None, batch: str | None, reactor: str | None, label: str | None
    ) -> list[str] | str:
        keys = set(self.spectra)
        for role, given in (("batch", batch), ("reactor", reactor)):
            names, named = self._names[role], self._named[role]
            if given and self._roles[role]:
                if (name := names.find(loose(given))) is None:
                    return f"there are no spectra of {role} {quoted(given)}"
                keys &= named[name]
            elif not (batch or reactor) and len(found := names.within(label)) == 1:
                keys &= named[found[0]]
        if not keys:
            return "its batch is not on its reactor"
        if len(keys) == 1 or time is None:
            return sorted(keys)
        away = {k: max(self._spans[k][0] - time, time - self._spans[k][1], 0) for k in sorted(keys)}
        for most in (0, self._tolerance):
            if near := [key for key, gap in away.items() if gap <= most]:
                return near
        return "no batch has spectra at its time"


def _feeds(options: TimeOptions, batches: _Batches) -> dict[str, list[Feed]]:
    """By batch. A feed that names none counts for all."""
    feeds: dict[str, list[Feed]] = defaultdict(list)
    if (table := options.feeds) is None:
        return feeds
    starts = _times(table, options.timezone)
    end = next(filter(None, map(table.find, ("ended_at", "end"))), None)
    ends = _times(table, options.timezone, end) if end else [None] * len(table)
    kinds, planned = _optional(table, "kind"), truths(table, "planned")
    unknown = []
    for row, (start, lasts, found) in enumerate(
        zip(starts, durations(table), batches.of(table, [None] * len(table)), strict=True)
    ):
        if fold(kinds[row]) in _NOT_FEEDS:
            continue
        if start is None or (stop := ends[row] or start + (lasts or 0)) < start:
            raise InputError(
                f"{table.source}, {table.place(row)} has no time, or ends before it: correct it"
            )
        if isinstance(found, str):
            unknown.append(found)
        else:
            for batch in found:
                feeds[batch].append(Feed(start, stop, bool(planned[row])))
    if unknown and not feeds:
        raise InputError(f"{table.source}: {unknown[0]}: use the batches' names of the spectra")
    return feeds


def _optional(table: Table, name: str) -> list[str]:
    return table.text(name) if table.find(name) else [""] * len(table)


def _batches_in(table: Table) -> list[str | None]:
    column = key_column(table, "batch", None)
    return [cell or None for cell in table.text(column)] if column else [None] * len(table)


def _time_column(table: Table) -> str | None:
    return key_in(table, "time") or key_column(table, "time", None)


def _cells(table: Table) -> list[str]:
    column = _time_column(table)
    cells = [cell for cell in table.text(column) if not is_missing(cell)] if column else []
    if not cells:
        raise InputError(f"{table.source} has no times to pair by: add a column `time`")
    return cells


def _is_dated(table: Table) -> bool:
    return not all(map(is_number, _cells(table)))


def _states_times(table: Table) -> bool:
    """Whether it has dates, or numbers with a unit of time."""
    column = _time_column(table)
    if column is None or all(map(is_missing, table.text(column))):
        return False
    return _is_dated(table) or stated_time_unit(table, column, None) in SECONDS_IN


def _times(table: Table, timezone: str | None, column: str | None = None) -> list[int | None]:
    """Microseconds since 1970, or since the batch's start."""
    dated = _is_dated(table)
    table = with_whole_times(table)
    column = column or _time_column(table) or "time"
    if dated:
        return [None if each is None else to_micros(each) for each in table.times(column, timezone)]
    if (unit := stated_time_unit(table, column, None)) not in SECONDS_IN:
        raise InputError(
            f"{table.source}: {quoted(column)} holds numbers in no unit of time: name it like "
            "`time (h)`, or write dates"
        )
    seconds = [each * SECONDS_IN[unit] for each in table.numbers(column).tolist()]
    if any(abs(each) > _LONGEST_ELAPSED_S for each in seconds):
        raise InputError(f"{table.source}: {quoted(column)} spans centuries: check its unit")
    return [None if isnan(each) else round(each * SECOND) for each in seconds]
