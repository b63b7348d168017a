"""Mass balances of an aerobic yeast batch.

Respiration is a bottleneck, as in Sonnleitner and Käppeli's model: glucose that does not fit
through it overflows to ethanol. Once glucose is gone, the cells take a while to make the enzymes
for that ethanol, and then grow on it. The constants describe a plausible strain, and no real one.
"""

import numpy as np

from brothwatch_drivers.simulators.yeast._variation import wander
from brothwatch_models.arrays import FloatArray

DURATION_H = 24.0

_STEPS_PER_H = 100
_STEP_H = 1 / _STEPS_PER_H
_ETHANOL_PER_GLUCOSE = 0.46  # g/g, of what overflows
_STRIPPING = 0.006  # of the ethanol, per hour, into the off-gas
_STATES = ("glucose", "ethanol", "biomass", "late", "respiring", "overflow", "starved", "released")


def grow(rng: np.random.Generator, hours: FloatArray) -> dict[str, FloatArray]:
    """Integrate one batch on a fine grid, and give its state at `hours`.

    Glucose, ethanol and biomass are in g/L, as is `late`, the biomass made from ethanol.
    `respiring` (adapted to ethanol), `overflow` and `starved` run from 0 to 1. `released` is the
    biomass integrated over time, in g h/L.
    """
    grid = np.arange(round(DURATION_H * _STEPS_PER_H) + 1) / _STEPS_PER_H
    glucose, biomass = 30 * rng.lognormal(0, 0.03), 0.8 * rng.lognormal(0, 0.15)
    ethanol = 0.2 * rng.lognormal(0, 0.3)  # carried in with the inoculum
    uptake, bottleneck, ethanol_uptake = np.array([2.3, 0.3, 0.2]) * rng.lognormal(0, 0.05, 3)
    yields = np.array([0.49, 0.07, 0.58]) * rng.lognormal(0, 0.025, 3)
    respired_yield, overflow_yield, ethanol_yield = yields.tolist()
    lag_h, adaptation_h = rng.lognormal(-0.2, 0.3), rng.lognormal(0.4, 0.2)
    vigour = np.exp(wander(rng, grid, 0.04)) * (1 - np.exp(-grid / lag_h))

    rows, late, respiring, starved, released = [], 0.0, 0.0, 0.0, 0.0
    for active in vigour.tolist():
        taken = min(active * uptake * glucose / (glucose + 0.3), glucose / biomass / _STEP_H)
        respired = min(taken, bottleneck)
        spilled = taken - respired
        burnt = active * ethanol_uptake * respiring * ethanol / (ethanol + 0.25)
        burnt *= 1 - respired / bottleneck
        overflow = spilled / uptake
        rows.append((glucose, ethanol, biomass, late, respiring, overflow, starved, released))

        cells = biomass * _STEP_H
        growth = respired_yield * respired + overflow_yield * spilled + ethanol_yield * burnt
        glucose = max(glucose - taken * cells, 0.0)
        ethanol += (_ETHANOL_PER_GLUCOSE * spilled - burnt) * cells - _STRIPPING * ethanol * _STEP_H
        biomass += (growth - 0.004 * starved) * cells
        late += ethanol_yield * burnt * cells
        respiring += (0.2 / (0.2 + glucose) - respiring) * _STEP_H / adaptation_h
        starved += (0.3 / (0.3 + glucose + ethanol) - starved) * _STEP_H
        released += cells
    series = zip(_STATES, np.array(rows).T, strict=True)
    return {name: np.interp(hours, grid, line) for name, line in series}
