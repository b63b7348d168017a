"""Time fitting a trajectory with its backtest, and one step of it and of an outcome model.

    python -m benchmarks.trajectory_speed

It uses one thread, and all data are simulated.
The peak memory is that of the whole process, with the spectra in it.
"""

import resource
import sys
import time

import numpy as np
import orjson
from threadpoolctl import threadpool_limits

from brothwatch_drivers.simulators.cho import AXIS, simulate_batch
from brothwatch_models.axis import Axis
from brothwatch_models.model_file import dump_model
from brothwatch_models.trajectory import BatchData, fit_outcome, fit_trajectory

TIMES = 1000


def variables(count, inputs):
    random, times = np.random.default_rng(0), np.arange(TIMES) / 4
    path = np.sin(times[:, None] / random.uniform(40, 200, inputs) + random.uniform(0, 6, inputs))
    mixing = random.normal(0, 0.003, (4, inputs))
    batches = []
    for number in range(count):
        drift = random.normal(size=(TIMES, 4)).cumsum(axis=0) @ mixing
        batches.append(
            BatchData(str(number), times, path + drift + random.normal(0, 0.03, path.shape))
        )
    return Axis.variables(f"tag{at}" for at in range(inputs)), batches


def spectra(count):
    simulated = (simulate_batch(seed, interval_h=288 / (TIMES - 1)) for seed in range(count))
    return AXIS, [BatchData(str(at), each.hours, each.spectra) for at, each in enumerate(simulated)]


def step_time(follower, batch, checkpoint):
    """Microseconds a row: the best of five passes over a batch that the model has not seen."""
    rows, best = batch.rows(), np.inf
    for _ in range(5):
        monitor, start = follower(), time.perf_counter()
        for row in rows:
            monitor.step(row)
            if checkpoint:
                orjson.dumps(monitor.state())
        best = min(best, time.perf_counter() - start)
    return best / len(rows) * 1e6


def measure(axis, batches):
    start = time.perf_counter()
    model = fit_trajectory(axis, batches[1:])
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"{len(batches) - 1} batches x {TIMES} times x {len(axis):>4} values: fit {seconds:.1f} s, "
        f"peak {peak * (1 if sys.platform == 'darwin' else 1024) / 1e9:.2f} GB, "
        f"file {len(dump_model(model)) / 1e6:.1f} MB, "
        f"step {step_time(model.monitor, batches[0], False):.0f} µs, "
        f"with its checkpoint {step_time(model.monitor, batches[0], True):.0f} µs"
    )
    ends = {"end": {each.id: each.values[-1].mean() for each in batches[1:]}}
    start = time.perf_counter()
    outcome = fit_outcome(model, batches[1:], ends)
    seconds = time.perf_counter() - start
    step = step_time(lambda: outcome.forecaster({}), batches[0], False)
    print(f"  its outcome model: fit {seconds:.1f} s, step {step:.0f} µs")


if __name__ == "__main__":
    with threadpool_limits(1):
        measure(*variables(51, 5))
        measure(*variables(51, 30))
        measure(*spectra(21))
