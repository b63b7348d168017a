"""A service with one of everything, and for each operation a request that it accepts."""

from itertools import count
from random import Random

import numpy as np

from brothwatch.api import bundle
from brothwatch.engine.clock import parse_time
from brothwatch.spool.items import Stamp, pack
from brothwatch.spool.pieces import Piece, Sender, Standing, to_wire
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.axis import Axis
from brothwatch_models.decomposition.fitting import decompose
from brothwatch_models.decomposition.methods import Method
from brothwatch_models.model_file import dump_model
from brothwatch_models.trajectory import BatchData, fit_outcome, fit_trajectory
from tests.service.batches import HOURS, NAMES, course, feed
from tests.service.harness import AXIS, NOON, TOKEN, at, model_file, spectrum
from tests.service.sampled import HOUR, RECIPE, TWO_PROBES, run_batch, start_of

PLANT = f"""{TWO_PROBES}
[[reactors.instruments]]
id = "far-2"
driver = "folder"
collector = "lab"

[modbus]
port = 0
"""
FINISHED = ["B1", "B2", "B3", "B4", "B5"]
_TAG = "R1.predictions.glucose"
_ADVICE = {"law": "glucose", "set_point": 3, "feed_glucose": 100, "volume": 5, "max_rate": 20}
_FEED = {"amount": 5, "unit": "mL", "composition": {"glucose": {"value": 100, "unit": "g/L"}}}


def _model_files(calibration):
    good = [BatchData(str(seed), HOURS, course(seed)) for seed in range(12)]
    trajectory = fit_trajectory(Axis.variables(NAMES), good, components=2)
    titers = {"titer": {each.id: each.values[:, 1].mean() for each in good}}
    spectra = np.array([spectrum(1 + n % 5, n % 3, n) for n in range(30)])
    return {
        "calibration": calibration,
        "candidate": model_file(seed=2),
        "trajectory": dump_model(trajectory),
        "outcome": dump_model(fit_outcome(trajectory, good, titers)),
        "decomposition": dump_model(decompose(AXIS, spectra, Method(kind="pca"))),
    }


