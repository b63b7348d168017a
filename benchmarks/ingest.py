"""Durable ingest from 32 clients, beside MLServer scoring the same spectra and storing nothing.

    python -m benchmarks.ingest

Spectra have 3326 points and are scored for four targets with T² and Q. MLServer gets an environment
of its own, and runs with and without worker processes; the better counts. The load comes from this
process, on the same machine.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import orjson

from benchmarks.load import free_port, request, run_load, server
from benchmarks.peers import TARGETS
from benchmarks.scoring import history
from benchmarks.service import brothwatch
from brothwatch_drivers.simulators.cho import AXIS, simulate_batch
from brothwatch_models.calibration import calibrate
from brothwatch_models.model_file import dump_model

ROOT = Path(__file__).parents[1]
ENVIRONMENT = ROOT / ".venv-mlserver"
PIPELINES = {"chemotools": "scikit-learn with chemotools", "scipy": "plain SciPy"}
ROUNDS = 3


def install_mlserver():
    uv = [sys.executable, "-m", "uv"]
    subprocess.run(
        [*uv, "venv", "-q", "--allow-existing", "-p", sys.executable, ENVIRONMENT], check=True
    )
    requirements = ROOT / "benchmarks" / "mlserver_peer" / "requirements.txt"
    subprocess.run([*uv, "pip", "install", "-q", "-p", ENVIRONMENT, "-r", requirements], check=True)


@contextmanager
def mlserver(training, workers):
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        np.savez(folder / "training.npz", **training)
        settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
        settings |= {"debug": False, "metrics_endpoint": None, "gzip_enabled": False}
        (folder / "settings.json").write_text(json.dumps(settings | {"parallel_workers": workers}))
        for pipeline in PIPELINES:
            model = {
                "name": pipeline,
                "implementation": "benchmarks.mlserver_peer.runtime.Pipeline",
            }
            model["parameters"] = {"uri": str(folder / "training.npz")}
            (folder / pipeline).mkdir()
            (folder / pipeline / "model-settings.json").write_text(json.dumps(model))
        command = [ENVIRONMENT / "bin" / "mlserver", "start", folder]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
        ready = f"http://127.0.0.1:{port}/v2/health/ready"
        with server(command, ready, cwd=folder, env=environment, stderr=subprocess.DEVNULL):
            yield port


def mlserver_rate(port, pipeline, spectra, expected):
    path = f"/v2/models/{pipeline}/infer"
    bodies = [
        orjson.dumps(
            {"inputs": [{"name": "x", "shape": [1, len(AXIS)], "datatype": "FP64", "data": each}]}
        )
        for each in spectra[:32].tolist()
    ]
    json_type = {"Content-Type": "application/json"}
    answer = httpx.post(f"http://127.0.0.1:{port}{path}", content=bodies[0], headers=json_type)
    np.testing.assert_allclose(answer.json()["outputs"][0]["data"], expected, rtol=1e-7)
    requests = [request(path, body) for body in bodies]
    return np.median([run_load(port, requests.__getitem__, 960)[0] for _ in range(ROUNDS)])


def main():
    install_mlserver()
    spectra, references, groups = history()
    model = calibrate(AXIS, spectra, references, groups=groups)
    components = [model.summary()["targets"][name]["components"] for name in TARGETS]
    training = {"spectra": spectra, "components": components, **references}
    new = simulate_batch(100, interval_h=2).spectra.round(2)
    expected = np.ravel([(p.value, p.t2, p.q) for p in model.scorer(AXIS).score(new[0]).values()])

    peers = dict.fromkeys(PIPELINES, 0)
    for workers in (0, 2):
        with mlserver(training, workers) as port:
            for pipeline in PIPELINES:
                peers[pipeline] = max(peers[pipeline], mlserver_rate(port, pipeline, new, expected))
    for pipeline, title in PIPELINES.items():
        print(f"MLServer, {title}: {peers[pipeline]:.0f}/s")

    with brothwatch(new) as service:
        service.deploy(dump_model(model))
        print(service.http.get("/service").json()["durability"])
        for form, target in (("json", 4), ("binary", 8)):
            rate, slowest = np.median([service.ingest(form, 6400) for _ in range(ROUNDS)], axis=0)
            print(
                f"Brothwatch, {form}: {rate:.0f}/s, 99 % within {slowest:.0f} ms; "
                f"{rate / peers['chemotools']:.1f} x with chemotools (target {target} x), "
                f"{rate / peers['scipy']:.1f} x with SciPy"
            )


if __name__ == "__main__":
    main()
