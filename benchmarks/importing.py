"""Time `brothwatch import` on a CSV table of spectra, while live spectra keep arriving.

    python -m benchmarks.importing [--spectra 10000 100000] [--decimals 0] [--database URL]

The table has 3326 points a row and 2000 rows a batch, with dates. A calibration with four targets
is deployed, and the time runs until every spectrum is stored and scored. Meanwhile a batch runs on
the same reactor, and its probe sends ten spectra a second. Each size gets a new service.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import psutil

from benchmarks.scoring import history
from benchmarks.service import START, brothwatch
from brothwatch_drivers.simulators.cho import AXIS, simulate_batch
from brothwatch_models.calibration import calibrate
from brothwatch_models.model_file import dump_model
from brothwatch_models.recipe import DEFAULT_RECIPE

ROWS_A_BATCH = 2000
LIVE_INTERVAL_S = 0.1


def write_table(path, spectra, count, decimals):
    texts = [",".join(f"{value:.{decimals}f}" for value in each) for each in spectra]
    first = datetime(2020, 1, 1, tzinfo=UTC)
    with path.open("w") as file:
        print("batch", "time", *AXIS.labels, sep=",", file=file)
        for row in range(count):
            moment = (first + timedelta(minutes=10 * row)).isoformat()
            print(f"B{row // ROWS_A_BATCH}", moment, texts[row % len(texts)], sep=",", file=file)
        # Or the service's commits would wait for the disk to take the table.
        file.flush()
        os.fsync(file.fileno())


class Usage:
    """A process's greatest memory and its processor time, as last seen."""

    def __init__(self, pid):
        self._process = psutil.Process(pid)
        self._before = sum(self._process.cpu_times()[:2])
        self.megabytes = self.seconds = 0

    def look(self):
        try:
            self.megabytes = max(self.megabytes, self._process.memory_info().rss / 1e6)
            self.seconds = sum(self._process.cpu_times()[:2]) - self._before
        except psutil.NoSuchProcess:
            pass

    def __str__(self):
        return f"{self.seconds:.1f} s of processor, {self.megabytes:.0f} MB at most"


def measure(service, table, count):
    service.post("/batches", json={"id": "live", "reactor": "R0", "started_at": START.isoformat()})
    service.ingest("binary", 1, clients=1)
    command = [sys.executable, "-m", "brothwatch", "import", table, "--instrument", "raman-0"]
    command += ["--url", f"http://127.0.0.1:{service.port}", "--token", "benchmark"]
    delays, began = [], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        usages = {"command": Usage(process.pid), "service": Usage(service.process.pid)}
        while process.poll() is None:
            delays.append(service.ingest("binary", 1, clients=1)[1])
            for usage in usages.values():
                usage.look()
            time.sleep(LIVE_INTERVAL_S)
    seconds = time.perf_counter() - began
    if process.returncode:
        raise SystemExit("the import failed")
    for batch, rows in enumerate(np.bincount(np.arange(count) // ROWS_A_BATCH)):
        results = service.http.get(f"/batches/B{batch}/results?limit=5000").json()["items"]
        if sum(bool(each["predictions"]) for each in results) != rows:
            raise SystemExit(f"batch B{batch} has not been stored and scored whole")

    print(f"{count:,} spectra, {table.stat().st_size / 1e6:,.0f} MB of CSV: {seconds:.1f} s")
    for name, usage in usages.items():
        print(f"  {name}: {usage}")
    median, high, most = np.percentile(delays, [50, 99, 100])
    print(f"  {len(delays)} live results: median {median:.0f}, 99 % {high:.0f}, most {most:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spectra", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--decimals", type=int, default=0, help="0 is a detector's counts")
    parser.add_argument("--database", help="an empty database, for one size; default: SQLite")
    options = parser.parse_args()
    spectra, references, groups = history()
    model = dump_model(calibrate(AXIS, spectra, references, groups=groups, recipe=DEFAULT_RECIPE))
    new = simulate_batch(100, interval_h=2).spectra
    for count in options.spectra:
        with (
            tempfile.TemporaryDirectory() as folder,
            brothwatch(new, database=options.database) as service,
        ):
            write_table(Path(folder, "spectra.csv"), new, count, options.decimals)
            service.deploy(model)
            measure(service, Path(folder, "spectra.csv"), count)


if __name__ == "__main__":
    main()
