"""Every command's CPU time, on a small input and on one ten times as large.

    python -m benchmarks.commands [--small]

The data are simulated: 5 and 50 CHO batches, with 125 and 1250 spectra of 3326 points. Each figure
is one whole process on one thread, start-up included. A command that runs until it is stopped is
stopped at its first line. What the service does for a command shows only in the elapsed time.
"""

import compileall
import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.load import free_port
from tests.nutrients import cultures

ROOT = Path(__file__).parents[1]
VINEGAR = shlex.quote(str(ROOT / "tests" / "acetification" / "table-2.csv"))
FILES = "h/spectra.csv h/references.csv --target glucose"
RECIPE = 'steps = [{ kind = "savgol", derivative = 1 }, { kind = "snv" }]\n'
PLANT = """
[opcua]
port = 0
[[reactors]]
id = "R1"
[[reactors.instruments]]
id = "raman-1"
driver = "push"
axis = { start = 100, stop = 3425, step = 1 }
[[reactors.instruments]]
id = "raman-2"
driver = "folder"
path = "drop"
collector = "lab-pc"
"""


class Session:
    """Commands in one folder. `seconds` has the CPU and elapsed time of each, by its name."""

    def __init__(self, folder):
        self.folder, self.seconds, self.port = folder, {}, free_port()
        self._environment = os.environ | {
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "BROTHWATCH_ADMIN_TOKEN": "benchmark",
            "BROTHWATCH_TOKEN": "benchmark",
            "BROTHWATCH_URL": f"http://127.0.0.1:{self.port}",
        }

    def run(self, name, arguments="", output="printed.txt"):
        with (self.folder / output).open("wb") as file:
            began, process = time.perf_counter(), self._start(name, arguments, file)
            self._finish(name, process, began)

    @contextmanager
    def running(self, name, arguments=""):
        process = self._start(name, arguments, subprocess.PIPE)
        try:
            process.stdout.readline()
            yield
        finally:
            process.terminate()
            process.communicate()

    def start_and_stop(self, name, arguments=""):
        began, process = time.perf_counter(), self._start(name, arguments, subprocess.PIPE)
        process.stdout.readline()
        process.terminate()
        self._finish(name, process, began)

    def _start(self, name, arguments, output):
        with (self.folder / "remarks.txt").open("wb") as remarks:
            return subprocess.Popen(
                [sys.executable, "-m", "brothwatch", *shlex.split(f"{name} {arguments}")],
                cwd=self.folder,
                env=self._environment,
                stdout=output,
                stderr=remarks,
            )

    def _finish(self, name, process, began):
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{name} failed: {(self.folder / 'remarks.txt').read_text()}")
        self.seconds[name] = usage.ru_utime + usage.ru_stime, time.perf_counter() - began


