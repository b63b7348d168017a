"""How long a PLS's result takes beside models that are slow, hung, crashing or catching up.

    python -m benchmarks.slow_lane [workers] [writer]

Workers: two services take turns, each with a four-target PLS. One also has four models in the slow
lane on the same probe: one burns a second of CPU a spectrum, one never answers, one ends its
process, and one is sound.

Writer: a PLS is given spectra while other models, one at a time, join its batch of 5000, turn slow
or hang. All data are simulated, and the troubles are put in through `sitecustomize`.
"""

import itertools
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import numpy as np

from benchmarks.closed_loop import YEAST_ADVICE
from benchmarks.scoring import history
from benchmarks.service import START, brothwatch
from brothwatch.engine.slow.backlog import PENDING, is_pending
from brothwatch_drivers.simulators import yeast
from brothwatch_drivers.simulators.cho import AXIS, simulate_batch
from brothwatch_models.advice import Advice
from brothwatch_models.calibration import calibrate
from brothwatch_models.decomposition.fitting import decompose
from brothwatch_models.decomposition.methods import Method
from brothwatch_models.model_file import dump_model
from brothwatch_models.recipe import DEFAULT_RECIPE, parse_recipe
from brothwatch_models.trajectory import BatchData, fit_outcome, fit_trajectory

ROUNDS = 100
TROUBLES = ("slow", "hung", "crashing", "sound")
_TROUBLES = """
import os, sys, time
if "brothwatch.engine.slow.worker" in sys.orig_argv:
    from brothwatch.engine.kinds import calibration
    def apply(scene, sound=calibration.apply):
        (name,), began = scene.names.values(), time.process_time()
        while name == "slow" and time.process_time() < began + 1:
            pass
        if name == "hung":
            time.sleep(3600)
        if name == "crashing":
            os._exit(1)
        return sound(scene)
    calibration.apply = apply
elif "serve" in sys.orig_argv:
    from brothwatch.engine.kinds import calibration
    def apply(scene, sound=calibration.apply, count=[0]):
        names, began = scene.names.values(), time.thread_time()
        count[0] += "turning" in names
        while "turning" in names and count[0] > 20 and time.thread_time() < began + 0.1:
            pass
        while "spinning" in names:
            pass
        return sound(scene)
    calibration.apply = apply
"""
LONG_BATCH = 5000
_PLANT = f"""
[[reactors]]
id = "R1"
[[reactors.instruments]]
id = "eem"
driver = "push"
axis = {{ pairs = {yeast.AXIS.points.tolist()} }}
[[reactors.instruments]]
id = "raman"
driver = "push"
axis = {{ start = 100, stop = 3425, step = 1, unit = "cm-1" }}
"""


def measure(services, spectra, rounds):
    """Milliseconds to each service's answer, and in the last to the sound model's value."""
    times = []
    for number in rounds:
        body, row = spectra[number % len(spectra)].tobytes(), []
        query = {"time": (START + number * services[0].interval).isoformat(), "dtype": "float64"}
        for service in services:
            time.sleep(0.05)
            began = time.perf_counter()
            result = service.post(
                "/instruments/raman-0/measurements",
                params=query,
                content=body,
                headers={"Content-Type": "application/octet-stream"},
            )
            row.append(time.perf_counter() - began)
            assert result["predictions"]["glucose"]["value"] is not None
        while result["predictions"]["sound"]["reasons"] == [PENDING]:
            time.sleep(0.005)
            result = service.http.get(f"/results/{result['id']}").json()
        assert result["predictions"]["sound"]["value"] is not None
        times.append([*row, time.perf_counter() - began])
    return 1000 * np.array(times).T


def beside_workers():
    spectra, references, groups = history()
    new = simulate_batch(100, interval_h=12).spectra

    def fitted(references):
        return dump_model(
            calibrate(AXIS, spectra, references, groups=groups, recipe=DEFAULT_RECIPE)
        )

    with brothwatch(new) as control, brothwatch(new) as service:
        for each in (control, service):
            each.deploy(fitted(references))
        for name in TROUBLES:
            model = service.post("/models", content=fitted({name: references["glucose"]}))["id"]
            wish = {"model": model, "instrument": "raman-0", "lane": "slow"}
            wish["time_limit_s"] = 5 if name == "hung" else 60
            service.post("/deployments", json=wish)
        measure([control, service], new, [0])
        alone, beside, sound = measure([control, service], new, range(1, ROUNDS + 1))
    for title, times in {
        "PLS, in the service without slow models": alone,
        "PLS, beside them": beside,
        "the sound model in the slow lane": sound,
    }.items():
        median, most = np.percentile(times, [50, 95])
        print(f"{title}: median {median:.1f} ms, 95 % within {most:.1f} ms")


