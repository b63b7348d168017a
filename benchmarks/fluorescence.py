"""Errors of fluorescence calibrations on unseen simulated yeast batches, in % of their range.

python -m benchmarks.fluorescence
"""

import numpy as np

from brothwatch_drivers.simulators import yeast
from brothwatch_models.calibration import calibrate
from brothwatch_models.recipe import parse_recipe

TARGETS = ("biomass", "ethanol")
RECIPES = {
    "centring only": "[regression]",
    "difference and running mean": (
        'steps = [{ kind = "difference", first = 5 }, { kind = "running_mean", window = 8 }]'
    ),
}


def references(batch, name):
    values = np.full(len(batch.hours), np.nan)
    values[batch.sample_rows] = batch.samples[name]
    return values


def errors(scorer, batch):
    rows = scorer.score_many(batch.spectra, batches=["new"] * len(batch.hours))
    misses = {name: [row[name].value for row in rows] - batch.truth[name] for name in TARGETS}
    return [100 * np.sqrt(np.mean(misses[n] ** 2)) / np.ptp(batch.truth[n]) for n in TARGETS]


def main():
    known = [yeast.simulate_batch(seed, interval_h=0.25) for seed in range(20)]
    unseen = [yeast.simulate_batch(seed, interval_h=0.25) for seed in range(100, 130)]
    for title, recipe in RECIPES.items():
        model = calibrate(
            yeast.AXIS,
            np.vstack([batch.spectra for batch in known]),
            {name: np.concatenate([references(each, name) for each in known]) for name in TARGETS},
            recipe=parse_recipe(recipe),
            batches=[str(number) for number, batch in enumerate(known) for _ in batch.hours],
        )
        found = np.array([errors(model.scorer(yeast.AXIS), batch) for batch in unseen])
        for name, each in zip(TARGETS, found.T, strict=True):
            within = f"within 5 % in {np.sum(each <= 5)} of {len(each)}"
            print(f"{title}, {name}: median {np.median(each):.1f}, most {each.max():.1f}, {within}")


if __name__ == "__main__":
    main()
