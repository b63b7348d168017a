"""Simulated fed-batch runs, and a network of 16 reactions. Both are made up.

The runs are stepped in amounts and litres, which shares nothing with the balances under test.
"""

import csv
import json
from functools import cache

import numpy as np

from brothwatch_drivers.formats.content import Content
from brothwatch_drivers.formats.networks import read_network
from brothwatch_models.process.nutrients import Feed, Run, fit_forecast, parse_roles, prepare

MEDIUM = {"glucose": 40, "lactate": 0, "glutamine": 9, "titer": 0}
MEDIUM |= {"leucine": 4, "serine": 5, "asparagine": 3, "alanine": 0.2}
FEED = {"glucose": 300, "glutamine": 20, "leucine": 12, "serine": 14, "asparagine": 4}
AMINO_ACIDS = ["leucine", "serine", "asparagine", "alanine"]
FEED_DAYS, DAYS, DRAWN_ML = (3, 5, 7, 9), 12, 20.0

_REACTIONS = {
    **{f"EX_{name}": {name: -1} for name in ("lac", "gln", "leu", "ser")},
    "EX_glc": {"glc": -1},
    "asn_in": {"asn": 1},
    "ferment": {"glc": -1, "lac": 2, "atp": 2},
    "respire": {"glc": -1, "atp": 30},
    "burn_gln": {"gln": -1, "atp": 15},
    "burn_leu": {"leu": -1, "atp": 30},
    "upkeep": {"atp": -1},
    "grow": {"leu": -0.5, "ser": -0.6, "asn": -0.4, "atp": -20},
    "make": {"leu": -100, "ser": -160, "atp": -4000, "igg": 1},
    "DM_igg": {"igg": -1},
    "dead_end": {"ser": -1, "waste": 1},
    "dead_end_2": {"waste": -1, "more_waste": 1},
}
ROLES = """
[reactions]
growth = "grow"
product = "DM_igg"
glucose = "EX_glc"
lactate = "EX_lac"
Gln = "EX_gln"
leu = "EX_leu"
serine = "EX_ser"
asparagine = "asn_in"
"""


def network_file():
    names = sorted({name for each in _REACTIONS.values() for name in each})
    reactions = [
        {"id": name, "metabolites": each, "lower_bound": 0, "upper_bound": 10}
        for name, each in _REACTIONS.items()
    ]
    metabolites = [{"id": name, "compartment": "c"} for name in names]
    document = {"id": "toy", "reactions": reactions, "metabolites": metabolites, "genes": []}
    return json.dumps(document).encode()


@cache
def network(method="minimum_uptake"):
    return prepare(read_network(Content.of("toy.json", network_file())), parse_roles(ROLES), method)


@cache
def simulate(seed, noise=0.01, rescue=0.0):
    """A row a day, with that day's feed, and the hour at which asparagine falls to 0.3 mmol/L.

    Alanine follows nothing that is measured. `rescue` is mmol of asparagine, added on day 7.
    """
    rng = np.random.default_rng(seed)
    fastest, middle = rng.normal(0.033, 0.0015), rng.normal(110, 4)
    making, whim = rng.uniform(2e-4, 9e-4), rng.uniform(0, 2e-3)
    litres, cells, step, rows, runs_out = 1.0, 0.3, 0.1, [], None
    amounts = {name: float(value) for name, value in MEDIUM.items()}
    for tick in range(round(24 * DAYS / step) + 1):
        hour, day = tick * step, tick // 240
        if tick % 240 == 0:
            row = {"vcd": cells / litres} | {n: each / litres for n, each in amounts.items()}
            row = {name: value * rng.normal(1, noise) for name, value in row.items()}
            added = 50.0 * (day in FEED_DAYS)
            rows.append({"time": 24.0 * day, **row, "sample_volume": DRAWN_ML, "feed": added})
            left = 1 - DRAWN_ML / 1000 / litres
            amounts = {n: left * a + FEED.get(n, 0) * added / 1000 for n, a in amounts.items()}
            cells, litres = cells * left, litres * left + added / 1000
        amounts["asparagine"] += rescue * (tick == 7 * 240)
        growth = fastest / (1 + np.exp((hour - middle) / 14))
        rates = {"glucose": -0.015 - growth, "lactate": 0.002 + growth, "titer": making}
        rates |= {"glutamine": -0.001 - 0.2 * growth, "alanine": whim}
        rates |= {"leucine": -0.15 * growth - making, "serine": -0.2 * growth - 1.5 * making}
        rates["asparagine"] = -0.25 * growth - 1.2e-3
        amounts = {n: max(0, a + rates[n] * cells * step) for n, a in amounts.items()}
        cells *= np.exp(growth * step)
        if runs_out is None and amounts["asparagine"] / litres < 0.3:
            runs_out = hour
    rows[0]["volume"] = 1000.0
    return rows, runs_out


def rows_of(seed, assayed=range(0, DAYS + 1, 2)):
    return [
        {n: v for n, v in row.items() if n not in AMINO_ACIDS or day in assayed}
        for day, row in enumerate(simulate(seed)[0])
    ]


def run_of(seed, rows=None):
    rows = rows or rows_of(seed)
    names = {name for row in rows for name in row} - {"time", "feed"}
    values = {name: [(row["time"], row[name]) for row in rows if name in row] for name in names}
    return Run.of(f"B{seed}", values, [Feed(row["time"], row["feed"], FEED) for row in rows])


@cache
def fitted(with_network=True):
    return fit_forecast(list(map(run_of, range(8))), network=network() if with_network else None)


def unit_of(name):
    return {"vcd": "1e6/mL", "titer": "g/L"}.get(name, "mM" if name in MEDIUM else "mL")


def write_tables(folder, seeds):
    names = ["vcd", *MEDIUM, "volume", "sample_volume", "feed"]
    with (folder / "runs.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["batch", "time", *(f"{name} ({unit_of(name)})" for name in names)])
        for seed in seeds:
            writer.writerows([f"B{seed}", r["time"], *map(r.get, names)] for r in rows_of(seed))
    lines = [["solution", *(f"{name} (mM)" for name in FEED)], ["Feed", *FEED.values()]]
    (folder / "solutions.csv").write_text("\n".join(",".join(map(str, each)) for each in lines))
    return [folder / "runs.csv", "--solutions", folder / "solutions.csv"]
