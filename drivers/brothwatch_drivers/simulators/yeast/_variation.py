"""Slow, random change within a batch."""

import numpy as np

from brothwatch_models.arrays import FloatArray


def wander(rng: np.random.Generator, hours: FloatArray, spread: float) -> FloatArray:
    """Waves of 4 to 40 h, with standard deviation `spread`. The draws do not depend on `hours`."""
    periods, phases = rng.uniform(4, 40, 4), rng.uniform(0, 1, 4)
    waves = np.sin(2 * np.pi * (hours[:, None] / periods + phases))
    return np.asarray(spread * waves.sum(axis=1) / np.sqrt(2))
