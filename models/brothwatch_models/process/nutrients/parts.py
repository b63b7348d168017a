"""What is learned from the batches, and how it carries one batch ahead."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from brothwatch_models.arrays import FloatArray
from brothwatch_models.document import FROM_LIST, Array, Document, require_shape
from brothwatch_models.process.nutrients.fluxes import INPUTS, Solver
from brothwatch_models.process.nutrients.names import AMINO_ACIDS
from brothwatch_models.process.nutrients.runs import Ledger, Rates, integral
from brothwatch_models.process.nutrients.sigmoid import STEP_H, Course, Points, Sigmoid

# A measured rate may move by this share of its usual size before the network's answer is dropped.
MOST_MOVED = 0.25
# By default an amino acid has run out below this share of the medium's concentration.
DEPLETED_SHARE = 0.1


def _absent(value: object) -> bool:
    """Files from before a key was added lack it, and are written back as they were."""
    return value is None


class Correction(Document):
    """rate = intercept + growth * growth rate + network * the network's rate.

    Its error over a stretch has the SD `noise` / √(cell hours).
    """

    intercept: float
    growth: float
    network: float
    noise: float = Field(gt=0)

    def of(self, growth: FloatArray, network: FloatArray | float = 0.0) -> FloatArray:
        return self.intercept + self.growth * growth + self.network * network


class Shortage(Document):
    """Most fitted batches had run out of an amino acid by `out_h`.

    From there on their rates show only what was fed. `demand` is from the rates while it lasted.
    """

    out_h: float = Field(ge=0)
    demand: Correction


class Nutrient(Document):
    """One amino acid. `from_growth` also stands in where the network gives no answer."""

    start: float = Field(ge=0)
    usual: float = Field(gt=0)
    from_growth: Correction
    from_network: Correction | None
    course: Course
    shortage: Shortage | None = Field(default=None, exclude_if=_absent)


def depleted_level(start: float, usual: float) -> float | None:
    """None for what starts far below its usual level, and so is a product of the cells."""
    return DEPLETED_SHARE * start if start > 0.25 * usual else None


class Culture(Document):
    """Growth, and the range and the usual size of each measured rate that is read.

    `profiles` has shape (batches, steps, `INPUTS`): the fitted batches' measured rates. `vcd`
    has shape (2, steps): the lowest and the highest of their counts.
    """

    course: Course
    noise: float = Field(gt=0)
    ranges: dict[str, Annotated[tuple[float, float], FROM_LIST]]
    sizes: dict[str, float]
    profiles: Array
    vcd: Array | None = Field(default=None, exclude_if=_absent)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        require_shape("profiles", self.profiles, *self.course.own.shape, len(INPUTS))
        if self.vcd is not None:
            require_shape("vcd", self.vcd, 2, self.course.departure.size)
        return self


@dataclass
class Days:
    """A run's windows so far, with their measured rates and the network's answers.

    `inputs` has shape (windows, `INPUTS`), and `uptake` (windows, `AMINO_ACIDS`). Where a window
    has no answer its uptake is NaN, and `failures` says why.
    """

    ledger: Ledger
    windows: Rates
    inputs: FloatArray
    uptake: FloatArray
    failures: dict[int, str]
    likeness: FloatArray = field(init=False)

    @classmethod
    def of(cls, ledger: Ledger) -> "Days":
        windows = ledger.growth()
        inputs = np.column_stack([windows.values, ledger.exchanges(windows)])
        return cls(ledger, windows, inputs, np.full((len(inputs), len(AMINO_ACIDS)), np.nan), {})

    def ask(self, solver: Solver, sizes: Mapping[str, float]) -> None:
        """Put each window's rates to the network. A product that is not read counts as none."""
        read = np.array([name in sizes for name in INPUTS])
        most = MOST_MOVED * np.array([sizes.get(name, np.inf) for name in INPUTS]) + 1e-9
        for index, rates in enumerate(np.where(read, self.inputs, 0.0)):
            if np.isnan(rates).any():
                self.failures[index] = f"there is no rate of {INPUTS[np.isnan(rates).argmax()]}"
            elif (answer := solver.uptake(rates)) is None:
                self.failures[index] = "the network cannot give the measured growth and product"
            elif (far := np.abs(answer.moved) > most).any():
                self.failures[index] = f"the network cannot meet the rate of {INPUTS[far.argmax()]}"
            else:
                self.uptake[index] = answer.rates

    def inputs_at(self, times: FloatArray) -> FloatArray:
        """Shape (times, `INPUTS`). NaN outside the windows."""
        padded = np.vstack([self.inputs, np.full(len(INPUTS), np.nan)])
        return padded[np.searchsorted(self.windows.end, times)]

    def compare(self, culture: Culture) -> None:
        """Weigh the fitted batches by how like their measured rates were to this one's so far.

        Clones and processes part ways late, in what their early uptake does not show. The kernel
        is half an SD wide, and the mean of all counts as much as the nearest batch.
        """
        steps = (np.arange(culture.profiles.shape[1]) + 0.5) * STEP_H
        read = [INPUTS.index(name) for name in culture.sizes]
        own, theirs = self.inputs_at(steps)[:, read], culture.profiles[:, :, read]
        cells = np.exp(np.interp(steps, self.ledger.counted, self.ledger.log_cells))
        weights = cells[:, None] * ~np.isnan(own)
        apart = np.nansum(weights * (theirs - own) ** 2, axis=1)
        spread = (weights * theirs.var(axis=0)).sum(axis=0)
        self.likeness = np.zeros(len(theirs))
        if (told := spread > 0).any():
            distance = (apart[:, told] / spread[told]).mean(axis=1)
            kernel = np.exp(-2 * (distance - distance.min()))
            self.likeness = kernel / (kernel.sum() + 1)

    def to_json(self) -> dict[str, list[float]]:
        """The measured rates: of growth in 1/day, of titer in ng, the rest in pmol/cell/day."""
        rates = dict(zip(INPUTS, (24 * self.inputs.T).tolist(), strict=True))
        return {"start": self.windows.start.tolist(), "end": self.windows.end.tolist(), **rates}

    @cached_property
    def growth(self) -> FloatArray:
        """Dying cells give nothing back."""
        return np.maximum(self.windows.values, 0)

    def corrected(self, name: str, nutrient: Nutrient) -> Points:
        rates = nutrient.from_growth.of(self.growth)
        noise = np.full(len(rates), nutrient.from_growth.noise)
        if better := nutrient.from_network:
            uptake = self.uptake[:, AMINO_ACIDS.index(name)]
            rates = np.where(np.isnan(uptake), rates, better.of(self.growth, uptake))
            noise[~np.isnan(uptake)] = better.noise
        return Points(self.windows.nodes, rates, noise / np.sqrt(self.windows.cell_hours))


