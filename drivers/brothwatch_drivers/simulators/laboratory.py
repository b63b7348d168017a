"""What a simulated laboratory reports."""

from collections.abc import Mapping

import numpy as np

from brothwatch_models.arrays import FloatArray, IntArray


def analyse(
    rng: np.random.Generator,
    truth: Mapping[str, FloatArray],
    rows: IntArray,
    errors: Mapping[str, tuple[float, float]],
) -> dict[str, FloatArray]:
    """The values at `rows`, each with a standard deviation of (a share of it, a floor)."""
    samples = {}
    for name, (share, floor) in errors.items():
        true = truth[name][rows]
        reported = true + np.hypot(share * true, floor) * rng.standard_normal(len(rows))
        samples[name] = np.maximum(reported, 0).round(3)
    return samples
