"""The simulated plant: its reactors, what each measures, its models and its limits."""

import json
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from brothwatch.engine.clock import SECOND
from brothwatch_drivers.simulators.cho import AXIS, UNITS, Fault, simulate_batch
from brothwatch_models.axis import Axis
from brothwatch_models.calibration import calibrate
from brothwatch_models.model_file import dump_model
from brothwatch_models.recipe import parse_recipe
from brothwatch_models.trajectory import BatchData, fit_outcome, fit_trajectory

# A batch lasts 288 h. The models count in steps of two of those, however fast they are played.
ROWS, HOURS = 145, 288
SLOW_TARGET = "titer"
PUSHED, POLLED = ("json", "binary"), ("opcua", "folder")

_FATES = (
    Fault("overfeed", onset_h=20),
    Fault("contamination", onset_h=30),
    None,
    Fault("missed_feed", onset_h=20, size=2),
    Fault("probe_fouling", onset_h=40),
)
_SMOOTH = '{ kind = "savgol", window = 31, derivative = 1 }, { kind = "snv" }'
_LOOK_BACK = '{ kind = "difference", first = 3 }, { kind = "running_mean", window = 4 }'
_CALIBRATIONS = {
    "calibration": (_SMOOTH, ("glucose", "lactate", "vcd")),
    "look-back": (f"{_SMOOTH}, {_LOOK_BACK}", ("ammonium",)),
    "slow": (_SMOOTH, (SLOW_TARGET,)),
}
# Delays are in steps of the models.
_LIMITS = (
    ({"name": "glucose", "low": 2.6, "high": 4.6, "deadband": 0.1}, 1.5, 0),
    ({"name": "lactate", "high": 1.0, "deadband": 0.05}, 4.5, 2.5),
    ({"name": "ammonium", "high": 6.0}, 6.5, 1.5),
)


@dataclass
class Reactor:
    """A reactor with one probe of the same name, and its sender's own record.

    via
        `json` or `binary` pushes, or the `folder` or `opcua` driver.
    step
        Microseconds between spectra.
    past
        The first time of a history that is sent as fast as it is taken, while the rig floods.
        Without it, spectra come in real time.
    times, published_at, answers
        By a spectrum's number: its time, when its analyser gave it, the first answer to its push.
    blind
        Spans in which nothing read its OPC UA analyser, which holds only the last spectrum.
    spooled
        The times that have been found in the spool of a killed process.
    overtaken
        The numbers of spectra that a replaced service handed over after its successor's.
    """

    id: str
    via: str
    seed: int
    step: int
    models: tuple[str, ...] = ("calibration", "look-back", "trajectory")
    rows: int = ROWS
    past: int | None = None
    collector: str | None = None
    keys: dict = field(default_factory=dict)
    times: list = field(default_factory=list)
    published_at: list = field(default_factory=list)
    answers: dict = field(default_factory=dict)
    blind: list = field(default_factory=list)
    spooled: set = field(default_factory=set)
    overtaken: list = field(default_factory=list)

    @property
    def max_age(self):
        return 5 * self.step

    def spectrum(self, number):
        """Each has noise of its own, so that a stored or served value tells where it came from."""
        batch, row = divmod(number, self.rows)
        noise = np.random.default_rng([self.seed, number]).standard_normal(len(AXIS))
        values = _batch((self.seed + batch) % len(_FATES), self.rows)[row] + noise
        if self.via == "folder":  # an SPC file keeps 32 bits, which its reader widens
            return values.astype("<f4").astype(float)
        return values.astype("<f4") if self.via == "binary" else values

    def was_unread(self, number):
        return any(start <= self.published_at[number] <= end for start, end in self.blind)

    def may_be_missed(self, number):
        return self.was_unread(number) and self.times[number] not in self.spooled

    def batch_id(self, number):
        return f"{self.id}-{number // self.rows}"

    def deployments(self, slow_lane):
        for name in self.models:
            wish = {"instrument": self.id}
            if name in _CALIBRATIONS:
                wish["lane"] = "slow" if name == "slow" and slow_lane else "fast"
            else:
                wish["interval_s"] = self._model_step_s()
            if name.endswith("trajectory"):
                wish["tunnel_delay_s"] = 1.5 * self._model_step_s()
            yield models()[name], wish

    def limits(self):
        for limit, on, off in _LIMITS:
            delays = {"on_delay_s": on, "off_delay_s": off}
            yield {"reactor": self.id, **limit} | {
                key: steps * self._model_step_s() for key, steps in delays.items()
            }

    def table(self):
        """Its entry in a plant file. It is polled once its simulator has given the `keys`."""
        keys = {"id": self.id, "driver": self.via if self.keys else "push", **self.keys}
        keys["max_age"] = self.max_age / SECOND
        if self.keys and self.collector:
            keys["collector"] = self.collector
        return (
            f'[[reactors]]\nid = "{self.id}"\n[[reactors.instruments]]\n'
            'axis = { start = 100, stop = 3425, step = 1, unit = "cm-1" }\n'
            + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        )

    def _model_step_s(self):
        return self.step / SECOND * (self.rows - 1) / (ROWS - 1)