def yeast_models():
    """A PLS, and by title each other model with the place of its value in a result."""
    runs = [yeast.simulate_batch(seed, interval_h=0.5) for seed in range(12)]
    spectra = np.vstack([each.spectra for each in runs])
    about = {"batches": [str(n) for n, each in enumerate(runs) for _ in each.hours]}
    about["times"] = np.concatenate([each.hours for each in runs])

    def calibration(kind, **targets):
        units = "".join(f'[targets.{name}]\nunit = "g/L"\n' for name in targets)
        recipe = parse_recipe(f'[regression]\nkind = "{kind}"\ncomponents = 4\n{units}')
        values = {n: np.concatenate([r.truth[own] for r in runs]) for n, own in targets.items()}
        return calibrate(
            yeast.AXIS, spectra, values, recipe=recipe, groups=about["batches"], **about
        )

    past = [BatchData(str(n), each.hours, each.spectra) for n, each in enumerate(runs)]
    trajectory = fit_trajectory(yeast.AXIS, past)
    ends = {"end": {str(n): each.truth["biomass"][-1] for n, each in enumerate(runs)}}
    phases = decompose(yeast.AXIS, spectra, Method(kind="pca"), phases=3, **about)
    growth = calibration("luedeking_piret", x="biomass")
    return calibration("pls", biomass="biomass", ethanol="ethanol"), {
        "another PLS": (calibration("pls", other="biomass"), "predictions", "other"),
        "a trajectory": (trajectory, "trajectory", None),
        "an outcome model": (fit_outcome(trajectory, past, ends), "outcome", "end"),
        "a decomposition with phases": (phases, "scores", "phase"),
        "Luedeking-Piret": (growth, "predictions", "x"),
        "a feed advice": (Advice.from_json(YEAST_ADVICE), "advice", "feed_rate"),
        "turns to 0.1 s at its 21st": (calibration("pls", turning="biomass"), None, None),
        "never answers": (calibration("pls", spinning="biomass"), None, None),
    }


def large_model():
    """A trajectory of whole Raman spectra."""
    runs = [simulate_batch(seed, interval_h=0.5) for seed in range(6)]
    return dump_model(
        fit_trajectory(AXIS, [BatchData(str(n), r.hours, r.spectra) for n, r in enumerate(runs)])
    )


def beside_the_writers():
    (pls, others), large = yeast_models(), large_model()
    spectra = yeast.simulate_batch(100, interval_h=0.005).spectra
    numbers = itertools.count()

    def item():
        number = next(numbers)
        moment = START + number * timedelta(seconds=14.4)
        values = spectra[number * 3 // 4 % len(spectra)]
        return {"time": moment.isoformat(), "values": values.tolist()}

    def deploy(content, instrument="eem"):
        model = service.post("/models", content=content)["id"]
        return service.post("/deployments", json={"model": model, "instrument": instrument})

    def push_until(title, done):
        """At least 40 spectra, and until `done` holds of the last result."""
        times, start, ready = [], time.perf_counter(), None
        while len(times) < 40 or ready is None:
            time.sleep(0.02)
            body, began = item(), time.perf_counter()
            result = service.post("/instruments/eem/measurements", json=body)
            times.append(1000 * (time.perf_counter() - began))
            assert result["predictions"]["biomass"]["value"] is not None
            ready = ready or (time.perf_counter() - start if done(result) else None)
        figures = f"median {np.median(times):.1f} ms, longest {max(times):.0f} ms"
        print(f"  {title}: {figures}; over after {ready:.2f} s")

    print(f"A PLS in a batch of {LONG_BATCH} spectra, beside a model that is new there")
    with brothwatch([], _PLANT) as service, ThreadPoolExecutor(1) as pool:
        deploy(dump_model(pls))
        service.post("/batches", json={"id": "B", "reactor": "R1", "started_at": START.isoformat()})
        for _ in range(LONG_BATCH // 500):
            service.post("/instruments/eem/measurements", json=[item() for _ in range(500)])
        for title, (model, part, name) in others.items():
            deployment = deploy(dump_model(model))

            def is_over(result, part=part, name=name):
                if part is None:  # it has been moved to a worker
                    return any(map(is_pending, result["predictions"].values()))
                return not is_pending(result[part][name] if name else result[part])

            push_until(title, is_over)
            service.post(f"/deployments/{deployment['id']}/end")
        time.sleep(3)  # for the workers to end
        deploying = pool.submit(deploy, large, "raman")
        title = f"a file of {len(large) / 1e6:.0f} MB is uploaded and deployed"
        push_until(title, lambda _: deploying.done() and deploying.result())


if __name__ == "__main__":
    parts = {"workers": beside_workers, "writer": beside_the_writers}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text(_TROUBLES)
        os.environ["PYTHONPATH"] = folder
        for part in sys.argv[1:] or parts:
            parts[part]()
