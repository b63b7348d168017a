"""Time five-fold cross-validation of PLS with 1 to 15 components, beside ikpls.

    python -m benchmarks.cross_validation

ikpls runs in four ways: both algorithms, each through its fast cross-validation and fitted fold
by fold. Each ratio is against the quicker algorithm. Its predictions must equal Brothwatch's.
"""

import contextlib
import io
import time
from functools import partial

import numpy as np
from ikpls.fast_cross_validation.numpy import PLS as FastPLS
from ikpls.numpy import PLS
from threadpoolctl import threadpool_limits

from brothwatch_drivers.simulators.cho import AXIS, simulate_batch
from brothwatch_models.preprocessing import Chain
from brothwatch_models.recipe import DEFAULT_RECIPE
from brothwatch_models.regression import cross_validate

COMPONENTS = 15
POINTS = 1400
SETTINGS = {"center_X": True, "center_Y": True, "scale_X": False, "scale_Y": False, "copy": False}


def problem(n_rows):
    batches = [simulate_batch(seed, interval_h=288 * 5 / n_rows) for seed in range(5)]
    spectra = np.vstack([batch.spectra for batch in batches])
    x = Chain(AXIS, DEFAULT_RECIPE.steps).transform(spectra)[:n_rows, 400 : 400 + POINTS]
    y = np.concatenate([batch.truth["glucose"] for batch in batches])[:n_rows]
    folds = np.repeat(np.arange(5), len(batches[0].hours))[:n_rows]
    return np.ascontiguousarray(x), y, folds


def brothwatch(x, y, folds):
    return cross_validate(x, y, folds, COMPONENTS).predictions


def ikpls_fast(algorithm, x, y, folds):
    with contextlib.redirect_stdout(io.StringIO()):
        found = FastPLS(algorithm=algorithm, **SETTINGS).cross_validate(
            x, y, COMPONENTS, folds, lambda _, predicted: predicted, n_jobs=1, verbose=0
        )
    predictions = np.empty((len(y), COMPONENTS))
    for fold, predicted in found.items():
        predictions[folds == fold] = predicted[:, :, 0].T
    return predictions


def ikpls_by_fold(algorithm, x, y, folds):
    predictions = np.empty((len(y), COMPONENTS))
    for fold in np.unique(folds):
        out = folds == fold
        model = PLS(algorithm=algorithm, **SETTINGS)
        model.fit(x[~out], y[~out], COMPONENTS)
        predictions[out] = model.predict(x[out])[:, :, 0].T
    return predictions


def milliseconds(run, arguments):
    start = time.perf_counter()
    run(*arguments)
    return (time.perf_counter() - start) * 1e3


def main():
    contenders = {"Brothwatch": brothwatch}
    for algorithm in (1, 2):
        contenders[f"ikpls {algorithm}, fast cross-validation"] = partial(ikpls_fast, algorithm)
        contenders[f"ikpls {algorithm}, fold by fold"] = partial(ikpls_by_fold, algorithm)
    for n_rows, n_rounds in ((173, 15), (2000, 5)):
        arguments = problem(n_rows)
        for run in contenders.values():
            np.testing.assert_allclose(run(*arguments), brothwatch(*arguments), atol=1e-6)
        rounds = [
            [milliseconds(r, arguments) for r in contenders.values()] for _ in range(n_rounds)
        ]
        times = np.median(rounds, axis=0)
        print(f"{n_rows} x {POINTS}, one thread")
        for name, taken in zip(contenders, times, strict=True):
            print(f"  {name:34}{taken:8.1f} ms")
        for way, taken in (("its cross-validation", times[1::2]), ("fold by fold", times[2::2])):
            print(f"  {taken.min() / times[0]:.1f} x ikpls, {way} (target 2 x)")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
