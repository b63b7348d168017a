"""The peak memory of every export, from a database and from one ten times its size.

    python -m benchmarks.exports [FOLDER] [--only sqlite]

It uses the databases of `benchmarks.reading`, and two of a tenth of their size. It takes some
minutes, most of them for the backups, and needs room for one. Memory is the resident set, looked
at every 10 ms: of the service, started anew for each export, and of the command if there is one.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from benchmarks import long_history
from benchmarks.load import TOKEN
from benchmarks.long_history import KINDS, service
from brothwatch.api import bundle


def download(path, http, *_):
    with http.stream("GET", path) as answer:
        return sum(map(len, answer.raise_for_status().iter_bytes()))


def spectra(http, *_):
    size, wish = 0, {"instrument": "raman-1"}
    while wish.get("after", "") is not None:
        answer = http.get("/batches/B1/measurements", params=wish).raise_for_status()
        size, wish["after"] = size + len(answer.content), bundle.unpack(answer.content)[1]["next"]
    return size


def command(words, http, url, watched):
    address = str(http.base_url).removesuffix("/api/v1/")
    with tempfile.TemporaryDirectory() as folder:
        given = [
            each.format(out=Path(folder, "out"), url=url, at=address) for each in words.split()
        ]
        environment = os.environ | {"BROTHWATCH_TOKEN": TOKEN}
        line = [sys.executable, "-m", "brothwatch", *given]
        with subprocess.Popen(line, env=environment, stdout=subprocess.DEVNULL) as process:
            watched.append(psutil.Process(process.pid))
        if process.returncode:
            sys.exit(f"{words} failed")
        return sum(each.stat().st_size for each in Path(folder).rglob("*") if each.is_file())


EXPORTS = {
    "a reactor's results as CSV": partial(download, "/reactors/R1/results.csv"),
    "a batch's spectra": spectra,
    "the audit trail as CSV": partial(download, "/audit.csv"),
    "brothwatch export": partial(command, "export {out} --reactor R11 --url {at}"),
    "brothwatch database backup": partial(command, "database backup {out} --database {url}"),
}


def measure(folder, url, export):
    """The bytes that came out, the seconds, and the peak of each process in bytes."""
    with service(folder, url) as (process, http), ThreadPoolExecutor(1) as pool:
        watched, peaks, began = [psutil.Process(process.pid)], [0, 0], time.perf_counter()
        done = pool.submit(export, http, url, watched)
        while not done.done():
            for at, each in enumerate(watched):
                with suppress(psutil.NoSuchProcess):
                    peaks[at] = max(peaks[at], each.memory_info().rss)
            time.sleep(0.01)
        return done.result(), time.perf_counter() - began, *peaks


def main():
    options = long_history.arguments(__doc__).parse_args()
    print(f"{'':50}{'MB out':>8}{'s':>8}{'service':>10}{'command':>10}")
    with long_history.kept_in(options.folder) as folder:
        for kind in [options.only] if options.only else KINDS:
            for results in (options.results // 10, options.results):
                with long_history.database(folder, kind, results) as url:
                    for name, export in EXPORTS.items():
                        size, seconds, *peaks = measure(folder, url, export)
                        shown = "".join(f"{each / 1e6:7.0f} MB" for each in peaks if each)
                        row = f"{kind:11}{results:9,} {name:29}{size / 1e6:8.1f}{seconds:8.1f}"
                        print(row + shown, flush=True)


if __name__ == "__main__":
    main()
