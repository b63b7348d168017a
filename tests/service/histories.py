"""Random histories of a reactor with every kind of model, on simulated measurements."""

import random
from contextlib import closing
from functools import cache

import numpy as np

from brothwatch.api import bundle
from brothwatch.engine.clock import parse_time
from brothwatch.engine.verifying.recomputing import recompute
from brothwatch.store.database import open_current
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.axis import Axis
from brothwatch_models.calibration import calibrate
from brothwatch_models.decomposition.fitting import decompose
from brothwatch_models.decomposition.methods import Method
from brothwatch_models.model_file import dump_model
from brothwatch_models.recipe import parse_recipe
from brothwatch_models.trajectory import BatchData, fit_outcome, fit_trajectory
from tests.service.batches import HOURS, course
from tests.service.harness import AXIS, PLANT, at, model_file, spectrum
from tests.service.test_advice import FEED, HOLD
from tests.service.test_calibrations_in_batches import GROWTH, LOOKING_BACK, batch_spectra


def recomputed(database, *batches):
    with closing(open_current(database)) as opened:
        return recompute(opened, batches).to_json()


@cache
def model_files():
    """By name, each file and where it is deployed."""
    spectra = np.vstack([batch_spectra(seed) for seed in range(6)])
    names, levels = [str(seed) for seed in range(6) for _ in GROWTH], np.tile(GROWTH, 6)
    rows = {"groups": names, "batches": names}
    rise = calibrate(AXIS, spectra, {"rise": levels}, recipe=parse_recipe(LOOKING_BACK), **rows)
    probed = calibrate(
        AXIS,
        spectra,
        {"level": levels},
        recipe=parse_recipe("[regression]\ncomponents = 2"),
        settings=[{"probe": "A1"}] * len(levels),
    )
    pairs = [str(int(name) // 2) for name in names]
    hours = np.arange(len(names)) % (2 * len(GROWTH))
    phases = decompose(AXIS, spectra, Method(kind="pca"), phases=2, batches=pairs, times=hours)
    named = [BatchData(str(seed), HOURS, course(seed) - (0, 32)) for seed in range(12)]
    trajectory = fit_trajectory(Axis.variables(["pH", "glucose"]), named)
    titers = {"titer": {each.id: each.values[:, 1].mean() for each in named}}
    whole = [BatchData(str(seed), 4 * GROWTH, batch_spectra(seed)) for seed in range(8)]
    probe, reactor = {"instrument": "raman-1"}, {"reactor": "R1"}
    return {
        "plain": (model_file(), probe),
        "successor": (model_file(seed=2), probe),
        "rise": (dump_model(rise), probe),
        "probed": (dump_model(probed), probe),
        "phases": (dump_model(phases), probe),
        "trajectory": (dump_model(trajectory), reactor),
        "outcome": (dump_model(fit_outcome(trajectory, named, titers)), reactor),
        "whole spectra": (dump_model(fit_trajectory(AXIS, whole)), probe | {"mode": "shadow"}),
    }


class Days:
    """Makes calls that a plant might make, sensible or not. Those in `slow` run in a worker."""

    def __init__(self, service, seed, slow=()):
        self._service, self._rng, self._now, self._batches = service, random.Random(seed), 0, 0
        self._wishes = {
            name: {"model": service.upload(content), **place}
            | ({"lane": "slow"} if name in slow else {})
            for name, (content, place) in model_files().items()
        }
        advice = service.post("/models/advice", **HOLD)["id"]
        self._wishes["advice"] = {"model": advice, "reactor": "R1"}
        for name, wish in self._wishes.items():
            if name == "plain" or (name != "successor" and self._rng.random() < 0.7):
                service.post("/deployments", **wish)

    def live(self, calls, restarts=True):
        rng, service = self._rng, self._service
        for _ in range(calls):
            if rng.random() < 0.3:
                self._now += rng.choice([60, 900, 1800])
                service.set_clock(self._now)
            service.now += 1
            method, path, body = self._call()
            given = {"content": body} if isinstance(body, bytes) else {"json": body}
            answer = service.http.request(method, path, **given)
            assert answer.status_code < 500, (path, answer.text)
            self._batches += path == "/batches" and answer.is_success
            if restarts and rng.random() < 0.01:
                service.restart()
            elif rng.random() < 0.05:
                service.run(service.engine.writer.run(lambda _: None))
                service.engine.writer._state = None

    def _call(self):
        rng, now, why = self._rng, self._now, {"reason": "as it happened"}
        pick = rng.choice
        time = at(now - pick([0, 0, 0, 0, 500, 4000]) + rng.random())
        batch = f"/batches/B{max(self._batches - pick([0, 0, 0, 1]), 1)}"
        product = {"product": pick([None, None, None, "mAb"])}
        values = spectrum(pick([2, 3, 3, 4.5, 30]), seed=rng.randrange(999)) * (rng.random() > 0.05)
        probe = {"time": time, "values": values.tolist(), "settings": {"probe": pick("AAAB") + "1"}}
        probe["quality"] = pick(["good"] * 10 + ["uncertain", "bad"])
        tags = {"pH": pick([7.1, 7.0, 7.6, None]), "temperature": 34 + rng.random()}
        ends = [{"started_at": at(now - 9000)}, {"started_at": time}, {"ended_at": None}]
        others = [{"voided": rng.random() < 0.5}, {"conditions": {"volume_l": 1 + rng.random()}}]
        correction = pick([product, *ends, *others, {"id": f"B{self._batches}"}])
        instrument, number = pick(["raman-1", "tags-1"]), rng.randint(1, 12)
        wish = pick(list(self._wishes.values())) | product | pick([{}, {}, {"mode": "shadow"}])
        promoted = self._wishes[pick(["plain", "successor"])]["model"]
        old = Measurement(parse_time(at(now - rng.uniform(0, 9000))), AXIS, values)
        new_batch = {"id": f"B{self._batches + 1}", "reactor": "R1", "started_at": time, **product}
        weighted = [
            (30, "POST", "/instruments/raman-1/measurements", probe),
            (20, "POST", "/instruments/tags-1/measurements", {"time": time, "values": tags}),
            (8, "POST", "/batches", new_batch),
            (1.5, "POST", f"{batch}/end", {"ended_at": time}),
            (3, "PATCH", batch, correction | why),
            (1, "POST", f"{batch}/rescore", {"models": pick(["current", "original"])}),
            (3, "POST", f"{batch}/measurements?instrument=raman-1", bundle.pack([old])),
            (3, "POST", f"{batch}/notes", {"time": time, "amount": 4, "unit": "mL", **FEED}),
            (1, "PATCH", f"/notes/{rng.randint(1, 4)}", {"amount": 9}),
            (2, "POST", f"{batch}/samples", {"time": time, "values": {"glucose": pick([3, 9])}}),
            (5, "POST", "/deployments", wish | {"replaces": pick([None, None, number])}),
            (1, "POST", f"/models/{promoted}/promote", {"instrument": "raman-1", **why}),
            (1, "POST", f"/deployments/{number}/{pick(['end', 'roll-back'])}", None),
            (4, "POST", f"/deployments/{number}/accept", why),
            (0.7, "POST", f"/instruments/{instrument}/out-of-service", why),
            (4, "POST", f"/instruments/{instrument}/in-service", why),
            (1, "POST", "/plant/reload", None),
        ]
        (call,) = rng.choices([call for _, *call in weighted], [each for each, *_ in weighted])
        if call[1] == "/plant/reload":
            full_scale = f"max_age = 600\nsaturation = {pick([5, 60])}"
            self._service.plant_file.write_text(PLANT.replace("max_age = 600", full_scale))
        return call