def on_files(session, batches):
    run, folder = session.run, session.folder
    (folder / "recipe.toml").write_text(RECIPE + '[targets.glucose]\nunit = "g/L"\n')
    (folder / "search.toml").write_text("[search]\nrounds = 3\n")
    run("simulate history", f"h --batches {batches} --step 12 --all-spectra")
    run("read", "h/spectra.csv")
    run("read --json", "h/spectra.csv")
    run("calibrate", f"{FILES} --recipe recipe.toml -o c.json")
    run("calibrate --report c.html", f"{FILES} --recipe recipe.toml -o c.json")
    run("calibrate --recipe search.toml", f"{FILES} -o s.json")
    run("predict", "c.json h/spectra.csv", output="p.csv")
    run("correct", f"c.json {FILES} -o corrected.json")
    spectra = pd.read_csv(folder / "h/spectra.csv", nrows=5 * batches, index_col=[0, 1, 2])
    spectra.to_csv(folder / "old.csv")
    (spectra * 0.9 + 40).round(1).to_csv(folder / "new.csv")
    run("transfer", "c.json old.csv new.csv -o transferred.json")
    run("decompose", "h/spectra.csv -o d.json")
    run("compare selection --method cars", f"{FILES} --recipe recipe.toml --folds 2")
    run("compare regressions --kind pcr", f"{FILES} --recipe recipe.toml --folds 2")
    run("trajectory fit h/spectra.csv", "-o ts.json")
    run("trajectory check ts.json", "h/spectra.csv")
    run("trajectory fit h/references.csv", "-o t.json")
    run("trajectory check t.json", "h/references.csv")
    references = pd.read_csv(folder / "h/references.csv")
    references.groupby("batch").titer.last().to_csv(folder / "titers.csv")
    run("outcome fit", "t.json h/references.csv titers.csv --target titer -o o.json")
    run("outcome predict", "o.json h/references.csv")
    cultures.write_tables(folder, range(batches))
    run("forecast fit", "runs.csv --solutions solutions.csv -o f.json")
    run("forecast predict", "f.json runs.csv --solutions solutions.csv --at 120")
    feed = "--feed-glucose 100 --volume 5 --max-rate 20"
    run("advice oxidative", f"--uptake 0.28 {feed} -o a.json")
    run("advice glucose", f"--set-point 4 {feed} -o a.json")
    run("advice predict", "a.json p.csv")
    run("acetification simulate", f"--cycles {batches} -o cycles.csv")
    settings = np.random.default_rng(0).uniform(-1, 1, (3 * batches, 4))
    runs = pd.DataFrame(settings, columns=["a", "b", "c", "y"])
    runs.assign(y=runs.a - runs.b**2 + runs.y / 10).to_csv(folder / "design.csv", index=False)
    run("experiments fit", "design.csv --response y --factors a,b,c")


def on_a_service(session):
    run, folder = session.run, session.folder
    (folder / "plant.toml").write_text(PLANT)
    (folder / "drop").mkdir()
    url = f"http://127.0.0.1:{session.port}"
    with session.running("serve", f"--port {session.port}"):
        run("health", f"{url}/healthz")
        run("deploy", "c.json --instrument raman-1")
        run("import", "h/spectra.csv --instrument raman-1")
        run("samples add", "h/references.csv")
        run("samples list")
        run("export", "exported")
        run("replay", "h/spectra.csv --instrument raman-1 --interval 1 --start-batch B1")
        run("tags list")
        run("tags export")
        run("loop-test start", "R1.predictions.glucose 4 --reason Timing")
        run("loop-test list")
        run("loop-test end", "1")
        run("prune", "spectra --older-than 7d")
        session.start_and_stop("collect", f"lab-pc --url {url}")
        run("spool show", "lab-pc.spool")
        run("spool forward", f"lab-pc.spool --url {url}")
    session.start_and_stop("serve", "--port 0")
    run("verify")
    run("verify --all")
    run("database backup", "backup.db")
    run("database restore", "backup.db --database sqlite:///restored.db")
    run("database move", "sqlite:///moved.db")


def of_one_size(session):
    run = session.run
    run("--help")
    run("check", "plant.toml")
    run("opcua certificates")
    run("opcua renew")
    run("experiments design", "box-behnken a=0:1 b=0:1 c=0:1")
    run("acetification predict", VINEGAR)
    run("acetification fit --no-validate", VINEGAR)
    run("simulate folder", "saved --count 1")
    session.start_and_stop("simulate file", "h/spectra.csv --port 0")
    for kind in ("cho", "raman", "fluorometer", "tags"):
        session.start_and_stop(f"simulate {kind}", "--port 0")


def measure(batches, *more):
    # Beside the checkout, since a temporary folder in memory would make commits free.
    with tempfile.TemporaryDirectory(dir=ROOT, prefix=".bench-") as folder:
        session = Session(Path(folder))
        on_files(session, batches)
        for part in (on_a_service, *more):
            part(session)
        return session.seconds


def main():
    for folder in ("service", "drivers", "models", "migrations"):
        compileall.compile_dir(ROOT / folder, quiet=1)  # as an installation does
    small = measure(5, of_one_size)
    large = {} if "--small" in sys.argv else measure(50)
    print("| Command | CPU s, small | CPU s, ten times | Elapsed s, small | Elapsed s, ten times |")
    print("|---|---|---|---|---|")
    for name, first in small.items():
        sizes = (first, large.get(name))
        cells = [f"{size[figure]:.2f}" if size else "" for figure in (0, 1) for size in sizes]
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
