"""A Brothwatch service under load: 32 reactors, each with a Raman probe and a calibration."""

import os
import sys
import tempfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import httpx
import orjson

from benchmarks.load import TOKEN, free_port, request, run_load, server

CLIENTS = 32
START = datetime(2025, 1, 1, tzinfo=UTC)

_REACTOR = """
[[reactors]]
id = "R{0}"
[[reactors.instruments]]
id = "raman-{0}"
driver = "push"
axis = {{ start = 100, stop = 3425, step = 1, unit = "cm-1" }}
"""


class Service:
    def __init__(self, process, http, spectra):
        self.process, self.port, self.http = process, http.base_url.port, http
        self._texts = [orjson.dumps(each.tolist()) for each in spectra]
        self._blobs = [each.astype("<f4").tobytes() for each in spectra]
        self._sent = [count() for _ in range(CLIENTS)]
        self.interval = timedelta(minutes=1)

    def post(self, path, **options):
        return self.http.post(path, **options).raise_for_status().json()

    def deploy(self, content):
        model = self.post("/models", content=content)["id"]
        for client in range(CLIENTS):
            self.post("/deployments", json={"model": model, "instrument": f"raman-{client}"})

    def ingest(self, form, requests, clients=CLIENTS):
        return run_load(self.port, getattr(self, f"_{form}"), requests, clients)

    def _next(self, client):
        number = next(self._sent[client])
        time = (START + number * self.interval).strftime("%Y-%m-%dT%H:%M:%SZ")
        return f"/api/v1/instruments/raman-{client}/measurements", time, number % len(self._texts)

    def _json(self, client):
        path, time, row = self._next(client)
        return request(path, b'{"time":"%b","values":%b}' % (time.encode(), self._texts[row]))

    def _binary(self, client):
        path, time, row = self._next(client)
        path += f"?time={time}&dtype=float32"
        return request(path, self._blobs[row], "application/octet-stream")


@contextmanager
def serving(folder, plant, database=None, **options):
    """A service's process and a client of it, from when it answers `/healthz`."""
    Path(folder, "plant.toml").write_text(plant)
    port = free_port()
    command = [sys.executable, "-m", "brothwatch", "serve", "--port", port]
    command += ["--database", database] if database else []
    environment = os.environ | {"BROTHWATCH_ADMIN_TOKEN": TOKEN}
    address, headers = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {TOKEN}"}
    with (
        httpx.Client(base_url=f"{address}/api/v1", headers=headers, timeout=600) as http,
        server(command, f"{address}/healthz", cwd=folder, env=environment, **options) as process,
    ):
        yield process, http


@contextmanager
def brothwatch(spectra, plant=None, database=None):
    """A service with default settings, on SQLite unless told. `plant` is a plant file's text."""
    plant = plant or "".join(map(_REACTOR.format, range(CLIENTS)))
    # Beside the checkout, since a temporary folder in memory would make commits free.
    with (
        tempfile.TemporaryDirectory(dir=Path(__file__).parents[1], prefix=".bench-") as folder,
        serving(folder, plant, database) as (process, http),
    ):
        yield Service(process, http, spectra)
