"""Least squares on the parameters' logarithms, and an account of what the table identifies."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from brothwatch_models.arrays import FloatArray, rms
from brothwatch_models.errors import InputError
from brothwatch_models.process.acetification.cycles import UnsolvableError
from brothwatch_models.process.acetification.identifiability import Slopes
from brothwatch_models.process.acetification.measured import Experiments
from brothwatch_models.process.acetification.parameters import FEED, FITTABLE, Parameters

MOST_ROWS = 200
MOST_FOLDS = 12
FELT = 0.01  # A lower sensitivity is the integrator's noise.
ASSUMED_SD = 0.02  # of a response's mean, where the table gives none

_REACH = math.log(30)  # how far from its start a parameter is sought
_FEEDS = (4.0, 6.0, 8.0, 10.0, 12.0, 14.0)  # % v/v: other starts, should the first fit badly
_POOR = 2.0  # standard deviations, on average
_STEP = 2e-3
_KNOWN = ("identifiable", "conditional")
_WIDEST_SHOWN = math.log(1000)
_LIMITS = Parameters.model_json_schema()["properties"]


@dataclass(frozen=True)
class _Problem:
    """Some rows of the table, and the parameters that may be fitted to them."""

    table: Experiments
    rows: Sequence[int]
    start: Parameters
    names: Sequence[str]

    def residuals(self, parameters: Parameters) -> FloatArray:
        values, sd = self.table.values[list(self.rows)], self.table.sd[list(self.rows)]
        known = ~np.isnan(values)
        mean = np.nansum(values, axis=0) / np.maximum(known.sum(axis=0), 1)
        try:
            modelled = self.table.modelled(parameters, self.rows)
        except UnsolvableError:
            modelled = np.full_like(values, np.nan)
        # As a culture nears its end, it makes nothing and its cycle never finishes.
        dead = np.where(np.array(self.table.responses) == "cycle_time", 100 * values, 0.0)
        misses = np.where(np.isnan(modelled), dead, modelled) - values
        return np.asarray((misses / np.where(np.isnan(sd), ASSUMED_SD * mean, sd))[known])

    def moved(self, at: Parameters, columns: Sequence[int], logs: Sequence[float]) -> Parameters:
        names = (self.names[column] for column in columns)
        values = {n: getattr(at, n) * math.exp(log) for n, log in zip(names, logs, strict=True)}
        return at.model_copy(update=values)

    def slopes(self, at: Parameters, columns: Sequence[int] | None = None) -> Slopes:
        here = self.residuals(at)
        columns = range(len(self.names)) if columns is None else columns
        changes = [here - self.residuals(self.moved(at, [c], [-_STEP])) for c in columns]
        return Slopes(np.column_stack(changes) / _STEP, here)

    def bounds(self, name: str) -> tuple[float, float]:
        """The lowest and highest value that is tried."""
        start = getattr(self.start, name)
        limits = _LIMITS[name]
        low, high = start / math.exp(_REACH), start * math.exp(_REACH)
        return max(low, 1.01 * limits["minimum"]), min(high, 0.99 * limits["maximum"])

    def solve(self, at: Parameters, columns: Sequence[int]) -> Parameters:
        names = [self.names[column] for column in columns]
        low, high = np.log([np.divide(self.bounds(n), getattr(at, n)) for n in names]).T
        found = least_squares(  # type: ignore[operator, unused-ignore]
            lambda logs: self.residuals(self.moved(at, columns, logs.tolist())),
            np.zeros(len(columns)),
            jac=lambda logs: self.slopes(self.moved(at, columns, logs.tolist()), columns).matrix,
            bounds=(np.minimum(low, -1e-6), np.maximum(high, 1e-6)),
            x_scale=0.1,
            ftol=1e-3,
            xtol=1e-3,
            max_nfev=60,
        )
        return self.moved(at, columns, found.x.tolist())

    def first_guess(self, columns: Sequence[int]) -> Parameters:
        """Productivity rises with the feed's strength and then falls, so both sides are tried."""
        if not (feed := [column for column in columns if self.names[column] == FEED]):
            return self.start
        starts = [self.start, *(self.start.model_copy(update={FEED: each}) for each in _FEEDS)]
        # The cycles of the starts are the same in every fold, and so are worked out once.
        costs = [self.cost(each) for each in starts]
        order = np.argsort([each.feed_ethanol for each in starts], kind="stable").tolist()
        dips = [
            each
            for at, each in enumerate(order)
            if each == min(order[max(at - 1, 0) : at + 2], key=costs.__getitem__)
        ]
        dips.sort(key=costs.__getitem__)
        found = self.solve(starts[dips[0]], feed)
        if dips[1:] and self.cost(found) > _POOR**2 * len(self.residuals(found)):
            return min(found, self.solve(starts[dips[1]], feed), key=self.cost)
        return found

    def cost(self, parameters: Parameters) -> float:
        return float(np.sum(self.residuals(parameters) ** 2))

    def fit(self, wanted: Sequence[str] | None) -> tuple[Parameters, list[int]]:
        """Fit those wanted; or the feed, and then one more at a time while the table asks."""
        first = [FEED] if wanted is None else wanted
        fitted = [column for column, name in enumerate(self.names) if name in first]
        at = self.first_guess(fitted)
        if any(self.names[column] != FEED for column in fitted):
            at = self.solve(at, fitted)
        while wanted is None and (more := self.slopes(at).next_to_fit(fitted)) is not None:
            fitted.append(more)
            at = self.solve(at, fitted)
        return at, fitted


