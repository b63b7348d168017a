"""A simulated yeast batch, through the serial driver and a PLS model, to the WebSocket."""

import math
import sys
from contextlib import ExitStack

import numpy as np

from brothwatch.cli.simulate_common import plant_entry
from brothwatch_drivers.simulators import yeast
from brothwatch_drivers.simulators.fluorometer import SimFluorometer, watching
from brothwatch_models.calibration import calibrate
from brothwatch_models.model_file import dump_model
from brothwatch_models.recipe import parse_recipe
from tests.service.harness import ThreadService, at, receive

CALIBRATION_SEEDS, UNSEEN_SEED, STEP_H = range(20), 100, 0.25
TARGETS = ("biomass", "ethanol")
# Chosen by cross-validation on the calibration batches. Ethanol does not fluoresce, and without
# these steps its error is nearly twice as large.
RECIPE = """
[[steps]]
kind = "difference"
first = 5

[[steps]]
kind = "running_mean"
window = 8
"""


def model():
    """Calibrated on the laboratory's values, errors and all."""
    batches = [yeast.simulate_batch(seed, interval_h=STEP_H) for seed in CALIBRATION_SEEDS]
    references = {name: np.full((len(batches), len(batches[0].hours)), np.nan) for name in TARGETS}
    for number, batch in enumerate(batches):
        for name in TARGETS:
            references[name][number, batch.sample_rows] = batch.samples[name]
    return calibrate(
        yeast.AXIS,
        np.vstack([batch.spectra for batch in batches]),
        {name: values.ravel() for name, values in references.items()},
        recipe=parse_recipe(RECIPE),
        batches=[str(number) for number, batch in enumerate(batches) for _ in batch.hours],
    )


def test_an_unseen_batch_is_predicted_within_a_twentieth_of_its_range(tmp_path):
    batch = yeast.simulate_batch(UNSEEN_SEED, interval_h=STEP_H)
    simulator = SimFluorometer(via="tcp" if sys.platform == "win32" else "pty", speed=math.inf)
    simulator.play(watching(batch))
    with ExitStack() as stack:
        service = ThreadService(tmp_path, f"sqlite:///{tmp_path / 'test.db'}")
        stack.callback(service.close)
        service.run(simulator.__aenter__())
        stack.callback(lambda: service.run(simulator.__aexit__()))
        service.run(simulator.set_fault("unplugged"))
        keys = {"id": "eem-1", "driver": "serial", "interval": 0.01, "timeout": 60}
        entry = plant_entry(keys | simulator.options())
        service.plant_file.write_text(f'[[reactors]]\nid = "R1"\n{entry}')
        service.start().deploy(dump_model(model()), "eem-1")
        stack.callback(service.stop)
        service.post("/batches", id="simulated", reactor="R1", started_at=at(0))
        with service.stream("after=0") as socket:
            service.run(simulator.set_fault(None))
            served = [receive(socket, "result")["data"]["predictions"] for _ in batch.hours]

    for target in TARGETS:
        errors = np.array([each[target]["value"] for each in served]) - batch.truth[target]
        share = np.sqrt(np.mean(errors**2)) / np.ptp(batch.truth[target])
        good = np.mean([each[target]["quality"] == "good" for each in served])
        print(
            f"{target}: RMSEP {share:.2%} of {np.ptp(batch.truth[target]):.2f} g/L, {good:.0%} good"
        )
        assert share <= 0.05
        assert good >= 0.8
