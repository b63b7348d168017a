"""Simulated batches of two process values, and a trajectory of the good ones."""

from functools import cache

import numpy as np

from brothwatch_models.axis import Axis
from brothwatch_models.model_file import dump_model
from brothwatch_models.trajectory import BatchData, fit_trajectory
from tests.service.harness import at

HOURS = np.arange(16.0)
NAMES = ("pH", "temperature")
START = -30 * 3600


def course(seed, upset=()):
    """Rows of pH and temperature. The pH is far too high at the hours of `upset`."""
    noise = np.random.default_rng(seed).normal(0, (0.02, 0.1), (len(HOURS), 2))
    values = np.column_stack([7.2 - 0.04 * HOURS, 33 + np.sqrt(HOURS)]) + noise
    values[list(upset), 0] += 0.4
    return values


@cache
def trajectory_file(names=NAMES, time_unit="h"):
    batches = [BatchData(f"good-{seed}", HOURS, course(seed)) for seed in range(20)]
    return dump_model(
        fit_trajectory(Axis.variables(names), batches, components=2, time_unit=time_unit)
    )


def begin(service, batch="B1", start=START, **more):
    return service.post("/batches", id=batch, reactor="R1", started_at=at(start), **more)


def feed(service, values, hours=None, start=START):
    """Push some hours of a course, and return their results."""
    hours = range(len(values)) if hours is None else hours
    items = [{"time": at(start + 3600 * hour), "values": values[hour].tolist()} for hour in hours]
    return service.call("POST", "/instruments/tags-1/measurements", items)


def process_alarms(service, **params):
    return service.items("/alarms", kind=["tunnel", "deviation"], **params)[::-1]
