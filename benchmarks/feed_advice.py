"""Feed advice in closed loop, on simulated reactors, through the service.

    python -m benchmarks.feed_advice [FIRST_SEED]

Calibrations are fitted on the seeds below 20, and the control laws were worked out on seeds from
100. The figures come from seeds from 500. This takes a minute or so.
"""

import sys
import time

import numpy as np

from benchmarks import closed_loop as loops
from benchmarks.closed_loop import SET_POINT, Loop, close_loops, failing
from brothwatch_drivers.simulators import cho, yeast
from brothwatch_models.advice import Advice, Advisor, Drawn, Feeds

SEEDS, ONSET_H, MENDED_H = 5, 100, 112
FAULTS = ("dark", "silent", "stuck", "1 g/L low", "half")


def hold_glucose(first):
    def loop(n, hours, **more):
        return Loop(cho.Reactor(first + n), loops.CHO_ADVICE, hours, sample_h=24, **more)

    whole = [loop(n, 288) for n in range(SEEDS)]
    faulty = {k: loop(n, 150, probe=failing(k, ONSET_H, MENDED_H)) for n, k in enumerate(FAULTS)}
    for n in range(SEEDS):
        faulty[f"drifts low, {first + n}"] = loop(n, 200, probe=failing("drifts low", ONSET_H))
    close_loops([*whole, *faulty.values()], cho.AXIS, loops.cho_calibration(), 1, restart_h=106)

    print(f"CHO: true glucose within 0.5 g/L of {SET_POINT:g} g/L (target 95 % of the batch)")
    for n, each in enumerate(whole):
        error = np.abs(each.series("glucose") - SET_POINT)
        withheld = np.mean([rate is None for rate in each.rates])
        print(
            f"  seed {first + n}: {np.mean(error <= 0.5):.1%}, at worst {error.max():.2f} g/L; "
            f"withheld {withheld:.1%}"
        )
    print(f"CHO: a probe fault from {ONSET_H} to {MENDED_H} h, and a restart at 106 h")
    for kind, each in faulty.items():
        glucose = each.series("glucose")[ONSET_H:]
        withheld = [h for h, rate in enumerate(each.rates) if rate is None and h >= ONSET_H]
        print(
            f"  {kind}: true glucose {glucose.min():.2f} to {glucose.max():.2f} g/L, at the end "
            f"{glucose[-1]:.2f}; withheld for {len(withheld)} h from {withheld[:1]} h"
        )


def keep_oxidative(first):
    settings = {
        "as stated": loops.YEAST_ADVICE,
        "uptake set 60 % too high": loops.YEAST_ADVICE | {"uptake": 0.45},
        "the same, blind to ethanol": loops.YEAST_ADVICE
        | {"uptake": 0.45, "ethanol_low": 98, "ethanol_high": 99},
    }
    runs = {
        title: [Loop(yeast.Reactor(first + n), advice, loops.YEAST_HOURS) for n in range(SEEDS)]
        for title, advice in settings.items()
    }
    every = [loop for own in runs.values() for loop in own]
    close_loops(every, yeast.AXIS, loops.yeast_calibration(), 0.25)
    print("Yeast: g of biomass per g of glucose, advised / a fixed feed of the same total")
    for title, own in runs.items():
        figures = []
        for n, loop in enumerate(own):
            start, fixed = (
                yeast.Reactor(first + n).truth,
                loops.on_fixed_feed(first + n, loop, 0.25),
            )
            advised = loops.yield_of(start, loop.truth[-1])
            figures.append(f"{advised:.3f}/{loops.yield_of(start, fixed):.3f}")
        ethanol = max(loop.series("ethanol").max() for loop in own)
        biomass = np.median([loop.series("biomass")[-1] for loop in own])
        withheld = np.mean([rate is None for loop in own for rate in loop.rates])
        print(f"  {title}: {'  '.join(figures)}")
        print(
            f"    ethanol to {ethanol:.2f} g/L, biomass {biomass:.1f} g/L, withheld {withheld:.1%}"
        )


def time_laws(hours=288):
    """CPU time, over a batch with a reading and a recorded feed every 15 minutes."""
    times = np.arange(0, hours, 0.25).tolist()
    feeds = Feeds([(hour, hour + 0.25, 0.001, 0.1) for hour in times])
    noise = np.random.default_rng(0).normal(0, 0.03, (len(times), 2))
    for settings in (loops.CHO_ADVICE, loops.YEAST_ADVICE):
        began = time.process_time()
        model = Advice.from_json(settings)
        made, advisor, inputs = time.process_time(), Advisor(model), model.law.inputs
        samples = [Drawn(hour, {inputs[0]: 4.0}) for hour in range(0, hours, 24)]
        for hour, values in zip(times, np.add(noise, (4, 0)).tolist(), strict=True):
            advisor.step(hour, values[: len(inputs)], feeds, samples)
        step = (time.process_time() - made) / len(times)
        print(f"{model.law.law}: made in {1e3 * (made - began):.1f} ms, step {1e6 * step:.0f} µs")


if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else 500
    time_laws()
    keep_oxidative(seed)
    hold_glucose(seed)
