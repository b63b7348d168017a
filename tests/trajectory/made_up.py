"""Small simulated batches whose truth is plain."""

import numpy as np

from brothwatch_models.axis import Axis
from brothwatch_models.trajectory import BatchData, Row

AXIS = Axis.variables(["biomass", "glucose", "lactate", "oxygen"], {"glucose": "g/L"})
HOURS = np.arange(31.0)
NOISE = np.array([0.1, 0.2, 0.05, 1.0])
LINE = Axis.line(np.arange(400, 1600, 4), "cm-1")


def path(times):
    return np.column_stack([1 + times / 3, 30 - times, 2 * np.sin(times / 10), 80 - times**2 / 20])


def batch(seed, times=HOURS):
    random = np.random.default_rng(seed)
    scatter = (
        random.normal(size=(len(times), 4)) + 0.7 * random.normal() + 0.5 * random.normal(size=4)
    )
    return BatchData(f"B{seed}", times, path(times) + NOISE * scatter)


def references(count=20, times=HOURS):
    return [batch(seed, times) for seed in range(count)]


def average(times=HOURS, **upsets):
    """The true path, but for `name=(start, end, size in noise SD)`."""
    values = path(times)
    for name, (start, end, size) in upsets.items():
        at = AXIS.names.index(name)
        values[(times >= start) & (times <= end), at] += size * NOISE[at]
    return BatchData("new", times, values)


def ragged(seed):
    """Uneven times, its own length, a slow input and random gaps."""
    random = np.random.default_rng([seed, 1])
    found = batch(seed, np.sort(random.uniform(0, random.uniform(24, 32), 45)))
    found.values[np.arange(45) % 4 > 0, 2] = np.nan
    found.values[random.random(found.values.shape) < 0.1] = np.nan
    return found


def only(row, *positions):
    """What an instrument that measures some of the inputs would send."""
    return Row(row.time, np.where(np.isin(np.arange(4), positions), row.values, np.nan))


def raised(steps, kind="deviation"):
    """The times of the abnormal verdicts."""
    return [s.output["time"] for s in steps if getattr(s, kind) and getattr(s, kind).abnormal]


def peak(centre, width=12):
    return np.exp(-(((LINE.points - centre) / width) ** 2))


def spectra(seed, extra_lactate=0.0):
    """Glucose falls and lactate rises, on fluorescence that grows at the batch's own rate."""
    random = np.random.default_rng(seed)
    glucose = (60 - HOURS) * random.normal(1, 0.03)
    lactate = HOURS * random.normal(1, 0.03) + extra_lactate * (HOURS >= 15)
    glow = 200 + 10 * HOURS * random.normal(1, 0.1)
    clean = np.outer(glucose, peak(1125)) + np.outer(lactate, peak(855)) + 300 * peak(1450, 60)
    clean += np.outer(glow, peak(700, 700))
    return BatchData(f"S{seed}", HOURS, clean + random.normal(0, 0.3, clean.shape))
