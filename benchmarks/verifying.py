"""Recomputing results, and deleting old spectra while measurements arrive.

    python -m benchmarks.verifying

Simulated Raman spectra of 3326 points pass a calibration of four targets and a trajectory of its
predictions. `verify --all` runs as a command, on a database and on one ten times its size.
"""

import json
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import psutil

from benchmarks.scoring import history
from benchmarks.service import CLIENTS, START, brothwatch
from benchmarks.trajectory_ingest import trajectories
from brothwatch_drivers.simulators.cho import AXIS, simulate_batch
from brothwatch_models.calibration import calibrate
from brothwatch_models.model_file import dump_model
from brothwatch_models.recipe import DEFAULT_RECIPE

EACH = 200


def verify(path):
    command = [sys.executable, "-m", "brothwatch", "verify", "--all", "--json", "--database", path]
    with psutil.Popen(command, stdout=subprocess.PIPE) as process, ThreadPoolExecutor() as pool:
        output, memory = pool.submit(process.stdout.read), 0
        while not output.done():
            memory = max(memory, process.memory_info().rss)
            time.sleep(0.05)
        found, seconds = json.loads(output.result()), sum(process.cpu_times()[:2])
    assert found["outcome"] == "verified", found
    count = found["results"]["verified"]
    print(f"verify, {count} results: {seconds:.1f} CPU s, {memory / 2**20:.0f} MB at most")
    return count, seconds


def pushes(service, until):
    """The median, 99th percentile and longest of one client's waits, in ms."""
    waits, route = [], "/instruments/raman-0/measurements"
    content = simulate_batch(1).spectra[0].astype("<f4").tobytes()
    while not until(len(waits)):
        began = time.perf_counter()
        query = {"dtype": "float32", "time": datetime.now(UTC).isoformat()}
        binary = {"Content-Type": "application/octet-stream"}
        service.post(route, content=content, params=query, headers=binary)
        waits.append(1000 * (time.perf_counter() - began))
    return "median {:.1f}, 99 % {:.1f}, longest {:.0f} ms".format(
        *np.percentile(waits, [50, 99, 100])
    )


def main():
    spectra, references, groups = history()
    calibration = calibrate(AXIS, spectra, references, groups=groups, recipe=DEFAULT_RECIPE)
    with brothwatch(simulate_batch(100).spectra.round(2)) as service:
        path = Path(psutil.Process(service.process.pid).cwd(), "brothwatch.db")
        service.interval = timedelta(minutes=30)
        for model in (calibration, trajectories(calibration)["of predictions"]):
            service.deploy(dump_model(model))
        for n in range(CLIENTS):
            start = {"id": f"B{n}", "reactor": f"R{n}", "started_at": START.isoformat()}
            service.post("/batches", json=start)
        service.ingest("binary", EACH * CLIENTS // 10)
        few = verify(path)
        service.ingest("binary", EACH * CLIENTS * 9 // 10)
        many = verify(path)
        print(f"verify: {(many[0] - few[0]) / (many[1] - few[1]):.0f} further results a second")

        ended = START + 2 * EACH * service.interval
        for n in range(CLIENTS):
            service.post(f"/batches/B{n}/end", json={"ended_at": ended.isoformat()})
        with closing(sqlite3.connect(path, timeout=60)) as database, database:
            # As if they had come when they were measured, and their alarms were dealt with.
            database.execute("UPDATE measurements SET received_at = time")
            database.execute("UPDATE alarms SET state = 'normal'")
        print("a push alone:", pushes(service, lambda count: count == 500))
        wish = {"what": "spectra", "before": ended.isoformat()}
        began = time.perf_counter()
        shown = service.http.get("/retention/preview", params=wish).json()
        print(f"preview of {shown['count']} spectra: {time.perf_counter() - began:.2f} s")
        began = time.perf_counter()
        service.post("/retention/deletions", json=wish | {"at_most": shown["count"], "reason": "-"})
        waits = pushes(
            service,
            lambda n: n % 50 == 49 and not service.http.get("/retention").json()["deleting"],
        )
        print(f"deleting: {shown['count'] / (time.perf_counter() - began):.0f} spectra a second")
        print("a push meanwhile:", waits)


if __name__ == "__main__":
    main()