def fit_parameters(
    table: Experiments,
    start: Parameters,
    *,
    wanted: Sequence[str] | None = None,
    held: Sequence[str] = (),
    validate: bool = True,
    progress: Callable[[float], None] = lambda share: None,
) -> tuple[Parameters, dict[str, Any]]:
    """The fitted parameters, and a summary.

    With `validate`, the whole procedure, the choice of parameters too, is repeated without each
    set of conditions, or without each of `MOST_FOLDS` groups of them.
    """
    measured_feed = all(each.feed_ethanol for each in table.conditions)
    names = [name for name in FITTABLE if name not in held and not (name == FEED and measured_feed)]
    _check(table, names, wanted)
    everything = range(len(table.names))
    problem = _Problem(table, everything, start, names)
    found, fitted = problem.fit(wanted)
    summary = table.beside(found)
    if all(row["dies_out"] for row in summary["rows"]):
        raise InputError(
            "the modelled culture dies out in every row, so nothing can be fitted: check the "
            "table's units, and set `volume` and `feed_ethanol` to your fermenter's"
        )
    slopes = problem.slopes(found)
    distinct = sorted(set(table.conditions), key=lambda each: [v or 0 for _, v in each])
    settings = {conditions: at for at, conditions in enumerate(distinct)}
    fold_of = np.array([settings[each] % MOST_FOLDS for each in table.conditions])
    folds = int(fold_of.max()) + 1 if validate and len(settings) > 2 else 0
    unseen = np.full_like(table.values, np.nan)
    for fold in range(folds):
        progress((fold + 1) / (folds + 1))
        inside, outside = (np.flatnonzero((fold_of == fold) == out).tolist() for out in (0, 1))
        unseen[outside] = table.modelled(
            _Problem(table, inside, start, names).fit(wanted)[0], outside
        )
    for row, values in zip(summary["rows"], unseen, strict=True):
        row["left_out"] = table.named(values) if folds else None
    entries = list(_entries(problem, found, slopes, fitted))
    return found, summary | {
        "fitted": [names[column] for column in fitted],
        "not_identifiable": [each["name"] for each in entries if each["verdict"] not in _KNOWN],
        "parameters": entries,
        "collinearity": slopes.collinearity(fitted) if fitted else None,
        "likeness": slopes.likeness().tolist(),
        "folds": folds,
        "leave_one_out": folds == len(settings),
        "rmsecv": table.errors(unseen) if folds else None,
        "notes": list(_notes(problem, found, slopes, fitted, entries)),
    }


