"""Time the scoring of one spectrum: 3326 points, four targets, with T² and Q.

    python benchmarks/scoring.py

Every contender runs the default recipe with the same components, and must give the same numbers.
Only Brothwatch also screens the spectrum and works out intervals and qualities.
"""

import time

import numpy as np
import sklearn
from chemotools.derivative import SavitzkyGolay
from chemotools.outliers import HotellingT2, QResiduals
from chemotools.scatter import StandardNormalVariate
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from brothwatch_drivers.simulators.cho import AXIS, simulate_batch
from brothwatch_models.calibration import calibrate

TARGETS = ("glucose", "lactate", "vcd", "ammonium")
ROUNDS = 15


def history():
    batches = [simulate_batch(seed, interval_h=2) for seed in range(7)]
    spectra = np.vstack([batch.spectra[batch.sample_rows] for batch in batches])
    references = {name: np.concatenate([b.samples[name] for b in batches]) for name in TARGETS}
    groups = [str(at) for at, batch in enumerate(batches) for _ in batch.sample_rows]
    return spectra, references, groups


def default_steps():
    return SavitzkyGolay(15, 2, 1, mode="interp"), StandardNormalVariate()


def with_chemotools(spectra, references, components):
    """The peers at their quickest: one preprocessing for all, and optional checks turned off."""
    steps = make_pipeline(*default_steps())
    x = steps.fit_transform(spectra)
    models = [PLSRegression(components[n], scale=False).fit(x, references[n]) for n in TARGETS]
    charts = [(HotellingT2(m).fit(x), QResiduals(m, method="percentile").fit(x)) for m in models]
    to_sample_variance = (len(x) - 1) / len(x)  # chemotools divides by n

    def score(spectrum):
        with sklearn.config_context(assume_finite=True):
            row = steps.transform(spectrum[None])
            return [
                (
                    model.predict(row)[0],
                    t2.predict_residuals(row, validate=False)[0] * to_sample_variance,
                    q.predict_residuals(row, validate=False)[0],
                )
                for model, (t2, q) in zip(models, charts, strict=True)
            ]

    return score, models, x.mean(axis=0)


def with_pipelines(spectra, references, components):
    """The same peers as their manuals use them: a Pipeline a target, handed to each chart."""
    parts = []
    for name in TARGETS:
        regression = PLSRegression(components[name], scale=False)
        pipeline = make_pipeline(*default_steps(), regression).fit(spectra, references[name])
        q = QResiduals(pipeline, method="percentile").fit(spectra)
        parts.append((pipeline, HotellingT2(pipeline).fit(spectra), q))
    to_sample_variance = (len(spectra) - 1) / len(spectra)

    def score(spectrum):
        row = spectrum[None]
        return [
            (
                pipeline.predict(row)[0],
                t2.predict_residuals(row)[0] * to_sample_variance,
                q.predict_residuals(row)[0],
            )
            for pipeline, t2, q in parts
        ]

    return score


def with_scipy(models, mean):
    parts = [
        (
            np.ascontiguousarray(model.x_rotations_.T),
            np.ascontiguousarray(model.x_loadings_.T),
            model.y_loadings_[0],
            model.intercept_[0],
            1 / model.x_scores_.var(axis=0, ddof=1),
        )
        for model in models
    ]

    def score(spectrum):
        x = savgol_filter(spectrum, 15, 2, deriv=1)
        centred = (x - x.mean()) / x.std() - mean
        found = []
        for rotations, loadings, y_loadings, intercept, precisions in parts:
            scores = rotations @ centred
            residual = centred - scores @ loadings
            found.append(
                (scores @ y_loadings + intercept, scores**2 @ precisions, residual @ residual)
            )
        return found

    return score


def microseconds(score, spectra):
    start = time.perf_counter()
    for spectrum in spectra:
        score(spectrum)
    return (time.perf_counter() - start) / len(spectra) * 1e6


def main():
    spectra, references, groups = history()
    model = calibrate(AXIS, spectra, references, groups=groups)
    components = {name: t["components"] for name, t in model.summary()["targets"].items()}
    scorer = model.scorer(AXIS)
    chemotools, models, mean = with_chemotools(spectra, references, components)
    pipelines = with_pipelines(spectra, references, components)
    scipy = with_scipy(models, mean)

    new = simulate_batch(100, interval_h=2).spectra
    for spectrum in new[::10]:
        ours = [(p.value, p.t2, p.q) for p in scorer.score(spectrum).values()]
        for peer in (scipy, chemotools, pipelines):
            np.testing.assert_allclose(ours, peer(spectrum), rtol=1e-7)

    contenders = [
        ("Brothwatch", scorer.score, new, None),
        ("plain SciPy", scipy, new[:50], 5),
        ("scikit-learn with chemotools, tuned", chemotools, new[:10], 200),
        ("the same, a Pipeline a target", pipelines, new[:3], 200),
    ]
    # Taking turns spreads any other load on the machine over all of them.
    rounds = [
        [microseconds(score, rows) for _, score, rows, _ in contenders] for _ in range(ROUNDS)
    ]
    times = np.median(rounds, axis=0)
    print(f"One spectrum of {len(AXIS)} points, one thread; components {components}")
    for (name, _, _, goal), taken in zip(contenders, times, strict=True):
        ratio = f"{taken / times[0]:7.1f} x  (target {goal} x)" if goal else ""
        print(f"{name:36}{taken:9.1f} µs{ratio}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
