"""A real service on a loopback port: in a thread with a clock to set, or as a process."""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace

import httpx
import numpy as np
from websockets.sync.client import connect

from brothwatch.config import load_config
from brothwatch.engine.clock import SECOND, parse_time, to_micros, to_text
from brothwatch.server import serving
from brothwatch_models.axis import Axis
from brothwatch_models.calibration import calibrate
from brothwatch_models.model_file import dump_model
from brothwatch_models.recipe import parse_recipe

_TRUST = httpx.create_ssl_context()
TOKEN = "token-of-the-tests"
NOON = to_micros(parse_time("2026-03-02T12:00:00Z"))
AXIS = Axis.line(np.arange(400, 520), "cm-1")
PLANT = """
[[reactors]]
id = "R1"
[[reactors.instruments]]
id = "raman-1"
driver = "push"
axis = { start = 400, stop = 519, step = 1, unit = "cm-1" }
max_age = 600
[[reactors.instruments]]
id = "tags-1"
driver = "push"
variables = ["pH", "temperature"]
units = { temperature = "degC" }

[[reactors]]
id = "R2"
[[reactors.instruments]]
id = "raman-2"
driver = "push"
axis = { start = 400, stop = 519, step = 1, unit = "cm-1" }
[[reactors.instruments]]
id = "nir-2"
driver = "push"
axis = { start = 400, stop = 519, step = 1, unit = "nm" }
"""


def at(seconds):
    """A time so many seconds from the clock's start."""
    return to_text(NOON + round(seconds * SECOND))


def spectrum(glucose=3.0, lactate=1.0, seed=0):
    """A simulated spectrum: two bands on a slope, with noise."""
    x = AXIS.points
    bands = glucose * np.exp(-(((x - 440) / 8) ** 2)) + lactate * np.exp(-(((x - 480) / 6) ** 2))
    return bands + x / 400 + np.random.default_rng(seed).normal(0, 0.01, len(x))


def model_file(targets=("glucose", "lactate"), seed=1, unit="g/L"):
    levels = np.random.default_rng(seed).uniform((1, 0), (5, 2), (60, 2))
    spectra = np.array([spectrum(*row, seed=1000 * seed + i) for i, row in enumerate(levels)])
    columns = dict(zip(("glucose", "lactate"), levels.T, strict=True))
    units = "".join(f'[targets.{name}]\nunit = "{unit}"\n' for name in targets)
    recipe = parse_recipe(f'[regression]\nkind = "pls"\ncomponents = 2\n{units}')
    return dump_model(calibrate(AXIS, spectra, {t: columns[t] for t in targets}, recipe=recipe))


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return outcome


class Caller:
    """A user of the API at `self.url`."""

    def _connect(self, url):
        self.url = url
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.http = httpx.Client(
            base_url=f"{url}/api/v1", headers=headers, timeout=120, verify=_TRUST
        )

    def call(self, method, path, body=None, **options):
        response = self.http.request(method, path, json=body, **options)
        assert response.is_success, response.text
        return response.json()

    def get(self, path, **params):
        return self.call("GET", path, params=params)

    def post(self, path, **body):
        return self.call("POST", path, body)

    def items(self, path, **params):
        page = self.get(path, **params)
        items = page["items"]
        while page["next"]:
            page = self.get(path, **(params | {"after": page["next"]}))
            items += page["items"]
        return items

    def events(self, kind):
        return [event["data"] for event in self.items("/events") if event["type"] == kind]

    def refused(self, status, method, path, body=None, **options):
        """The detail of a problem document with this status."""
        response = self.http.request(method, path, json=body, **options)
        assert response.status_code == status, response.text
        assert response.headers["content-type"] == "application/problem+json"
        assert response.json()["status"] == status
        return response.json()["detail"]

    def upload(self, content):
        return self.call("POST", "/models", content=content)["id"]

    def deploy(self, content, instrument="raman-1", **more):
        return self.post("/deployments", model=self.upload(content), instrument=instrument, **more)

    def push(self, seconds, values=None, instrument="raman-1", **more):
        values = spectrum() if values is None else values
        values = values.tolist() if isinstance(values, np.ndarray) else values
        route = f"/instruments/{instrument}/measurements"
        return self.post(route, time=at(seconds), values=values, **more)

    def stream(self, query="", **options):
        options.setdefault("additional_headers", {"Authorization": f"Bearer {TOKEN}"})
        options.setdefault("close_timeout", 1)  # the closing frame may be behind unread events
        return connect(f"ws{self.url[4:]}/api/v1/stream?{query}", **options)


def receive(socket, kind=None):
    """The next event, or the next of one type."""
    while True:
        event = json.loads(socket.recv(timeout=60))
        if kind in (None, event["type"]):
            return event


class LoopThread:
    """An event loop in a thread of its own."""

    def __init__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()

    def begin(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def run(self, coroutine):
        return self.begin(coroutine).result(120)

    def end_loop(self):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class ThreadService(Caller, LoopThread):
    def __init__(self, folder, database, plant=PLANT, standby=False):
        self.plant_file, self.database = folder / "plant.toml", database
        self.plant_file.write_text(plant)
        self.now, self._standby = NOON, standby
        super().__init__()
        self._serving = None

    def start(self, admin_token=TOKEN):
        config = replace(load_config(self.plant_file), port=0, database=self.database)
        context = serving(config, admin_token, lambda: self.now, standby=self._standby)
        service = self.run(context.__aenter__())
        self._serving, self.engine, self.faces = context, service.engine, service.faces
        self._connect(service.url)
        return self

    def stop(self):
        context, self._serving = self._serving, None
        if context:
            self.http.close()
            self.run(context.__aexit__(None, None, None))

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        try:
            self.stop()
            left = asyncio.all_tasks(self._loop)
            assert not left, f"the service left tasks behind: {left}"
        finally:
            self.run(self._loop.shutdown_default_executor())
            self.end_loop()

    def sink(self, instrument):
        """Deliver as if the instrument had a driver."""
        instruments = self.engine.plant.instruments
        instruments[instrument] = replace(instruments[instrument], poller=object())

        async def make():
            return self.engine.pollers.sink(instruments[instrument])

        return self.run(make())

    def set_clock(self, seconds):
        self.now = NOON + round(seconds * SECOND)
        self.run(self.engine.tick())


class Process(Caller):
    """A command that serves, run as a user would."""

    def __init__(self, *arguments, cwd=None, token=TOKEN, program=("-m", "brothwatch")):
        self.process = subprocess.Popen(
            [sys.executable, *program, *map(str, arguments)],
            env=os.environ | {"BROTHWATCH_ADMIN_TOKEN": token},
            stdout=subprocess.PIPE,
            encoding="utf-8",
            cwd=cwd,
        )
        self.output = ""

    def wait_for(self, pattern):
        while not (match := re.search(pattern, self.output)):
            line = self.process.stdout.readline()
            assert line, f"the command ended after: {self.output}"
            self.output += line
        return match[0]

    def __enter__(self):
        return self

    def ready(self):
        self._connect(self.wait_for(r"http://127\.0\.0\.1:\d+"))
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        with suppress(AttributeError):
            self.http.close()