class Timeline(NamedTuple):
    """Times in order, each with the count of feeds before it. A feed's time comes twice."""

    times: FloatArray
    feeds: np.ndarray

    @classmethod
    def of(cls, ledger: Ledger, end: float, extra: Sequence[float] | FloatArray) -> "Timeline":
        fed = np.unique(ledger.feed_times[ledger.feed_times <= end])
        assays = [ledger.balance(name).times[-1:] for name in AMINO_ACIDS]
        times = np.unique(np.concatenate([np.arange(0, end), [end], fed, extra, *assays]))
        feeds = np.append(ledger.feeds_by(times), ledger.feeds_by(fed, after=True))
        times = np.append(times, fed)
        order = np.lexsort((feeds, times))
        return cls(times[order], feeds[order])


class Path(NamedTuple):
    """One amino acid along a timeline.

    `turnover` is all that the cells take or give after `anchor`, the time of the last assay.
    `sparing` is `values` if the cells took no more than did the fitted batches that had run out.
    """

    values: FloatArray
    sparing: FloatArray
    rates: FloatArray
    turnover: FloatArray
    sigmoid: Sigmoid
    anchor: float | None


def cells_along(days: Days, culture: Culture, line: Timeline) -> FloatArray:
    """VCD times dilution: as counted, and then along the sigmoid through the growth so far."""
    ledger, windows = days.ledger, days.windows
    noise = np.full(len(windows.values), culture.noise)
    course = culture.course.like(days.likeness)
    sigmoid = course.through(Points(windows.nodes, windows.values, noise))
    grown = integral(line.times, course.rate(sigmoid, line.times))
    # Exact after the last count, and before a first one that came late.
    offset = ledger.log_cells - np.interp(ledger.counted, line.times, grown)
    between = (ledger.counted[0] <= line.times) & (line.times <= ledger.counted[-1])
    outside = grown + np.where(line.times < ledger.counted[0], offset[0], offset[-1])
    logs = np.where(between, np.interp(line.times, ledger.counted, ledger.log_cells), outside)
    return np.exp(np.minimum(logs, 20))


def carry(
    days: Days, name: str, nutrient: Nutrient, line: Timeline, cells: FloatArray, *, assays: bool
) -> Path:
    """From the last assay, or else from the medium, to the end of the timeline."""
    ledger, points = days.ledger, days.corrected(name, nutrient)
    times, balances = ledger.balance(name)
    anchor, balance = None, nutrient.start
    if assays and len(times):
        anchor, balance = float(times[-1]), float(balances[-1])
        own = ledger.measured(name)
        noise = (nutrient.from_network or nutrient.from_growth).noise / np.sqrt(own.cell_hours)
        # A stretch that ends with next to nothing left shows only what there was to take.
        least = depleted_level(nutrient.start, nutrient.usual) or -np.inf
        free = ledger.level(name, own.end) > least
        joined = zip(points, (own.nodes[free], own.values[free], noise[free]), strict=True)
        points = Points(*(np.concatenate(each) for each in joined))
    course = nutrient.course.like(days.likeness)
    sigmoid = course.through(points)
    rates = seen = course.rate(sigmoid, line.times)
    if short := nutrient.shortage:
        demand = short.demand.of(_growth_along(line.times, cells))
        rates = np.where(line.times >= short.out_h, np.minimum(seen, demand), seen)
    first = int(np.searchsorted(line.times, anchor or 0.0))
    passed = integral(line.times, np.array([rates, seen, np.abs(seen)]) * cells)
    passed -= passed[:, first, None]
    amounts = balance + passed[:2] + ledger.totals(name)[line.feeds]
    # Cells cannot take what is not there, and owe nothing to the next feed.
    amounts[:, first:] -= np.minimum(np.minimum.accumulate(amounts[:, first:], axis=1), 0)
    values, sparing, turnover = np.maximum([*amounts, passed[2]], 0) / ledger.totals()[line.feeds]
    return Path(values, sparing, rates, turnover, sigmoid, anchor)


def _growth_along(times: FloatArray, cells: FloatArray) -> FloatArray:
    """In 1/h, over the day round each time, and never negative."""
    ends = np.clip([times - 12, times + 12], times[0], times[-1])
    before, after = np.interp(ends, times, np.log(np.maximum(cells, 1e-300)))
    return np.asarray(np.maximum(after - before, 0) / np.maximum(ends[1] - ends[0], 1e-9))


def error_scale(path: Path, nutrient: Nutrient) -> FloatArray:
    """What an error is measured against. Validation finds how many of these hold 95 %."""
    return 0.05 * nutrient.usual + 0.1 * path.turnover