class Furnished:
    """Five finished batches and a running one, with models, samples, notes and alarms."""

    def __init__(self, service, calibration):
        self.service, self._serial, self._random = service, count(1), Random(0)
        self._files = _model_files(calibration)
        self.models = {kind: service.upload(file) for kind, file in self._files.items()}
        self.models["advice"] = service.post("/models/advice", **_ADVICE)["id"]
        for kind in ("calibration", "trajectory", "outcome", "decomposition", "advice"):
            place = {"instrument": "raman-1"} if kind in ("calibration", "decomposition") else {}
            service.post("/deployments", model=self.models[kind], **place or {"reactor": "R1"})
        service.post("/limits", reactor="R1", name="pH", high=7)
        for number in range(1, 6):
            run_batch(service, number, samples=(0, 4, 8), good=True, outcome={"titer": number})
            feed(service, course(number), range(0, 12), start_of(number))
        spectra, _ = run_batch(service, 39, samples=(0, 4), ended=False)
        tags = feed(service, course(39, upset=range(6, 12)), range(12), start_of(39))
        service.post("/batches/B39/notes", kind="feed", time=at(start_of(39) + HOUR), **_FEED)
        service.post("/loop-tests", tag=_TAG, value=1, reason="Commissioning.")
        service.post("/principals", name="night-shift", role="operator")
        self._results = {"spectrum": spectra[-1]["id"], "tags": tags[-1]["id"]}

    def words(self):
        """Names that the service knows, to be tried where they do not belong too."""
        places = ("R1", "R2", "raman-1", "raman-2", "tags-1", "B1", "B39", "night-shift")
        return [*places, "glucose", "pH", "titer", "t2", "g/L", _TAG, *self.models.values()]

    def put_back(self):
        """What later requests rely on, and earlier ones may have taken away."""
        post = self.service.http.post
        post("/instruments/raman-1/in-service", json={"reason": "Needed."})
        post("/deployments", json={"model": self.models["calibration"], "instrument": "raman-1"})
        for batch, end in (("B1", at(start_of(1) + 12 * HOUR)), ("B39", None)):
            mended = {"voided": False, "started_at": at(start_of(int(batch[1:]))), "ended_at": end}
            self.service.http.patch(f"/batches/{batch}", json=mended | {"reason": "Needed."})

    def _mostly(self, usual, others):
        return self._random.choice(list(others)) if self._random.random() < 0.2 else usual

    def id_for(self, method, path):
        """What `{id}` may be. What a call uses up is made anew."""
        resource, _, action = path.strip("/").partition("/{id}")
        action = action.strip("/")
        if resource == "models":
            kinds = {"tunnels": "trajectory", "charts": "decomposition", "promote": "candidate"}
            return self._mostly(self.models[kinds.get(action, "calibration")], self.models.values())
        if resource == "results":
            usual = self._results["tags" if "trajectory" in action else "spectrum"]
            return self._mostly(usual, self._results.values())
        if resource == "alarms":
            return self._mostly(1, range(1, 9))
        if resource == "batches":
            return self._batch(method, action)
        if resource == "deployments" and action not in ("end", "roll-back"):
            return self._mostly(2 if action in ("drift", "accept") else 1, range(1, 6))
        if action == "spool":
            return self._mostly("far-2", ["raman-1"])
        if action == "in-service":
            self.service.http.post("/instruments/raman-1/out-of-service", json={"reason": "Dirty."})
        maker = getattr(self, f"_new_{resource.replace('-', '_')}", None)
        if maker and (method != "GET" or resource in ("jobs", "imports")):
            return maker()
        fixed = {"reactors": "R1", "instruments": "raman-1", "principals": "night-shift"}
        return fixed.get(resource, 1)

    def _made(self, path, **body):
        """An earlier request may have got in the way. The id then names an older one, or none."""
        return self.service.http.post(path, json=body).json().get("id", 999)

    def _batch(self, method, action):
        if method == "GET" or action in ("notes", "samples", "rescore", "measurements"):
            return "B1" if action == "measurements" else self._mostly("B39", ["B1"])
        for each in self.service.items("/batches", reactor="R2", voided=False):
            self.service.post(f"/batches/{each['id']}/void", reason="In the way.")
        end = {} if action == "end" else {"ended_at": at(-HOUR)}
        name = f"spare-{next(self._serial)}"
        return self._made("/batches", id=name, reactor="R2", started_at=at(-9 * HOUR), **end)

    def _new_deployments(self):
        place = {"instrument": "raman-2", "product": f"product-{next(self._serial)}"}
        old = self._made("/deployments", model=self.models["calibration"], **place)
        return self._made("/deployments", model=self.models["candidate"], replaces=old, **place)

    def _new_notes(self):
        return self._made("/batches/B39/notes", kind="feed", **_FEED)

    def _new_limits(self):
        product = f"product-{next(self._serial)}"
        return self._made("/limits", reactor="R1", name="glucose", low=0.5, product=product)

    def _new_tokens(self):
        return self._made("/tokens", principal="admin")

    def _new_loop_tests(self):
        return self._made("/loop-tests", tag=_TAG, value=1, reason="Commissioning.")

    def _new_jobs(self):
        return self._made("/jobs/trajectory", batches=["absent"])

    def _new_imports(self):
        made = self._made("/imports")
        table = f"batch,time,pH,temperature\nimported-{next(self._serial)},0,7.1,36\n"
        self.service.call("POST", f"/imports/{made}/files?name=long.csv", content=table)
        return made

    def query_for(self, path):
        """Values for the query parameters that an operation may have."""
        return {
            "instrument": "raman-1",
            "model": self.models["candidate"],
            "target": "glucose",
            "variable": "pH",
            "what": "spectra",
            "older_than": "2y",
            **({"name": "more.csv"} if path.endswith(("/file", "/files")) else {}),
            **({"timezone": "UTC", "batch": "B39"} if path == "/samples/file" else {}),
        }

    def body_for(self, method, path):
        """None where the description's own example is accepted."""
        number, models = next(self._serial), self.models
        now, before = at(number / 1000), at(start_of(39) + 5 * HOUR + number)
        values, fit = spectrum(seed=number), {"batches": FINISHED}
        sample = {"time": before, "values": {"glucose": 2.5}, "units": {"glucose": "g/L"}}
        stored = Measurement(parse_time(at(start_of(1) + number / 1000)), AXIS, values)
        past = {"started_at": at(-9e6 - 2 * number), "ended_at": at(-9e6 - 2 * number + 1)}
        place = {"instrument": "raman-2", "product": f"product-{number}"}
        item = pack("far-2", Stamp("ab", number, NOON), Measurement(parse_time(now), AXIS, values))
        piece = Piece({"far-2": Standing()}, [item])
        return {
            "POST /models": self._files["candidate"],
            "POST /models/{id}/predict": {"values": values.tolist()},
            "POST /models/{id}/promote": {**place, "reason": "Better."},
            "POST /jobs/trajectory": {**fit, "variables": list(NAMES), "components": 2},
            "POST /jobs/outcome": {**fit, "trajectory": models["trajectory"], "targets": ["titer"]},
            "POST /jobs/calibration": {**fit, "targets": ["glucose"], "recipe": RECIPE},
            "POST /jobs/correction": {**fit, "model": models["calibration"]},
            "POST /jobs/transfer": {"model": models["candidate"], "old": "raman-1", "new": "nir-2"},
            "POST /jobs/rebuild": {"model": models["outcome"], "calibration": models["candidate"]},
            "POST /jobs/decomposition": {**fit, "method": "pca", "instruments": ["raman-1"]},
            "POST /deployments": {"model": self._mostly(models["candidate"], models.values())}
            | {"instrument": "raman-1", "mode": "shadow", "product": f"product-{number}"},
            "POST /batches": {"id": f"new-{number}", "reactor": "R2", **past},
            "PATCH /batches/{id}": {"started_at": at(-8 * HOUR), "reason": "It began later."},
            "POST /batches/{id}/end": {"ended_at": at(-HOUR)},
            "POST /batches/{id}/measurements": bundle.pack([stored]),
            "POST /batches/{id}/notes": {"kind": "feed", "time": before, **_FEED},
            "PATCH /notes/{id}": {"amount": 6},
            "POST /batches/{id}/samples": sample,
            "POST /samples": {"samples": [{"reactor": "R1", **sample}]},
            "POST /samples/file": f"time,glucose (g/L)\n{before},2.5\n".encode(),
            "POST /instruments/{id}/measurements": {"time": now, "values": values.tolist()},
            "POST /instruments/{id}/spool": to_wire(Sender(collector="lab"), piece),
            "POST /limits": {"reactor": "R1", "name": "glucose", "low": 1, "product": str(number)},
            "POST /session": {"token": TOKEN},
            "POST /principals": {"name": f"user-{number}", "role": "viewer"},
            "PATCH /principals/{id}": {"role": "operator"},
            "POST /tokens": {"principal": "admin", "label": "Suite 2"},
            "POST /imports/{id}/files": b"batch,good\nA,yes\n",
            "POST /imports/{id}/check": {"paths": ["long.csv"], "instruments": ["tags-1"]}
            | {"time_unit": "h"},
        }.get(f"{method} {path}")