def _check(table: Experiments, names: Sequence[str], wanted: Sequence[str] | None) -> None:
    count = int(np.sum(~np.isnan(table.values)))
    if len(table.names) > MOST_ROWS:
        raise InputError(f"the table has {len(table.names)} rows: a fit takes at most {MOST_ROWS}")
    if not names:
        raise InputError("every parameter is held, so none can be fitted: set fewer")
    for name in wanted or ():
        if name not in names:
            raise InputError(
                f"{name!r} cannot be fitted, being held, measured or unknown: choose from "
                + ", ".join(names)
            )
    if count <= (needed := len(set(wanted or [FEED]))):
        raise InputError(
            f"fitting takes more values than parameters, and there are {count} for {needed}: "
            "add rows or responses, or fit fewer"
        )


def _entries(
    problem: _Problem, found: Parameters, slopes: Slopes, fitted: Sequence[int]
) -> Iterator[dict[str, Any]]:
    """A held one is judged beside all that could be fitted, as judging each alone flatters."""
    likeness, widest = np.abs(slopes.likeness()), slopes.widest_set(fitted)
    for column, name in enumerate(problem.names):
        company = fitted if column in fitted else widest
        verdict, width = slopes.verdict(column, company)
        value, (low, high) = getattr(found, name), problem.bounds(name)
        if column in fitted and not 1.01 * low < value < high / 1.01:
            verdict, width = "at a bound", math.inf
        others = [each for each in company if each != column]
        like = None
        if others and verdict == "collinear":
            like = problem.names[others[likeness[column, others].argmax()]]
        rivals = slopes.rivals(column, fitted) if column in fitted and verdict in _KNOWN else {}
        ends = value * np.exp(list(rivals.values()))
        rests_on = [problem.names[each] for each in rivals]
        verdict = "conditional" if rivals else verdict
        sensitivity = 0.1 * rms(slopes.matrix[:, column])
        shown = column in fitted and width < _WIDEST_SHOWN
        yield {
            "name": name,
            "unit": Parameters.unit(name),
            "start": getattr(problem.start, name),
            "value": value,
            "fitted": column in fitted,
            "low": value / math.exp(width) if shown else None,
            "high": value * math.exp(width) if shown else None,
            "factor": math.exp(width) if width < _WIDEST_SHOWN else None,
            "sensitivity": sensitivity,
            "collinearity": slopes.collinearity([column, *others]) if sensitivity > FELT else None,
            "verdict": verdict,
            "like": like,
            "rests_on": rests_on,
            "widest": [float(ends.min()), float(ends.max())] if rivals else None,
            "finding": f"{'fitted' if column in fitted else 'held'}; {verdict}"
            + (f" with {like}" if like else "")
            + (f" on {rests_on[0]}" if rivals else ""),
        }


def _notes(
    problem: _Problem,
    found: Parameters,
    slopes: Slopes,
    fitted: Sequence[int],
    entries: Sequence[dict[str, Any]],
) -> Iterator[str]:
    if FEED in (problem.names[column] for column in fitted):
        yield (
            f"The feed's strength, {found.feed_ethanol:.2f} % v/v, is a fitted parameter and not "
            "a measurement. It also takes up errors in the values that were held."
        )
    yield (
        f"Intervals take the held values as exact, among them a vessel of {found.volume:g} L "
        f"with {found.air_flow:g} L/h of air at {found.temperature:g} °C."
    )
    for each in (e for e in entries if e["widest"]):
        yield (
            f"The table fixes {each['name']} only beside the held {', '.join(each['rests_on'])}. "
            f"With one of them off by up to a factor of two, it may be {each['widest'][0]:.3g} to "
            f"{each['widest'][1]:.3g} {each['unit']}."
        )
    if loose := [e["name"] for e in entries if e["fitted"] and e["verdict"] not in _KNOWN]:
        yield (
            f"Fitted, but not identified by this table: {', '.join(loose)}. Other values would "
            "fit as well, so do not quote these."
        )
    ratio = math.sqrt(np.sum(slopes.residuals**2) / (len(slopes.residuals) - len(fitted)))
    if ratio > _POOR:
        yield (
            f"The model misses the table by {ratio:.1f} standard deviations on average, so it "
            "does not explain these rows. Check the volume, the air flow and the units."
        )
    if np.isnan(problem.table.sd[~np.isnan(problem.table.values)]).any():
        yield f"Values without a standard deviation were given {ASSUMED_SD:.0%} of their mean."
