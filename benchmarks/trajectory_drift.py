"""How often drift is reported in steady batches, and how soon after a slow shift begins.

    python -m benchmarks.trajectory_drift

All batches are simulated. Drift is judged after each new batch, on laboratory values and on whole
Raman spectra. In the shifting batches, each grows 1 % slower than the one before.
"""

import math

import numpy as np
from threadpoolctl import threadpool_limits

from brothwatch_drivers.simulators.cho import AXIS, Fault, simulate_batch
from brothwatch_models.axis import Axis
from brothwatch_models.trajectory import BatchData, check_batch, fit_trajectory, judge_drift
from brothwatch_models.trajectory.drift import FALSE_ALARM_RATE

SETS, REFERENCES, NEW = 40, 20, 20
FIRST_SEED, SEEDS_A_SET = 80_000, 100
SLOWER = 0.01
NAMES = ("glucose", "lactate", "vcd")
AXES = {"laboratory values": Axis.variables(NAMES), "whole spectra": AXIS}


def simulated(seed, slower=0.0):
    """One batch, for each of the axes."""
    fault = Fault("slow_growth", 0.0, slower) if slower else None
    run, name = simulate_batch(seed, interval_h=12, fault=fault), f"simulated-{seed}"
    samples = np.column_stack([run.samples[each] for each in NAMES])
    return BatchData(name, run.hours[run.sample_rows], samples), BatchData(
        name, run.hours, run.spectra
    )


def states(model, batches):
    summaries = [(each.id, check_batch(model, each).summary) for each in batches]
    return [judge_drift(model, summaries[: at + 1])["state"] for at in range(len(batches))]


def main():
    steady, shifting = ({inputs: [] for inputs in AXES} for _ in range(2))
    for first in range(FIRST_SEED, FIRST_SEED + SETS * SEEDS_A_SET, SEEDS_A_SET):
        good = [simulated(first + at) for at in range(REFERENCES + NEW)]
        slow = [simulated(first + len(good) + at, SLOWER * (at + 1)) for at in range(NEW)]
        for at, (inputs, axis) in enumerate(AXES.items()):
            model = fit_trajectory(axis, [each[at] for each in good[:REFERENCES]])
            steady[inputs].append(states(model, [each[at] for each in good[REFERENCES:]]))
            shifting[inputs].append(states(model, [each[at] for each in slow]))
    print(f"Simulated: {SETS} sets of {REFERENCES} references, each with {NEW} new batches")
    for inputs in AXES:
        told = np.array(steady[inputs])
        false, judged = told == "drift", (told != "not_judged").sum()
        delays = [
            own.index("drift") + 1 if "drift" in own else math.inf for own in shifting[inputs]
        ]
        print(
            f"  {inputs}: false drift in {false.sum() / judged:.1%} of {judged} answers (stated "
            f"{FALSE_ALARM_RATE:.0%}), and at some time in {false.any(axis=1).sum()} sets; "
            f"the shift is found in {np.isfinite(delays).sum()}, "
            f"in half of them by batch {np.median(delays):g}"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
