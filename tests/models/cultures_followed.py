"""What a forecast or a feed advice makes of one simulated batch."""

import numpy as np

from brothwatch_models.advice import Advisor, Feeds
from brothwatch_models.process.nutrients import Forecaster
from tests.nutrients.cultures import run_of

HOURS = np.arange(0, 8, 0.5)
INPUTS = {"glucose": 3.4 - 0.08 * HOURS, "biomass": 2 * np.exp(0.1 * HOURS), "ethanol": HOURS / 12}


def readings(model):
    return list(zip(HOURS.tolist(), np.array([INPUTS[n] for n in model.law.inputs]).T, strict=True))


def numbers(model):
    if model.kind == "advice":
        advisor = Advisor(model)
        return [advisor.step(*each, Feeds([])).rate for each in readings(model)]
    outlooks = (Forecaster(model).forecast(run_of(20), now).values for now in (96, 216))
    curves = [own[name]["ahead"] for own in outlooks for name in sorted(own)]
    return [each[key][at] for each in curves for key in ("value", "low", "high") for at in (0, -1)]