def reactors(seed, slower):
    """Four reactors in real time, and six whose histories keep the writer busy."""
    usual, long_ago = Reactor.models, 1_577_836_800 * SECOND
    whole = ("calibration", "look-back", "spectral trajectory")
    step = slower * SECOND // 4
    kinds = [
        {"id": "json", "via": "json", "step": step, "models": (*usual, "slow")},
        {"id": "binary", "via": "binary", "step": step, "models": whole},
        {"id": "folder", "via": "folder", "step": 2 * step, "models": (*usual, "outcome")},
        {"id": "opcua", "via": "opcua", "step": step},
        *(
            {"id": f"history{n}", "via": PUSHED[n % 2], "step": 60 * SECOND, "past": long_ago}
            | {"models": (usual, whole, (*usual, "outcome"))[n % 3]}
            for n in range(6)
        ),
    ]
    return [Reactor(seed=100 * seed + n, **each) for n, each in enumerate(kinds)]


def by_the_minute(via, seed, minutes, past):
    """A reactor whose analyser can be made to give a batch of so many minutes in seconds."""
    own = 100 * seed + 50 + (via == "folder")
    return Reactor(f"{via}-backlog", via, own, step=60 * SECOND, rows=minutes + 1, past=past)


@cache
def _batch(fate, rows):
    return simulate_batch(100 + fate, interval_h=HOURS / (rows - 1), fault=_FATES[fate]).spectra


@cache
def models():
    """Model files by name, fitted on six good batches."""
    runs = {str(seed): simulate_batch(seed, interval_h=HOURS / (ROWS - 1)) for seed in range(6)}
    fitted = {}
    for name, (steps, targets) in _CALIBRATIONS.items():
        units = "".join(f'targets.{each}.unit = "{UNITS[each]}"\n' for each in targets)
        fitted[name] = calibrate(
            AXIS,
            np.vstack([run.spectra[::4] for run in runs.values()]),
            {each: np.hstack([run.truth[each][::4] for run in runs.values()]) for each in targets},
            recipe=parse_recipe(f"steps = [{steps}]\nregression.components = 8\n{units}"),
            batches=[batch for batch, run in runs.items() for _ in run.hours[::4]],
        )
    scorer, steps = fitted["calibration"].scorer(AXIS), np.arange(float(ROWS))
    whole = [BatchData(batch, steps, run.spectra) for batch, run in runs.items()]
    predicted = [
        BatchData(each.id, steps, np.array([[p.value for p in row.values()] for row in rows]))
        for each in whole
        for rows in [scorer.score_many(each.values)]
    ]
    named = Axis.variables(_CALIBRATIONS["calibration"][1])
    fitted["trajectory"] = fit_trajectory(named, predicted, time_unit="sample", components=2)
    fitted["spectral trajectory"] = fit_trajectory(AXIS, whole, time_unit="sample", components=2)
    titers = {batch: run.truth["titer"][-1] for batch, run in runs.items()}
    fitted["outcome"] = fit_outcome(fitted["trajectory"], predicted, {"final_titer": titers})
    return {name: dump_model(model) for name, model in fitted.items()}
